"""Reading a CSV or TSV file in blocks, on several threads."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hdfast._native.arrays import AnyArray
from hdfast._native.threads import in_order_ahead
from hdfast.data.arrow import from_texts
from hdfast.data.column import RawColumn
from hdfast.io.header import find_header
from hdfast.io.request import Chunk, Request, Selection
from hdfast.io.screening import is_total, totals_error
from hdfast.io.weights import as_weights

# Each column of a block has a fixed cost, so a wider file gets longer blocks.
BLOCK_BYTES, BLOCK_COLUMNS = 1 << 22, 1_000
SAMPLE_BYTES, SAMPLE_LINES = 1 << 20, 200
# A quoted cell may hold line breaks, but one this long is a quote left open.
LONGEST_ROW_BYTES = 1 << 25
# A line, with any line breaks in its quoted cells. One of those may go on past the `end`.
_ROW = re.compile(
    rb"""(?=.) (?: [^"\r\n]++
                 | (?<![^,;\t|\ \r\n]) " (?:[^"]++|"")*+ (?: "(?![^,;\t|\ \r\n]) | (?P<end>\Z) )
                 | " )*+ (?:\r\n?|\n)?""",
    re.DOTALL | re.VERBOSE,
)
OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or zip archive; save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    b"PAR1": "Parquet, so its name must end in .parquet",
    b"\x1f\x8b": "compressed, so its name must end in .gz",
    b"\xfd7zXZ": "compressed with xz; use gzip, bzip2, zstd or lz4",
    b"ARROW1": "Feather; save it as Parquet",
    b'{"': "JSON; save it as CSV",
    b"[{": "JSON; save it as CSV",
    b"HDFAST ": "a saved law, not data",
}


class _EndsInQuotesError(Exception):
    """A block was cut at a line break within a cell."""


class TextFile:
    is_text = True

    def __init__(self, file: BinaryIO, request: Request) -> None:
        if codecs.lookup(request.encoding).name not in ("utf-8", "utf-8-sig"):
            file = pa.transcoding_input_stream(pa.PythonFile(file, "r"), request.encoding, "utf-8")
        self._file, self._request, self._rest = file, request, b""
        first = self._read_lines(SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
        for start, kind in OTHER_FORMATS.items():
            if first.startswith(start):
                raise ValueError(f"the file is {kind}")
        rows = islice(_ROW.finditer(first), SAMPLE_LINES)
        lines = [row[0].decode() for row in rows if row["end"] is None or not row.start()]
        if "\0" in "".join(lines[:1]):
            raise UnicodeError
        self._header = header = find_header(lines, request)
        self._first = first[len("".join(lines[: header.lines]).encode()) :]
        self.selection = Selection.of(header.names, request)
        self.guesses, self.row_marks = header.guesses, header.separator * (len(header.names) - 1)

    def _read_lines(self, size: int) -> bytes:
        """About `size` bytes, up to the end of a line."""
        block = self._rest
        while more := self._file.read(size):
            if cut := more.rfind(b"\n") + 1 or more.rfind(b"\r") + 1:
                self._rest = more[cut:]
                return b"".join([block, memoryview(more)[:cut]])
            if len(block := block + more) > LONGEST_ROW_BYTES:
                raise ValueError(f"a line is longer than {LONGEST_ROW_BYTES:,} bytes")
        self._rest = b""
        return block

    def _blocks(self) -> Iterator[bytes]:
        yield self._first
        size = BLOCK_BYTES * min(len(self._header.names) // BLOCK_COLUMNS + 1, 4)
        while block := self._read_lines(size):
            yield block

    def chunks(self) -> Iterator[Chunk]:
        """Blocks are parsed ahead on the guess that each begins a row, which is then checked."""
        unfinished = b""
        for block, result in in_order_ahead(self._parse, self._blocks(), self._request.workers):
            try:
                chunk = self._parse(unfinished + block) if unfinished else result()
                unfinished = b""
            except _EndsInQuotesError:
                chunk, unfinished = self._parse_whole_rows(unfinished + block)
            yield chunk
            if len(unfinished) > LONGEST_ROW_BYTES:
                break
        if unfinished:
            lines = unfinished.splitlines(keepends=True)
            line = next((x for x in lines if x.count(b'"') % 2), unfinished)
            raise ValueError(f"a quote is never closed, at {line[:80].decode(errors='replace')!r}")

    def _parse_whole_rows(self, block: bytes) -> tuple[Chunk, bytes]:
        """Of a block that ends within a cell; and what is left of it."""
        # Quotes within a cell are doubled, so each odd run of them opens or closes one.
        is_within = True
        for mark in re.finditer(rb'"+|[\r\n]', block[::-1]):
            if mark[0].startswith(b'"'):
                is_within ^= bool(len(mark[0]) % 2)
            elif not is_within:
                with suppress(_EndsInQuotesError):
                    cut = len(block) - mark.start()
                    return self._parse(block[:cut]), block[cut:]
                break
        return self._parse(b""), block

    def _parse(self, block: bytes) -> Chunk:
        names, (places, weights, _) = self._header.names, self.selection
        # An unnamed first column holds row names. Any other must be a trailing separator's.
        unnamed = [i for i, name in enumerate(names) if i and not name]
        wanted = [*places.values(), *unnamed, *([] if weights is None else [weights])]
        if self._request.screen:
            self._refuse_headers_and_totals(block)
        cells = self._cells(block, wanted)
        for i in unnamed:
            if not _blank(cells[i]).all():
                raise ValueError(f"column {i + 1} has values but no name in the header")
        columns = [from_texts(v, cells[i]) for v, i in places.items()]
        if len(names) > 1 and all(map(_has_blank, columns)):
            # A row of nothing but separators is a spreadsheet's blank row.
            every = self._cells(block, list(range(bool(not names[0]), len(names))))
            kept = pa.array(~np.logical_and.reduce(list(map(_blank, every.values()))))
            cells = {i: column.filter(kept) for i, column in cells.items()}
            columns = [from_texts(v, cells[i]) for v, i in places.items()]
        amounts = None if weights is None else as_weights(names[weights], cells[weights])
        return Chunk(columns, amounts, len(columns[0]))

    def _refuse_headers_and_totals(self, block: bytes) -> None:
        """These spoil the counts even when they show only in columns that are not read."""
        header, (places, weights, _) = self._header, self.selection
        line = header.text and header.text.encode()
        lines = block.splitlines() if line and line in block else []
        if any(other.removeprefix(codecs.BOM_UTF8) == line for other in lines):
            raise ValueError(
                "the header is repeated among the rows. Remove it, or give screen=False"
            )
        if weights is not None and (b"otal" in block or b"OTAL" in block):
            trusted = [weights, *(places[v] for v in self._request.declared if v in places)]
            others = [i for i in range(len(header.names)) if i not in trusted]
            for i, column in self._cells(block, others).items() if others else ():
                for label in (cell.decode().strip() for cell in column.unique().to_pylist()):
                    if is_total(label):
                        raise totals_error(header.names[i], label)

    def _cells(self, block: bytes, places: list[int]) -> dict[int, Any]:
        header, ragged, reached_end = self._header, [], []
        # One cell too many makes Arrow show this row, unless an open quote has swallowed it.
        last_row = "\0" + header.separator * len(header.names)
        quoted = b'"' in block

        def on_ragged_row(row: Any) -> str:
            if row.text.endswith(last_row):
                reached_end.append(row.text == last_row)
            elif row.text.strip(header.separator + " \t"):
                ragged.append(row)
            return "error" if ragged else "skip"

        keys = list(map(str, range(len(header.names))))
        content = b"%b\n%b" % (block, last_row.encode()) if quoted or not block else block
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=keys
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=header.separator,
                    newlines_in_values=quoted,
                    invalid_row_handler=on_ragged_row,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=[keys[i] for i in places],
                    column_types={keys[i]: pa.binary() for i in places},
                ),
            )
        except pa.ArrowInvalid:
            if not ragged:
                raise
            raise ValueError(
                f"the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} cells, but the "
                f"header has {len(header.names)}"
            ) from None
        if quoted and not any(reached_end):
            raise _EndsInQuotesError
        return dict(zip(places, table.columns, strict=True))


def _has_blank(column: RawColumn) -> bool:
    return not all(label.strip() for label in column.labels)


def _blank(column: Any) -> AnyArray:
    import pyarrow.compute as pc

    return np.asarray(pc.match_substring_regex(column, r"^\s*$"), bool)
