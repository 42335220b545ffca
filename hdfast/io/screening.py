"""Rows and columns of a file that are not observations of a discrete variable."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast.data.column import RawColumn
from hdfast.graphs.names import listing
from hdfast.io.request import Chunk
from hdfast.io.spelling import is_number
from hdfast.io.vocabulary import Vocabulary

TOTALS = frozenset(["total", "totals", "grand total", "subtotal", "sum"])
MARGINS = TOTALS | {"all", "overall"}
COUNT_NAMES = frozenset(["count", "counts", "freq", "frequency", "n"])
# pandas and polars end a table of counts with these, which elsewhere could be variables.
LAST_COUNT_NAMES = frozenset(["size", "len"])
WAY_OUT = "or, if it is right as it is, declare the column's states or give screen=False"


class Screen:
    """Sees every chunk, once its labels are cleaned. Columns with declared states are trusted."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        self._vocabularies, self._rows, self._total, self._weighted = vocabularies, 0, 0.0, False
        self._known = [0] * len(vocabularies)
        # The labels that only the first row has, and only the last so far; and how many each has.
        self._first_only: dict[Vocabulary, Any] = {}
        self._last_only: dict[Vocabulary, Any] = {}
        self._first_filled = self._last_filled = 0
        self._last_weight = self._blank_weight = 0.0
        self._margins: Counter[tuple[Vocabulary, Any]] = Counter()

    @property
    def total(self) -> float:
        return float(self._total if self._weighted else self._rows)

    def see(self, chunk: Chunk) -> None:
        if not chunk.rows:
            return
        columns = dict(zip(self._vocabularies, chunk.columns, strict=True))
        if is_first := not self._rows:
            self._first_only = _labels_at(columns, 0)
            self._first_filled = len(self._first_only)
        self._first_only = {
            words: label
            for words, label in self._first_only.items()
            if not words.declared and _mask(columns[words], label).sum() == is_first
        }
        last, known = _labels_at(columns, -1), dict(zip(columns, self._known, strict=True))
        self._last_only = {
            words: label
            for words, label in last.items()
            if len(words.seen) > known[words] and _mask(columns[words], label).sum() == 1
        }
        self._rows, self._last_filled = self._rows + chunk.rows, len(last)
        self._known = [len(words.seen) for words in columns]
        if chunk.weights is not None:
            self._see_weights(columns, chunk.weights)

    def _see_weights(self, columns: dict[Vocabulary, RawColumn], weights: Floats) -> None:
        self._weighted, self._last_weight = True, weights[-1]
        self._total += weights.sum()
        if all(words.has_missing for words in columns):
            blank = np.logical_and.reduce([_mask(raw, None) for raw in columns.values()])
            self._blank_weight += weights[blank].sum()
        for words, raw in columns.items():
            for label in () if words.declared else set(raw.labels):
                if _word(label) in MARGINS:
                    self._margins[words, label] += weights[_mask(raw, label)].sum()

    def finish(self, row_marks: str, chosen: bool) -> None:
        """`row_marks` are the separators of one row; `chosen`, whether the user named columns."""
        self._refuse_totals()
        for words in self._vocabularies:
            for label in words.seen if row_marks else ():
                if "\n" in label and label.count(row_marks[0]) >= len(row_marks):
                    raise ValueError(
                        f"column {words.name!r} has {label[:60]!r}, where a stray quote seems "
                        f"to have joined rows. Mend the file {WAY_OUT}"
                    )
            if not words.declared and (kind := self._kind_of(words, chosen)):
                raise ValueError(
                    f"column {words.name!r} looks like {kind}, with {len(words.seen):,} values "
                    f"in {self._rows:,} rows. Leave it out with columns=, or name it in "
                    f"weights= if it holds counts; {WAY_OUT}"
                )
        if row_marks:
            self._refuse_captions()

    def _is_half(self, weight: float) -> bool:
        return self._rows > 2 and weight > 0 and math.isclose(2 * weight, self._total, rel_tol=1e-6)

    def _refuse_totals(self) -> None:
        last = self._last_only.items()
        suspects = [
            *((words, label) for words, label in last if self._rows > 2 and is_total(label)),
            *(last if self._is_half(self._last_weight) and self._rows > 4 else ()),
            *(key for key, weight in self._margins.items() if self._is_half(weight)),
        ]
        for words, label in suspects:
            raise totals_error(words.name, label)
        if self._is_half(self._blank_weight):
            raise ValueError(
                "a row without labels looks like a row of totals. Remove it, or give screen=False"
            )

    def _refuse_captions(self) -> None:
        """Units below the header, and notes below the table, share no label with any other row."""
        usual = sum(len(words.labels) for words in self._vocabularies) / len(self._vocabularies)
        if self._rows < max(8, 3 * usual) or len(self._vocabularies) < 2:
            return
        for which, labels, is_caption in (
            ("first", self._first_only, len(self._first_only) == self._first_filled > 1),
            ("last", self._last_only, len(self._last_only) == self._last_filled == 1),
        ):
            if is_caption:
                raise ValueError(
                    f"the {which} row ({listing(list(labels.values()), 4)}) is like no other, so "
                    f"it may be a heading, units or a note. Remove it {WAY_OUT}"
                )

    def _kind_of(self, words: Vocabulary, chosen: bool) -> str | None:
        distinct, rows = len(words.seen), self._rows
        if words.is_ordered or distinct < 2:
            return None
        texts = [str(label).replace(",", ".") for label in words.seen]
        numbers, is_last = all(map(is_number, texts)), words is self._vocabularies[-1]
        if numbers and not (chosen or self._weighted) and is_count_name(words.name, is_last):
            return "counts"
        fractions = numbers and distinct >= 5 and any(float(text) % 1 for text in texts)
        if fractions and (distinct > 20 or 2 * distinct > rows):
            return "a measurement"
        many = distinct == rows > 5 or 2 * distinct > rows >= 40
        # A table of one variable has a row for each state.
        return "an ID or a measurement" if many and len(self._vocabularies) > 1 else None


def is_count_name(name: Any, is_last: bool) -> bool:
    return _word(name) in COUNT_NAMES or (is_last and _word(name) in LAST_COUNT_NAMES)


def is_total(label: Any) -> bool:
    return _word(label) in TOTALS or _word(label).endswith(" total")


def totals_error(name: Any, label: Any) -> ValueError:
    return ValueError(
        f"{label!r} in column {name!r} looks like a row of totals. Remove it {WAY_OUT}"
    )


def _word(label: Any) -> str:
    return label.casefold().rstrip(":") if isinstance(label, str) else ""


def _labels_at(columns: dict[Vocabulary, RawColumn], row: int) -> dict[Vocabulary, Any]:
    """Those of the row that are not missing."""
    codes = ((words, raw.labels, int(raw.codes[row])) for words, raw in columns.items())
    return {w: labels[i] for w, labels, i in codes if i < len(labels) and labels[i] is not None}


def _mask(raw: RawColumn, label: Any) -> AnyArray:
    mask = raw.codes >= len(raw.labels) if label is None else np.zeros(len(raw.codes), bool)
    for code, other in enumerate(raw.labels):
        if other == label:
            mask |= raw.codes == code
    return mask
