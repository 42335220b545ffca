"""A file's column of weights."""

from typing import Any

import numpy as np
import pyarrow as pa

from hdfast._native.arrays import Floats
from hdfast.data.column import RowError
from hdfast.data.numbers import LARGEST_COUNT
from hdfast.io.spelling import is_number


def as_weights(name: str, column: Any) -> Floats:
    import pyarrow.compute as pc

    try:
        is_text = pa.types.is_binary(column.type)
        numbers = pc.utf8_trim(column.cast(pa.string()), ' \t\xa0"') if is_text else column
        weights = np.asarray(numbers.cast(pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        texts = [_text(cell).strip(' \t\xa0"') for cell in column.to_pylist()]
        weights = np.array([float(text) if is_number(text) else np.nan for text in texts])
    if not (valid := (weights >= 0) & (weights <= LARGEST_COUNT)).all():
        row = int(valid.argmin())
        cell = _text(column[row].as_py())
        raise RowError(
            f"column {name!r} has {cell!r}", row, ", and must hold a weight such as 12 or 1.5"
        )
    return weights


def _text(cell: Any) -> str:
    return cell.decode() if isinstance(cell, bytes) else str(cell)
