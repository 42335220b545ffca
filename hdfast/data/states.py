"""The labels of each variable."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import numpy as np

from hdfast._native.arguments import whole_number
from hdfast.graphs.names import FrozenDict, Variable, Variables, distinct, listing

MOST_STATES = 65_535

Labels: TypeAlias = tuple[Any, ...]


class States(FrozenDict[Labels]):
    """Each variable's labels, in order."""

    @cached_property
    def variables(self) -> Variables:
        return tuple(self)

    @cached_property
    def cards(self) -> tuple[int, ...]:
        return tuple(map(len, self.values()))

    @cached_property
    def position(self) -> dict[Variable, int]:
        return {variable: i for i, variable in enumerate(self)}

    @cached_property
    def codes(self) -> dict[Variable, dict[Any, int]]:
        return {v: {label: i for i, label in enumerate(labels)} for v, labels in self.items()}

    def shape(self, variables: Iterable[Variable]) -> tuple[int, ...]:
        return tuple([len(self[variable]) for variable in variables])

    def among(self, variables: Iterable[Variable]) -> "States":
        return States({variable: self[variable] for variable in variables})

    def without(self, variable: Variable) -> "States":
        others = dict(self)
        del others[variable]
        return States(others)

    def code(self, variable: Variable, label: Any) -> int:
        labels = self[variable]
        if type(label) in (str, int) and len(labels) < 20 and label in labels:
            return labels.index(label)
        code = match_labels([label], labels)[0] if isinstance(label, Hashable) else None
        if code is None:
            raise ValueError(
                f"{label!r} is not a state of {variable!r}; its states are {listing(labels)}"
            )
        return code

    def describe_cell(self, variables: Variables, index: Iterable[int]) -> str:
        return ", ".join(f"{v}={self[v][i]!r}" for v, i in zip(variables, index, strict=True))

    def require_variables(self, variables: Variables, owner: str) -> None:
        """Raises unless these are exactly the variables."""
        if lacking := [v for v in variables if v not in self]:
            raise ValueError(
                f"states has no entry for {listing(lacking)} of {owner}; it has {listing(self)}"
            )
        if len(variables) < len(self):
            known = set(variables)
            raise ValueError(
                f"states names {listing([v for v in self if v not in known])}, which {owner} "
                "lacks. Add each as an isolated vertex, or leave it out of states"
            )
        if not variables:
            raise ValueError(f"{owner} has no variables")
        if 0 in self.cards:
            raise ValueError(
                f"{self.variables[self.cards.index(0)]!r} has no states, since no value of it was "
                "seen; declare them with states="
            )


def as_states(states: Any) -> States:
    if isinstance(states, States):
        return states
    if not isinstance(states, Mapping):
        raise TypeError(
            f"states must map variables to labels or their number, not {type(states).__name__}"
        )
    return States({variable: _labels(variable, given) for variable, given in states.items()})


@lru_cache(64)
def first_integers(count: int) -> Labels:
    return tuple(range(count))


def _labels(variable: Variable, given: Any) -> Labels:
    if type(given) is int and 1 <= given <= MOST_STATES:
        return first_integers(given)
    name = f"states[{variable!r}]"
    count = len(given) if hasattr(given, "__len__") else None
    if not isinstance(given, Iterable):
        count = whole_number(given, name, 1)
        given = range(count)
    if count is not None and not 1 <= count <= MOST_STATES:
        raise ValueError(f"{name} has {count:,} states, and must have 1 to {MOST_STATES:,}")
    labels = tuple(map(plain, distinct(given, name)))
    if count is None:
        return _labels(variable, labels)
    for label in labels:
        if is_null(label):
            raise ValueError(f"{name} holds {label!r}, which marks a missing value, not a state")
    return labels


def plain(label: Any) -> Any:
    """NumPy's numbers and strings as Python's."""
    is_scalar = isinstance(label, np.generic) and label.dtype.kind in "biufUS"
    return label.item() if is_scalar else label


def is_null(label: Any) -> bool:
    if type(label) in (str, int):
        return False
    pandas = sys.modules.get("pandas")
    return label is None or (pandas is not None and label is pandas.NA) or bool(label != label)


def match_labels(
    found: Sequence[Any], declared: Labels, positional: bool = False
) -> list[int | None]:
    """The code of each label among `declared`, or None.

    A label matches by value, and failing that by spelling, so that the text "1" is the state 1.
    With `positional`, integers are positions if the states are all text that spells no number.
    """
    by_value = {label: code for code, label in enumerate(declared)}
    codes = [by_value.get(label) for label in found]
    if None not in codes:
        return codes
    by_spelling = {str(label): code for code, label in enumerate(declared)}
    positional &= all(isinstance(label, str) and not _spells_number(label) for label in declared)
    for i, label in enumerate(map(plain, found)):
        if codes[i] is None and not is_null(label):
            is_position = positional and type(label) is int and 0 <= label < len(declared)
            codes[i] = label if is_position else by_spelling.get(str(label))
    return codes


def _spells_number(text: str) -> bool:
    return text.strip().lstrip("+-").replace(".", "", 1).isdigit()
