"""Matching text as people type it to the names and labels that they mean."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from hdfast.data.column import RawColumn
from hdfast.data.states import Labels
from hdfast.graphs.names import Variable

MISSING = frozenset(["", "NA", "NaN", "N/A", "?"])


class Spellings:
    """Some texts, grouped with those that differ only in case, width or a final full stop."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.groups: defaultdict[str, list[str]] = defaultdict(list)
        for text in dict.fromkeys(texts):
            self.groups[self._key(text)].append(text)

    @staticmethod
    def _key(text: str) -> str:
        return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")

    def alike(self, text: str) -> list[str]:
        return self.groups.get(self._key(text), [])

    def resolve(self, text: str) -> str:
        """The one spelling that `text` can mean, or else `text` itself."""
        alike = self.alike(text)
        return alike[0] if len(alike) == 1 else text


def clean_labels(name: Variable, raw: RawColumn, states: Labels | None) -> RawColumn:
    """Drops padding, marks what is missing, and settles labels that look alike."""
    texts = [_unpadded(label) for label in raw.labels]
    labels: list[str | None]
    if states:
        exact = set(map(str, states))
        declared = Spellings(exact)
        labels = [None if x in MISSING and x not in exact else declared.resolve(x) for x in texts]
    else:
        labels = [None if x in MISSING else unicodedata.normalize("NFC", x) for x in texts]
        for alike in Spellings(filter(None, labels)).groups.values():
            if len(alike) > 1:
                raise ValueError(
                    f"column {name!r} has both {alike[0]!r} and {alike[1]!r}. Declare its states: "
                    "with one spelling to merge them, or with both to keep them apart"
                )
    return RawColumn(raw.codes, tuple(labels), all_used=raw.all_used)


def _unpadded(text: str) -> str:
    """After padding, quotes reach here as part of the cell."""
    bare = text.strip()
    quoted = text[:1].isspace() and len(bare) > 1 and bare[0] == bare[-1] == '"'
    return bare[1:-1].replace('""', '"') if quoted else bare
