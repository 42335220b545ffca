"""Finding the separator and the header of a text table, from its first lines."""

import csv
from collections import Counter
from typing import NamedTuple

from hdfast.graphs.names import distinct, listing
from hdfast.io.request import Request
from hdfast.io.spelling import MISSING, Spellings, is_number, name_in

SEPARATORS = ",;\t|"
SNIFFED_LINES = 50
# A title is looked for this far down.
MOST_TITLE_ROWS = 40


class Header(NamedTuple):
    separator: str
    names: list[str]  # Empty where a column has no name.
    lines: int  # Before the first row of data.
    is_named: bool


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    end_line: int


def find_header(lines: list[str], request: Request) -> Header:
    separator = request.separator or _separator(lines)
    rows = _rows(lines, separator)
    if not rows:
        raise ValueError("the file is empty")
    if request.separator is None and not any(any(row.cells[1:]) for row in rows[:1]):
        for mark in SEPARATORS.replace(separator, ""):
            if all(mark in row.cells[0] for row in rows[:2]) and len(rows[0].cells) > 1:
                raise _unclear_separator(separator, mark)
    width = Counter(len(row.cells) for row in rows[::-1]).most_common(1)[0][0]
    place = None if request.header is False else _place_of_names(rows, request)
    if place is None:
        place = _first_full_row(rows, width)
        if not (_is_header(rows, place, request) if request.header is None else request.header):
            names = _names_by_position(rows[place:], request)
            return Header(separator, names, rows[place].first_line, False)
    names = _fitted(list(map(name_in, rows[place].cells)), rows[place + 1 :], width)
    distinct(list(filter(None, names)), f"the header (line {rows[place].end_line})")
    return Header(separator, names, rows[place].end_line, True)


def _separator(lines: list[str]) -> str:
    # A mark on a few lines only belongs to a title or a label.
    filled = [line[:4096] for line in lines if line.strip()]
    marks = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in filled) > len(filled)]
    if len(marks) < 2:
        return marks[0] if marks else ","
    sample = [line for line in filled if any(mark in line for mark in marks)][:SNIFFED_LINES]
    try:
        return csv.Sniffer().sniff("".join(sample), "".join(marks)).delimiter
    except csv.Error:
        raise _unclear_separator(*marks[:2]) from None


def _unclear_separator(first: str, second: str) -> ValueError:
    return ValueError(f"the separator could be {first!r} or {second!r}; say which with separator=")


def _rows(lines: list[str], separator: str) -> list[_Row]:
    """Those that are not blank."""
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    try:
        for cells in reader:
            rows.append(_Row([cell.strip() for cell in cells], line, line := reader.line_num))
    except csv.Error as error:
        if len(rows) < 2:
            raise ValueError(f"line {line + 1} cannot be read: {error}") from None
    return [row for row in rows if any(row.cells)]


def _place_of_names(rows: list[_Row], request: Request) -> int | None:
    """The first row that has most of the names asked for. Numbers are too common to tell."""
    wanted = [text for text in map(str, request.names) if not is_number(text)]
    for place, row in enumerate(rows[:MOST_TITLE_ROWS] if wanted else ()):
        spellings = Spellings(map(name_in, row.cells))
        found = sum(bool(spellings.alike(text)) for text in wanted)
        if found and (2 * found > len(wanted) or not place) and not _is_title(rows, place):
            return place
    return None


def _is_title(rows: list[_Row], place: int) -> bool:
    """Whether only its first cell is filled, above rows of several."""
    return not any(rows[place].cells[1:]) and any(any(r.cells[1:]) for r in rows[place + 1 :][:9])


def _first_full_row(rows: list[_Row], width: int) -> int:
    for place, row in enumerate(rows[:MOST_TITLE_ROWS]):
        if len(_fitted(row.cells, rows[place + 1 :], width)) == width and not _is_title(
            rows, place
        ):
            return place
    return 0


def _fitted(names: list[str], below: list[_Row], width: int) -> list[str]:
    """Allows for trailing separators, and for R's column of row names, which has no heading."""
    if not any(names[width:]) and len(names) >= width:
        return names[:width]
    full = [row.cells for row in below if len(row.cells) == width]
    if not any(any(cells[len(names) :]) for cells in full) and len(names) < width:
        return names + [""] * (width - len(names))
    if len(names) == width - 1 > 1 and len({cells[0] for cells in full}) == len(full) > 1:
        return ["", *names]
    return names


def _is_header(rows: list[_Row], place: int, request: Request) -> bool:
    """Names do not come again in their columns, as labels do."""
    cells, below = rows[place].cells, [row.cells for row in rows[place + 1 :]]
    labels = {str(label) for labels in request.declared.values() for label in labels}
    filled = [i for i, cell in enumerate(cells) if cell not in MISSING]
    columns = {i: {row[i] for row in below if i < len(row) and row != cells} for i in filled}
    repeated = [i for i in filled if cells[i] in columns[i] or cells[i] in labels]
    numeric = [i for i in filled if all(map(is_number, {cells[i], *columns[i]} - MISSING))]
    like_names = len(filled) - len({*repeated, *numeric})
    numbered = cells in ([str(i + first) for i in range(len(cells))] for first in (0, 1))

    if numbered and len(repeated) < len(filled) and len(cells) > 2:
        return True
    if 2 * len(repeated) < like_names + 1 and like_names and not _is_name_like(below):
        return True
    is_data = not like_names or len({cells[i] for i in filled}) < len(filled)
    if repeated and is_data and not numbered and not place:
        return False
    raise ValueError(
        f"line {rows[place].end_line} ({listing(cells, 6)}) may or may not be the header. Name "
        "the columns that you need, or say which with header="
    )


def _is_name_like(rows: list[list[str]]) -> bool:
    """Whether the first of some rows alone has nothing in common with any other."""
    if len(rows) < 8 or len(rows[0]) < 2:
        return False
    seen = Counter(cell for row in rows for cell in enumerate(row))
    alone = [all(seen[cell] == 1 for cell in enumerate(row)) for row in rows]
    return alone[0] and not any(alone[1:]) and not any(map(is_number, rows[0]))


def _names_by_position(rows: list[_Row], request: Request) -> list[str]:
    """The names asked for, if they are as many as the columns; else 0, 1, 2..."""
    width = len(rows[0].cells)
    used = max(i + 1 for row in rows for i, cell in enumerate(row.cells) if cell)
    names, asked = list(map(str, range(min(used, width)))), list(map(str, request.names))
    if not set(asked) <= set(names):
        if len(asked) != len(names) or not (request.header is False or request.declared):
            raise ValueError(
                f"the file has no header, so its columns are {listing(names)}. Use those names, or "
                "give header=False and list a name for each in order with columns="
            )
        names = asked
    return names + [""] * (width - len(names))
