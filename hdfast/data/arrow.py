"""Reading Arrow arrays as columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdfast._native.arrays import AnyArray
from hdfast.data.arrays import as_label
from hdfast.data.column import RawColumn, from_indices, too_many_states
from hdfast.data.states import MOST_STATES
from hdfast.graphs.names import Variable


def plain_integers(array: Any) -> AnyArray | None:
    """The array's own buffer, if it holds integers and no nulls."""
    if pa.types.is_integer(array.type) and not array.null_count:
        return np.asarray(_whole(array).to_numpy())
    return None


def from_arrow(name: Variable, array: Any, declared: bool) -> RawColumn:
    """`declared` says whether a dictionary lists the column's states, or only helps to store it."""
    encoded_here = not isinstance(array.type, pa.DictionaryType)
    if encoded_here:
        array = _whole(_encoded(name, array))
    else:
        array = _whole(array) if getattr(array, "num_chunks", 1) == 1 else _unified(array)
    if len(array.dictionary) > MOST_STATES and not (declared or encoded_here):
        array, encoded_here = pc.dictionary_encode(array.dictionary_decode()), True
    if len(array.dictionary) > MOST_STATES:
        raise too_many_states(name, len(array.dictionary))
    indices = array.indices
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    labels = tuple(map(as_label, array.dictionary.to_pylist()))
    return from_indices(
        name,
        indices.to_numpy(),
        labels,
        declared=declared and not encoded_here,
        all_used=encoded_here,
    )


def _encoded(name: Variable, array: Any) -> Any:
    try:
        return pc.dictionary_encode(
            array.cast(pa.bool_()) if pa.types.is_null(array.type) else array
        )
    except pa.ArrowNotImplementedError:
        raise TypeError(f"column {name!r} has type {array.type}, which cannot be labels") from None


def _whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _unified(chunked: Any) -> Any:
    """One dictionary for all chunks. Arrow's own method fails on nulls and on narrow indices."""
    if all(chunk.dictionary.equals(chunked.chunk(0).dictionary) for chunk in chunked.chunks):
        return chunked.combine_chunks()
    labels = pc.unique(pa.concat_arrays([chunk.dictionary for chunk in chunked.chunks]))
    indices = [
        pc.index_in(chunk.dictionary, labels).take(chunk.indices) for chunk in chunked.chunks
    ]
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(indices), labels)
