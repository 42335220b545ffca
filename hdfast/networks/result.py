"""What a query returns."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast.data.states import Labels, States
from hdfast.graphs.names import FrozenDict, Variable, Variables, select
from hdfast.networks.display import Table, labelled_table, pandas_index
from hdfast.networks.summary import Summary, summarise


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
        effective_size: float = math.inf,
    ) -> None:
        values.flags.writeable = False
        self._values, self._log, self._effective_size = values, log, effective_size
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
        if isinstance(index, str):
            raise TypeError(f"a result is indexed by number; for the label {index!r} use sel")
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
        summary = summarise(self._values, self._states, level)
        error = summary.sd * math.sqrt(1 / len(self._values) + 1 / self._effective_size)
        return replace(summary, mc_error=error, log=self._log)

    def to_pandas(self) -> Any:
        """A Series indexed by the labels or, for draws, a DataFrame with a column for each cell."""
        import pandas

        index = pandas_index(self._states)
        if self._values.ndim == len(self._states):
            return pandas.Series(self._values.ravel(), index, name=self._title(), copy=True)
        return pandas.DataFrame(self._values.reshape(-1, len(index)), columns=index, copy=True)

    def to_xarray(self) -> Any:
        """A DataArray with a dimension for any draws, and for each variable."""
        from hdfast.io.labelled import result_array

        return result_array(self)

    def to_arviz(self) -> Any:
        """The draws, as one chain."""
        from hdfast.io.labelled import independent_draws

        return independent_draws(self.to_xarray())

    def plot(self, level: float = 0.95, *, ax: Any = None) -> Any:
        """Each cell's mean and credible interval, as `hdfast.plot.intervals` draws them."""
        from hdfast.plot import intervals

        return intervals(self, level, ax=ax)

    def _title(self) -> str:
        asked = ", ".join(map(str, self._states))
        given = ", ".join(f"{v}={label!r}" for v, label in self._given.items())
        return f"{'log ' * self._log}P({asked}{' | ' * bool(given)}{given})"

    def _table(self) -> Table | None:
        if self._values.ndim > len(self._states):
            return None
        return labelled_table(self._states, {self._title(): self._values}, most_rows=30)

    def __repr__(self) -> str:
        table = self._table()
        return f"<{self._title()} in {len(self._values):,} draws>" if table is None else str(table)

    def _repr_html_(self) -> str | None:
        table = self._table()
        return None if table is None else table.html()
