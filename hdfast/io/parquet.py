"""Reading a Parquet file in batches."""

from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet

from hdfast.data.decoding import read_columns
from hdfast.data.sources import source_of
from hdfast.io.request import Chunk, Request, Selection
from hdfast.io.weights import as_weights

BATCH_CELLS = 1 << 22


class ParquetFile:
    is_text, row_marks = False, ""

    def __init__(self, file: BinaryIO, request: Request) -> None:
        self._file, self._request = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16), request
        self._columns = self._file.schema_arrow.names
        self.guesses: list[str] = []
        # pandas stores an index that has no name as such a column.
        named = ["" if name.startswith("__index_level_") else name for name in self._columns]
        self.selection = Selection.of(named, request)

    def chunks(self) -> Iterator[Chunk]:
        places, weights, _ = self.selection
        names = tuple(self._columns[i] for i in places.values())
        wanted = [*names, *([] if weights is None else [self._columns[weights]])]
        size, workers = max(BATCH_CELLS // len(wanted), 1 << 12), self._request.workers
        for batch in self._file.iter_batches(size, columns=wanted, use_threads=workers != 1):
            columns = read_columns(source_of(pa.table(batch), None), names, workers)
            amounts = None if weights is None else as_weights(wanted[-1], batch[wanted[-1]])
            yield Chunk(columns, amounts, len(batch))
