"""Writing a table a chunk at a time: as CSV, TSV, JSON lines, Parquet or .npy."""

import os
from typing import BinaryIO

import numpy as np

from hdfast.io.atomic import replacing
from hdfast.io.chunked import ChunkedTable
from hdfast.io.compression import codec_of, compressing, plain_suffix

FORMATS = ".csv", ".tsv", ".jsonl", ".parquet", ".npy"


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
    from hdfast.io.arrow_writers import write_batches

    return write_batches(chunks, stream, kind)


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
