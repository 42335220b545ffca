"""Writing a table a chunk at a time: as CSV, TSV, JSON lines, Parquet or .npy."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from hdfast._native.arrays import AnyArray
from hdfast.data.arrow import arrow_labels
from hdfast.data.states import Labels
from hdfast.graphs.names import as_texts
from hdfast.io.atomic import replacing
from hdfast.io.compression import codec_of, compressing, plain_suffix
from hdfast.io.spelling import guarded

FORMATS = ".csv", ".tsv", ".jsonl", ".parquet", ".npy"


class Column(NamedTuple):
    name: Any
    labels: Labels | None = None  # If it holds their codes.


class ChunkedTable(NamedTuple):
    columns: Sequence[Column]
    parts: Iterable[Sequence[AnyArray]]  # At least one, each with an array for every column.
    shape: tuple[int, ...] | None = None  # Of the whole as one array, if known beforehand.


def format_of(path: str) -> str:
    suffix = plain_suffix(path)
    if suffix not in FORMATS or (codec_of(path) and suffix in (".parquet", ".npy")):
        raise ValueError(f"{path!r} must end in one of {', '.join(FORMATS)}")
    return suffix


def write_file(chunks: ChunkedTable, path: str | os.PathLike[str]) -> None:
    kind = format_of(os.fspath(path))
    with replacing(path) as file, compressing(file, path) as stream:
        write_stream(chunks, stream, kind)


def write_stream(chunks: ChunkedTable, stream: BinaryIO, kind: str) -> None:
    if kind == ".npy":
        return _write_array(chunks, stream)
    is_text = kind in (".csv", ".tsv")
    batches = _batches(chunks, is_text)
    if kind == ".jsonl":
        for batch in batches:
            lines = (json.dumps(row, default=str) + "\n" for row in batch.to_pylist())
            stream.write("".join(lines).encode())
        return None
    first = next(batches)
    if is_text:
        from pyarrow import csv

        options = csv.WriteOptions(delimiter="," if kind == ".csv" else "\t", batch_size=1 << 13)
        writer = csv.CSVWriter(stream, first.schema, write_options=options)
    else:
        from pyarrow import parquet

        writer = parquet.ParquetWriter(stream, first.schema)
    with writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
    return None


def _batches(chunks: ChunkedTable, is_text: bool) -> Iterator[Any]:
    def texts(items: Iterable[Any], what: str) -> list[str]:
        return [guarded(text) if is_text else text for text in as_texts(items, what)]

    names = texts([column.name for column in chunks.columns], "the column names")
    dictionaries = [
        labels
        and (
            pa.array(texts(labels, f"the states of {name!r}")) if is_text else arrow_labels(labels)
        )
        for name, labels in chunks.columns
    ]
    for part in chunks.parts:
        arrays = [
            pa.array(values)
            if labels is None
            else pa.DictionaryArray.from_arrays(values.astype(np.int32), labels)
            for values, labels in zip(part, dictionaries, strict=True)
        ]
        yield pa.record_batch(arrays, names)


def _write_array(chunks: ChunkedTable, stream: BinaryIO) -> None:
    """Labels are written as their codes."""
    if chunks.shape is None:
        raise ValueError("this table has no form as one array; write it as .csv or .parquet")
    for i, part in enumerate(chunks.parts):
        rows = np.ascontiguousarray(np.transpose(part))
        if not i:
            header = {"descr": rows.dtype.str, "fortran_order": False, "shape": chunks.shape}
            np.lib.format.write_array_header_1_0(stream, header)
        stream.write(rows.reshape(-1).data)
