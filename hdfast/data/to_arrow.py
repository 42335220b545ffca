"""Making Arrow arrays, from buffers where possible: `pyarrow.array` takes 0.2 s to load pandas."""

from collections.abc import Sequence
from datetime import date
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from hdfast._native.arrays import AnyArray


def arrow_labels(labels: Sequence[Any]) -> Any:
    """As text, unless they are of one type that Arrow has."""
    kinds = {float if type(label) is int else type(label) for label in labels}
    if len(kinds) == 1 and issubclass(kinds.pop(), bytes | float | bool | date):
        return pa.array(labels)
    texts = [(label if isinstance(label, str) else str(label)).encode() for label in labels]
    offsets = np.array([0, *accumulate(map(len, texts))], np.int32)
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, b"".join(texts))))


def arrow_array(values: AnyArray) -> Any:
    if values.dtype.kind not in "fiu":
        return pa.array(values)
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
