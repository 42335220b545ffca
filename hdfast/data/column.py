"""One column as narrow codes and the labels that they stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast._native.codes import recode
from hdfast.data.states import MOST_STATES, Labels, is_null, match_labels
from hdfast.graphs.names import Variable, listing, sorted_labels


class RowError(ValueError):
    """Its arguments are the words before a row's number, that number, and the words after."""

    def __str__(self) -> str:
        return "{} in row {} (counting from 0){}".format(*self.args)

    def moved(self, rows: int) -> "RowError":
        """For a batch that has this many rows before it."""
        return type(self)(self.args[0], self.args[1] + rows, self.args[2])


class MissingValueError(RowError):
    """A row has a missing value, where complete rows are needed."""


@dataclass(slots=True)
class RawColumn:
    """A column as its source holds it. Labels may repeat, be unused or mark a missing value."""

    codes: AnyArray  # One or two bytes, contiguous. The largest value of the type is missing.
    labels: Sequence[Any]
    declared: bool = False  # The source lists the states, in order, as a categorical does.
    all_used: bool = False
    positional: bool = False  # Its integers may be codes of the states.

    def __len__(self) -> int:
        return len(self.codes)


def code_type(n_states: int) -> type[np.uint8] | type[np.uint16]:
    return np.uint8 if n_states < 256 else np.uint16


def missing_code(n_states: int) -> int:
    return 255 if n_states < 256 else 65_535


def from_indices(
    name: Variable,
    indices: AnyArray,
    labels: Sequence[Any],
    declared: bool = False,
    all_used: bool = False,
) -> RawColumn:
    """From valid indices into `labels`, with -1 for a missing value."""
    if len(labels) > MOST_STATES:
        raise too_many_states(name, len(labels))
    narrow = code_type(len(labels))
    fits = indices.strides == (indices.itemsize,) == (1 if narrow is np.uint8 else 2,)
    return RawColumn(
        indices.view(narrow) if fits else indices.astype(narrow), labels, declared, all_used
    )


def too_many_states(name: Variable, count: int) -> ValueError:
    return ValueError(
        f"column {name!r} has {count:,} distinct values, and a variable can have {MOST_STATES:,} "
        "states. Is it an ID or a measurement? Leave it out with columns=, or bin it"
    )


def _marks_missing(label: Any, raw: RawColumn) -> bool:
    return is_null(label) or (not raw.declared and label == -1)


def used_codes(raw: RawColumn) -> Sequence[int]:
    every = range(len(raw.labels))
    if raw.all_used:
        return every
    seen = np.zeros(missing_code(len(every)) + 1, bool)
    # Most columns show every label early, and are not read to the end.
    seen[raw.codes[:1024]] = True
    for first in range(1024, len(raw.codes), 1 << 16):
        unseen = np.flatnonzero(~seen[: len(every)]).tolist()
        block = raw.codes[first : first + (1 << 16)]
        if not unseen:
            break
        if len(unseen) > 32:
            seen[block] = True
        else:
            seen[unseen] = [(block == code).any() for code in unseen]
    return np.flatnonzero(seen[: len(every)]).tolist()


def own_labels(raw: RawColumn) -> Labels:
    """The declared labels in their order or, failing that, the used ones sorted."""
    found = raw.labels if raw.declared else [raw.labels[code] for code in used_codes(raw)]
    labels = dict.fromkeys(label for label in found if not _marks_missing(label, raw))
    return tuple(labels if raw.declared else sorted_labels(labels))


def codes_for(name: Variable, raw: RawColumn, labels: Labels) -> AnyArray:
    """The column as codes of `labels`. Its own codes are kept where they serve."""
    same_width = (raw.codes.itemsize == 1) == (len(labels) < 256)
    if same_width and raw.labels == labels[: len(raw.labels)]:
        return raw.codes
    matches = match_labels(raw.labels, labels, raw.positional)
    if None in matches:
        used = set(used_codes(raw))
        strangers = [
            code
            for code, match in enumerate(matches)
            if match is None and code in used and not _marks_missing(raw.labels[code], raw)
        ]
        if strangers:
            row = int(np.isin(raw.codes, strangers).argmax())
            raise RowError(
                f"column {name!r} has {raw.labels[raw.codes[row]]!r}",
                row,
                f", which is not one of its states: {listing(labels)}",
            )
    if same_width and matches == list(range(len(matches))):
        return raw.codes
    missing = missing_code(len(labels))
    new_codes = [missing if match is None else match for match in matches]
    if same_width and missing == 255:
        return recode(raw.codes, bytes(new_codes))
    lookup = np.array([*new_codes, missing], code_type(len(labels)))
    return lookup.take(raw.codes, mode="clip")


def explain_bad_code(name: Variable, codes: AnyArray, labels: Labels) -> ValueError | None:
    """The error for a column's first code that is not a state, if it has one."""
    bad = codes >= len(labels)
    if not bad.any():
        return None
    row = int(bad.argmax())
    if codes[row] != missing_code(len(labels)):
        return RowError(
            f"column {name!r} has the code {codes[row]}",
            row,
            f", but only {len(labels)} states: was its array changed after the Dataset was built?",
        )
    return MissingValueError(
        f"column {name!r} has a missing value",
        row,
        ". Use missing_data_posterior, drop such rows, fill them in, or give them a label such as "
        "'unknown'. A -1 or 'NA' that is a real value must be declared among the states",
    )
