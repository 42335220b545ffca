"""Reading Arrow arrays as columns."""

from typing import Any

import numpy as np
import pyarrow as pa

from hdfast._native.arrays import AnyArray
from hdfast._native.texts import encode_texts
from hdfast.data.arrays import as_label
from hdfast.data.column import RawColumn, from_indices, missing_code, too_many_states
from hdfast.data.states import MOST_STATES
from hdfast.graphs.names import Variable

TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()
TEXT_TYPE_IDS = frozenset(kind.id for kind in TEXT_TYPES)
INTEGER_TYPE_IDS = frozenset(pa.from_numpy_dtype(np.dtype(code)).id for code in "bhiqBHIQ")


def plain_integers(array: Any) -> AnyArray | None:
    """The array's own buffer, if it holds integers and no nulls."""
    if array.type.id in INTEGER_TYPE_IDS and not array.null_count:
        return np.asarray(_whole(array).to_numpy())
    return None


def from_arrow(name: Variable, array: Any, declared: bool) -> RawColumn:
    """`declared` says whether a dictionary lists the column's states, or only helps to store it."""
    kind = array.type
    if type(kind) is pa.DictionaryType:
        array = _whole(array) if getattr(array, "num_chunks", 1) == 1 else _unified(array)
        if declared or len(array.dictionary) <= MOST_STATES:
            return _from_dictionary(name, array, declared, False)
        array = array.dictionary_decode()
    elif kind in TEXT_TYPES:
        raw = from_texts(name, array.cast(pa.large_string()) if kind == TEXT_TYPES[2] else array)
        raw.labels = tuple(map(bytes.decode, raw.labels))
        return raw
    return _from_dictionary(name, _whole(_encoded(name, array)), False, True)


def _from_dictionary(name: Variable, array: Any, declared: bool, all_used: bool) -> RawColumn:
    dictionary, indices = array.dictionary, array.indices
    if len(dictionary) > MOST_STATES:
        raise too_many_states(name, len(dictionary))
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(-1)
    found = dictionary.to_pylist()
    labels = tuple(found if dictionary.type.id in TEXT_TYPE_IDS else map(as_label, found))
    return from_indices(name, indices.to_numpy(), labels, declared, all_used)


def from_texts(name: Variable, array: Any) -> RawColumn:
    """From an array of text or bytes. The labels are bytes."""
    if array.null_count:
        array, nulls = array.fill_null(""), np.asarray(array.is_null())
    else:
        nulls = None
    chunks = array.chunks if isinstance(array, pa.ChunkedArray) else [array]
    if (encoded := encode_texts(chunks, pa.types.is_large_string(array.type))) is None:
        raise too_many_states(name, len(array.unique()))
    raw = from_indices(name, *encoded, all_used=nulls is None)
    if nulls is not None:
        raw.codes[nulls] = missing_code(len(raw.labels))
    return raw


def _encoded(name: Variable, array: Any) -> Any:
    try:
        return (
            array.cast(pa.bool_()) if pa.types.is_null(array.type) else array
        ).dictionary_encode()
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
    import pyarrow.compute as pc

    labels = pc.unique(pa.concat_arrays([chunk.dictionary for chunk in chunked.chunks]))
    indices = [
        pc.index_in(chunk.dictionary, labels).take(chunk.indices) for chunk in chunked.chunks
    ]
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(indices), labels)
