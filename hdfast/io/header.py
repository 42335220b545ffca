"""Finding the separator and the header row of a text table."""

import csv
import io
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from hdfast.graphs.names import distinct

SEPARATORS = ",;\t|"
SAMPLE_LINES = 50


class Header(NamedTuple):
    separator: str
    names: list[str]  # Empty where a column has no name.
    lines: int  # Up to and including the header.


def read_header(path: str) -> Header:
    with io.TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
        lines = list(islice(text, SAMPLE_LINES))
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    rows = [(cells, line) for cells, line in rows if any(cells)]
    if not rows:
        raise ValueError("the file is empty")
    # A title fills only the first cell of its row.
    names, line = next((row for row in rows if any(row[0][1:])), rows[0])
    if len(names) == 1 and any(mark in names[0] for mark in SEPARATORS[1:]):
        raise ValueError(f"the header is {names[0]!r}, but the rows do not use the same separator")
    distinct([name for name in names if name], f"the header (line {line})")
    return Header(separator, names, line)


def _separator(lines: list[str]) -> str:
    separated = [line[:4096] for line in lines if any(mark in line for mark in SEPARATORS)]
    if len(present := {mark for mark in SEPARATORS for line in separated if mark in line}) < 2:
        # A mark on a few lines only is part of a label, in a file of one column.
        return present.pop() if 2 * len(separated) > sum(bool(x.strip()) for x in lines) else ","
    try:
        return csv.Sniffer().sniff("".join(separated), SEPARATORS).delimiter
    except csv.Error:
        return ","
