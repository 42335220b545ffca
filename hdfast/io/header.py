"""Finding the separator and the header row of a text table."""

import csv
import io
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from hdfast.graphs.names import Variable, Variables, distinct
from hdfast.io.spelling import Spellings

SEPARATORS = ",;\t|"
SAMPLE_LINES = 50


class Header(NamedTuple):
    separator: str
    names: list[str]  # Empty where a column has no name.
    lines: int  # Up to and including the header.
    ends_file: bool

    def places(self, variables: Variables) -> dict[Variable, int]:
        """Each named column's position, under the variable that means it if there is one."""
        spellings = Spellings(self.names)
        meaning = {spellings.resolve(str(variable)): variable for variable in variables}
        return {meaning.get(name, name): i for i, name in enumerate(self.names) if name}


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
    for mark in SEPARATORS.replace(separator, ""):
        if all(mark in cells[0] for cells, _ in rows[:2]) and not any(rows[0][0][1:]):
            raise ValueError(f"the separator could be {separator!r} or {mark!r}")
    distinct([name for name in names if name], f"the header (line {line})")
    return Header(separator, names, line, line == len(lines) < SAMPLE_LINES)


def _separator(lines: list[str]) -> str:
    # A mark on a few lines only belongs to a title or a label.
    filled = [line[:4096] for line in lines if line.strip()]
    marks = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in filled) > len(filled)]
    if len(marks) < 2:
        return marks[0] if marks else ","
    sample = "".join(line for line in filled if any(mark in line for mark in marks))
    try:
        return csv.Sniffer().sniff(sample, "".join(marks)).delimiter
    except csv.Error:
        raise ValueError(f"the separator could be {marks[0]!r} or {marks[1]!r}") from None
