"""Rows and columns of a file that are not observations of a discrete variable."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hdfast.io.request import Chunk
from hdfast.io.spelling import is_number
from hdfast.io.vocabulary import Vocabulary

TOTALS = frozenset(["total", "totals", "grand total", "subtotal", "sum"])
MARGINS = TOTALS | {"all", "overall"}
COUNT_NAMES = frozenset(["count", "counts", "freq", "frequency", "n"])
WAY_OUT = "or, if it is right as it is, declare the column's states or give screen=False"


class Screen:
    """Sees every chunk, once its labels are cleaned. Columns with declared states are trusted."""

    def __init__(self, vocabularies: Sequence[Vocabulary]) -> None:
        self._vocabularies, self._rows, self._total = vocabularies, 0, 0.0
        self._known = [0] * len(vocabularies)
        # The labels that only the last row so far has; its weight; and whether it has any label.
        self._last_only: list[tuple[Vocabulary, Any]] = []
        self._last_weight, self._last_is_blank, self._weighted = 0.0, False, False
        self._margins: Counter[tuple[Vocabulary, Any]] = Counter()

    @property
    def total(self) -> float:
        return float(self._total if self._weighted else self._rows)

    def see(self, chunk: Chunk) -> None:
        if not chunk.rows:
            return
        self._rows, self._last_only, self._last_is_blank = self._rows + chunk.rows, [], True
        if chunk.weights is not None:
            self._weighted, self._last_weight = True, chunk.weights[-1]
            self._total += chunk.weights.sum()
        for i, (words, raw) in enumerate(zip(self._vocabularies, chunk.columns, strict=True)):
            code = int(raw.codes[-1])
            label = raw.labels[code] if code < len(raw.labels) else None
            self._last_is_blank &= label is None
            fresh, self._known[i] = len(words.seen) > self._known[i], len(words.seen)
            if words.declared:
                continue
            if fresh and label is not None and np.count_nonzero(raw.codes == code) == 1:
                self._last_only.append((words, label))
            for code, label in enumerate(raw.labels if chunk.weights is not None else ()):
                if _word(label) in MARGINS:
                    self._margins[words, label] += np.asarray(chunk.weights)[
                        raw.codes == code
                    ].sum()

    def finish(self, header: list[str], separator: str, chosen: bool) -> None:
        """`chosen` says whether the user named the columns."""
        undeclared = [words for words in self._vocabularies if not words.declared]
        # Names that are numbers may well be labels too.
        texts = not all(map(is_number, filter(None, header)))
        if texts and undeclared and all(str(words.name) in words.seen for words in undeclared):
            raise ValueError(
                "every column's name is also one of its values: the header is missing or "
                f"repeated. Mend the file {WAY_OUT}"
            )
        self._refuse_totals()
        for words in undeclared:
            for label in words.seen if separator else ():
                if "\n" in label and label.count(separator) >= max(len(header) - 1, 1):
                    raise ValueError(
                        f"column {words.name!r} has {label[:60]!r}, where a stray quote seems "
                        f"to have joined rows. Mend the file {WAY_OUT}"
                    )
            if kind := self._kind_of(words, chosen):
                raise ValueError(
                    f"column {words.name!r} looks like {kind}, with {len(words.seen):,} values "
                    f"in {self._rows:,} rows. Leave it out with columns=, or name it in "
                    f"weights= if it holds counts; {WAY_OUT}"
                )

    def _is_half(self, weight: float) -> bool:
        return self._rows > 2 and weight > 0 and math.isclose(2 * weight, self._total, rel_tol=1e-6)

    def _refuse_totals(self) -> None:
        sums_the_rest = self._is_half(self._last_weight)
        suspects = [
            *((words, x) for words, x in self._last_only if self._rows > 2 and _word(x) in TOTALS),
            *(self._last_only if sums_the_rest and self._rows > 4 else ()),
            *(key for key, weight in self._margins.items() if self._is_half(weight)),
        ]
        for words, label in suspects:
            raise ValueError(
                f"{label!r} in column {words.name!r} looks like a row of totals. "
                f"Remove it {WAY_OUT}"
            )
        if sums_the_rest and self._last_is_blank:
            raise ValueError(
                "the last row looks like a row of totals. Remove it, or give screen=False"
            )

    def _kind_of(self, words: Vocabulary, chosen: bool) -> str | None:
        distinct, rows = len(words.seen), self._rows
        if words.is_ordered or distinct < 5:
            return None
        numbers = all(is_number(str(label).replace(",", ".")) for label in words.seen)
        if numbers and not (chosen or self._weighted) and _word(words.name) in COUNT_NAMES:
            return "counts"
        fractions = numbers and any(float(str(label).replace(",", ".")) % 1 for label in words.seen)
        if fractions and (distinct > 20 or 2 * distinct > rows):
            return "a measurement"
        many = distinct == rows > 5 or 2 * distinct > rows >= 40
        # A table of one variable has a row for each state.
        return "an ID or a measurement" if many and len(self._vocabularies) > 1 else None


def _word(label: Any) -> str:
    return label.casefold().rstrip(":") if isinstance(label, str) else ""
