"""Reading a CSV or TSV file as columns of labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.threads import thread_count
from hdfast.data.arrow import from_arrow
from hdfast.data.column import RawColumn
from hdfast.data.sources import Source
from hdfast.data.states import States
from hdfast.graphs.names import Variable, Variables
from hdfast.io.header import Header, read_header
from hdfast.io.spelling import clean_labels

TOTALS = frozenset(["total", "totals", "grand total", "sum"])


def read_text(
    path: str, declared: States, wanted: Variables | None, weights: str | None, workers: int | None
) -> dict[Variable, RawColumn | Floats]:
    header = read_header(path)
    weighting = () if weights is None else (weights,)
    places = header.places((*declared, *(wanted or ()), *weighting))
    names = tuple(dict.fromkeys((*(wanted or places), *weighting)))
    places = dict(zip(names, Source(tuple(places), places.__getitem__).fetch(names), strict=True))
    # An unnamed first column holds row names. Any other must be a trailing separator's.
    unnamed = [i for i, name in enumerate(header.names) if i and not name]
    numeric = [] if weights is None else [places[weights]]
    cells = _parse(path, header, [*places.values(), *unnamed], numeric, workers)
    for i in unnamed:
        if not _blank(cells[i]).all():
            raise ValueError(f"column {i + 1} has values but no name in the header")

    kept = _filled_rows(path, header, cells, workers)
    columns: dict[Variable, RawColumn | Floats] = {}
    labelled = {}
    for name, i in places.items():
        column = cells[i] if kept is None else cells[i].filter(kept)
        if i in numeric:
            columns[name] = _numbers(name, column)
        else:
            raw = from_arrow(name, column, declared=False)
            raw.all_used = kept is None
            columns[name] = labelled[name] = clean_labels(name, raw, declared.get(name))
    _refuse_stray_rows({name: raw for name, raw in labelled.items() if name not in declared})
    return columns


def _parse(
    path: str, header: Header, places: list[int], as_text: list[int], workers: int | None
) -> dict[int, Any]:
    if header.ends_file:
        return dict.fromkeys(places, pa.chunked_array([], pa.string()))
    ragged = []

    def on_ragged_row(row: Any) -> str:
        if row.text.strip(header.separator + " \t"):
            ragged.append(row)
        return "error" if ragged else "skip"

    encoded = pa.dictionary(pa.int32(), pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.input_stream(path),
            pyarrow.csv.ReadOptions(
                use_threads=thread_count(workers) > 1,
                skip_rows=header.lines,
                column_names=[str(i) for i in range(len(header.names))],
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=[str(i) for i in places],
                column_types={str(i): pa.string() if i in as_text else encoded for i in places},
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise ValueError(
            f"the row {ragged[0].text[:80]!r} has {ragged[0].actual_columns} cells, but the header "
            f"(line {header.lines}) has {len(header.names)}"
        ) from None
    return dict(zip(places, table.columns, strict=True))


def _blank(column: Any) -> AnyArray:
    parts = [np.zeros(0, bool)]
    for chunk in column.chunks:
        encoded = pa.types.is_dictionary(chunk.type)
        blank = pc.equal(pc.utf8_trim_whitespace(chunk.dictionary if encoded else chunk), "")
        if not pc.any(blank).as_py():
            parts.append(np.zeros(len(chunk), bool))
        else:
            parts.append(np.asarray(blank.take(chunk.indices) if encoded else blank))
    return np.concatenate(parts)


def _filled_rows(
    path: str, header: Header, cells: Mapping[int, Any], workers: int | None
) -> AnyArray | None:
    """A mask of the rows that hold more than separators, or None if all do."""
    if len(header.names) == 1:
        return None
    blank: Any = True
    for column in cells.values():
        if not (blank := blank & _blank(column)).any():
            return None
    if unread := [i for i in range(len(header.names)) if i not in cells]:
        for column in _parse(path, header, unread, unread, workers).values():
            blank &= _blank(column)
    return np.asarray(~blank)


def _numbers(name: Variable, column: Any) -> Floats:
    text = pc.utf8_trim_whitespace(column)
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        number = pc.match_substring_regex(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$")
        row = pc.index(number, False).as_py()
        raise ValueError(
            f"column {name!r} has {text[row].as_py()!r} in row {row} (counting from 0), and must "
            "hold a weight such as 12 or 1.5"
        ) from None


def _refuse_stray_rows(columns: Mapping[Variable, RawColumn]) -> None:
    """Headers and totals among the rows would otherwise be counted as observations."""
    if columns and all(str(name) in raw.labels for name, raw in columns.items()):
        raise ValueError(
            "every column's name is also one of its values: the header is missing or repeated. "
            "If it is neither, declare the states"
        )
    for name, raw in columns.items():
        label = raw.labels[raw.codes[-1]] if len(raw.codes) > 2 else None
        if (
            label
            and label.casefold().rstrip(":") in TOTALS
            and (raw.codes == raw.codes[-1]).sum() == 1
        ):
            raise ValueError(
                f"the last row, with {label!r} in column {name!r}, looks like a row of totals. "
                "Remove it, or declare that column's states"
            )
