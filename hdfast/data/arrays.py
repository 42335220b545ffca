"""Reading NumPy arrays and lists as columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast._native.codes import factorize, narrow
from hdfast.data.column import RawColumn, from_indices, too_many_states
from hdfast.data.states import MOST_STATES, first_integers, is_null, plain
from hdfast.graphs.names import Variable


def from_integers(
    names: Sequence[Variable], arrays: list[AnyArray], workers: int | None
) -> list[RawColumn]:
    """All in one pass, so that a row-major array is read once."""
    raw = []
    for name, values, codes, largest in zip(names, arrays, *narrow(arrays, workers), strict=True):
        if values.dtype.kind == "b":
            raw.append(RawColumn(codes if largest < 2 else np.minimum(codes, 1), (False, True)))
        elif largest < 128 or (largest < 255 and values.dtype != np.int8):
            raw.append(RawColumn(codes, first_integers(largest + 1)))
        else:
            raw.append(_from_any_integers(name, values))
    return raw


def _from_any_integers(name: Variable, values: AnyArray) -> RawColumn:
    lowest, highest = int(values.min()), int(values.max())
    if lowest >= 0 and highest < MOST_STATES:
        return from_indices(name, values, first_integers(highest + 1))
    if highest - lowest < MOST_STATES:
        # Arithmetic modulo 2**16 gives the difference whatever the type.
        offsets = values.astype(np.uint16) - np.uint16(lowest % 65_536)
        return from_indices(name, offsets, tuple(range(lowest, highest + 1)))
    labels, indices = np.unique(values, return_inverse=True)
    return from_indices(name, indices, labels.tolist(), all_used=True)


def from_objects(name: Variable, values: list[Any]) -> RawColumn:
    try:
        indices, labels = factorize(values)
    except TypeError as error:
        raise TypeError(f"column {name!r} holds a value that cannot be a label: {error}") from None
    if len(labels) > MOST_STATES:
        raise too_many_states(name, len(labels))
    return from_indices(name, indices, tuple(map(as_label, labels)), all_used=True)


def as_label(value: Any) -> Any:
    """A column of integers turns to floats when it has a NaN, so 2.0 is the label 2."""
    if type(value) is str:
        return value
    value = None if is_null(value) else plain(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
