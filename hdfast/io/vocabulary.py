"""The labels of one column of a file, as they turn up."""

import unicodedata
from functools import cached_property
from typing import Any

from hdfast.data.column import RawColumn, RowError, own_labels, too_many_states, used_codes
from hdfast.data.states import MOST_STATES, Labels
from hdfast.graphs.names import Variable, sorted_labels
from hdfast.io.spelling import MAYBE_MISSING, MISSING, Spellings, is_number, unguarded, unpadded


class Vocabulary:
    def __init__(self, name: Variable, declared: Labels | None, is_text: bool) -> None:
        self.name, self.declared, self.is_text = name, declared, is_text
        self.seen: dict[Any, None] = {}
        self.has_missing = self.is_ordered = False
        self._by_text = {str(label): label for label in declared or ()}
        self._meanings: dict[bytes, Any] = {}

    @cached_property
    def _numbers(self) -> dict[Any, Any]:
        return {label: label for label in self.declared or () if type(label) in (int, float)}

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(self._by_text)

    @property
    def labels(self) -> Labels:
        return self.declared or tuple(self.seen if self.is_ordered else sorted_labels(self.seen))

    def cleaned(self, raw: RawColumn) -> RawColumn:
        """With what the labels mean. None is a missing value."""
        if not self.is_text:
            self.seen |= dict.fromkeys(own_labels(raw))
            self.is_ordered = raw.declared
            self.has_missing = self.has_missing or _has_missing(raw)
        else:
            for code, cell in enumerate(raw.labels):
                if cell not in self._meanings:
                    try:
                        self._meanings[cell] = self._meaning(unpadded(cell.decode()))
                    except RowError as error:
                        raise error.moved(int((raw.codes == code).argmax())) from None
            raw = RawColumn(raw.codes, tuple(map(self._meanings.get, raw.labels)), True, True)
        if len(self.seen) > MOST_STATES:
            raise too_many_states(self.name, len(self.seen))
        return raw

    def _meaning(self, text: str) -> Any:
        literal = unguarded(text)
        if text in self._by_text and literal not in self._by_text:
            return self._by_text[text]
        if text in MISSING:
            self.has_missing = True
            return None
        if self.declared:
            text = self._spellings.resolve(text) if literal is None else literal
            same_number = self._numbers.get(float(text), text) if is_number(text) else text
            return self._by_text.get(text, same_number)
        if text in MAYBE_MISSING:
            raise RowError(
                f"column {self.name!r} has {text!r}",
                0,
                ", which may be a missing value. Write NA for one, or declare "
                "the column's states to keep it as a label",
            )
        label = unicodedata.normalize("NFC", text) if literal is None else literal
        if literal is None and label not in self.seen:
            for other in self._spellings.alike(label):
                raise RowError(
                    f"column {self.name!r} has both {other!r} and {label!r}, the latter",
                    0,
                    ". Declare its states: with one spelling to merge them, or with both to "
                    "keep them apart",
                )
            self._spellings.add(label)
        self.seen[label] = None
        return label


def _has_missing(raw: RawColumn) -> bool:
    known = set(own_labels(raw))
    is_null = raw.codes.max(initial=0) >= len(raw.labels) and len(raw.codes) > 0
    return bool(is_null) or any(raw.labels[code] not in known for code in used_codes(raw))
