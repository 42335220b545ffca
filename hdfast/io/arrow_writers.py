"""The formats that Arrow helps to write."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from hdfast.data.to_arrow import arrow_array, arrow_labels
from hdfast.graphs.names import as_texts
from hdfast.io.chunked import ChunkedTable
from hdfast.io.spelling import guarded


def write_batches(chunks: ChunkedTable, stream: BinaryIO, kind: str) -> None:
    is_text = kind in (".csv", ".tsv")
    batches = _batches(chunks, is_text)
    if kind == ".jsonl":
        for batch in batches:
            lines = (json.dumps(row, default=str) + "\n" for row in batch.to_pylist())
            stream.write("".join(lines).encode())
        return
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


def _batches(chunks: ChunkedTable, is_text: bool) -> Iterator[Any]:
    def texts(items: Iterable[Any], what: str) -> list[str]:
        return [guarded(text) if is_text else text for text in as_texts(items, what)]

    columns = list(chunks.columns)
    names = texts([column.name for column in columns], "the column names")
    dictionaries = [
        labels and arrow_labels(texts(labels, f"the states of {name!r}") if is_text else labels)
        for name, labels in columns
    ]
    for part in chunks.parts:
        arrays = [
            arrow_array(values)
            if labels is None
            else pa.DictionaryArray.from_arrays(arrow_array(values.astype(np.int32)), labels)
            for values, labels in zip(part, dictionaries, strict=True)
        ]
        yield pa.record_batch(arrays, names)
