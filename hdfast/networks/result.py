"""What a query returns."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast.data.states import Labels, States
from hdfast.graphs.names import FrozenDict, Variable, Variables, select
from hdfast.networks.summary import Summary, labelled_table, summarise


class QueryResult:
    """Probabilities with their labels. ``np.asarray(result)`` has axes ``(draw, *variables)``.

    The result of a single network has no draw axis.
    """

    def __init__(
        self,
        values: Floats,
        states: States,
        given: Mapping[Variable, Any],
        log: bool,
    ) -> None:
        self._values, self._log = values, log
        self._states, self._given = states, FrozenDict(given)

    @property
    def variables(self) -> Variables:
        return tuple(self._states)

    @property
    def states(self) -> Mapping[Variable, Labels]:
        return self._states

    @property
    def given(self) -> Mapping[Variable, Any]:
        return self._given

    @property
    def log(self) -> bool:
        return self._log

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._values.shape)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> AnyArray:
        return np.array(self._values, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]

    def sel(self, labels: Mapping[Variable, Any] | None = None, /, **named: Any) -> Any:
        """The values at a label of some variables, which lose their axes.

        Write ``sel(height="high")``, or give a dict where names are not identifiers.
        """
        chosen = {**(labels or {}), **named}
        select(list(chosen), self._states)
        index = [
            self._states.code(v, chosen[v]) if v in chosen else slice(None) for v in self._states
        ]
        return self._values[(..., *index)][()]

    def summary(self, level: float = 0.95) -> Summary:
        """Each cell's mean, SD and equal-tailed credible interval over the draws."""
        if self._values.ndim == len(self._states):
            raise ValueError("a single network has no draws to summarise; query law.sample(size)")
        return summarise(self._values, self._states, level)

    def __repr__(self) -> str:
        asked = ", ".join(map(str, self._states))
        given = ", ".join(f"{v}={label!r}" for v, label in self._given.items())
        title = f"{'log ' * self._log}P({asked}{' | ' * bool(given)}{given})"
        if self._values.ndim > len(self._states):
            return f"<{title} in {len(self._values):,} draws>"
        return labelled_table(self._states, {title: self._values}, most_rows=30)
