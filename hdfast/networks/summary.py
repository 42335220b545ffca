"""Summaries of draws, cell by cell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast._native.threads import split
from hdfast.data.foreign import library_of
from hdfast.data.numbers import as_numbers, indexed, require
from hdfast.data.states import Labels
from hdfast.graphs.names import Variable
from hdfast.networks.display import Table, labelled_table, pandas_index

SORTED_VALUES = 1 << 21


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Arrays with an axis for each variable of `states`.

    `lower` and `upper` bound the equal-tailed interval that holds `level` of the draws, and
    `mc_error` is the standard error of `mean`.
    """

    states: Mapping[Variable, Labels]
    level: float
    mean: Floats
    sd: Floats
    lower: Floats
    upper: Floats
    mc_error: Floats
    log: bool = False  # Whether the draws were logs of probabilities.

    def _columns(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("mean", "sd", "lower", "upper", "mc_error")}

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each cell, indexed by its labels."""
        import pandas

        index = pandas_index(self.states)
        return pandas.DataFrame({k: v.ravel() for k, v in self._columns().items()}, index)

    def _table(self, most_rows: int | None = 60) -> Table:
        names = dict(zip(("lower", "upper"), interval_names(self.level), strict=True))
        names["mean"] = "mean log" if self.log else "mean"
        columns = {names.get(name, name): values for name, values in self._columns().items()}
        return labelled_table(self.states, columns, most_rows)

    def __repr__(self) -> str:
        return str(self._table())

    def _repr_html_(self) -> str:
        return self._table().html()


def interval_names(level: float) -> tuple[str, str]:
    return f"{50 * (1 - level):.6g}%", f"{50 * (1 + level):.6g}%"


def check_level(level: float) -> None:
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level is {level!r}, and must lie between 0 and 1")


def summary(draws: Any, level: float = 0.95) -> Summary:
    """The mean, SD, credible interval and Monte Carlo error of any function of independent draws.

    `draws` is an array whose first axis is the draw, or a dict or frame of such vectors.

    Examples
    --------
    >>> summary({"odds": [1.0, 2.0, 3.0]}, level=0.5)
    quantity   mean     sd    25%    75%  mc_error
    odds      2.000  1.000  1.500  2.500    0.5774
    """
    if hasattr(type(draws), "summary"):
        return draws.summary(level)  # type: ignore[no-any-return]
    return summarise(*draws_and_states(draws), level)


def draws_and_states(draws: Any) -> tuple[Floats, Mapping[Variable, Labels]]:
    if hasattr(type(draws), "summary"):
        return np.asarray(draws), draws.states
    if library_of(draws) in ("pandas", "polars") and hasattr(draws, "columns"):
        draws = {name: draws[name] for name in draws.columns}
    if isinstance(draws, Mapping):
        columns = [as_numbers(column, f"draws[{name!r}]") for name, column in draws.items()]
        if not columns or any(column.shape != (columns[0].size,) for column in columns):
            raise ValueError("draws must map names to vectors of one length")
        return np.stack(columns, 1), {"quantity": tuple(draws)}
    values = np.atleast_1d(as_numbers(draws, "draws"))
    return values, {f"axis {i}": tuple(range(n)) for i, n in enumerate(values.shape[1:], 1)}


def summarise(draws: Floats, states: Mapping[Variable, Labels], level: float) -> Summary:
    check_level(level)
    n = len(draws)
    if n < 2:
        raise ValueError(f"a summary needs at least 2 draws, not {n}")
    flat = draws.reshape(n, -1)
    rows = np.empty((4, flat.shape[1]))
    for first, end in split(flat.shape[1], max(SORTED_VALUES // n, 1)):
        cells = np.array(flat[:, first:end].T, np.float64, order="C")
        sizes = np.maximum(-cells.min(1, keepdims=True), cells.max(1, keepdims=True))
        if not np.isfinite(sizes).all():
            rule = "finite. Where probabilities underflow, work from log=True"
            require(np.isfinite(draws), draws, indexed("draws"), rule)
        rows[2:, first:end] = quantiles(cells, level)
        # Scaled, so that the squares of probabilities near 1e-200 do not vanish.
        powers = np.frexp(sizes)[1].clip(-1000, 1000)
        cells *= np.ldexp(1.0, -powers)
        means = cells.mean(1, keepdims=True)
        cells -= means
        sds = np.sqrt(np.square(cells, out=cells).sum(1, keepdims=True) / (n - 1))
        rows[:2, first:end] = np.ldexp([means, sds], powers)[..., 0]
    mean, sd, lower, upper = rows.reshape(4, *draws.shape[1:])
    return Summary(states, level, mean, sd, lower, upper, sd / math.sqrt(n))


def quantiles(rows: Floats, level: float) -> list[Floats]:
    """The ends of each row's equal-tailed interval. The rows are reordered."""
    ends, last = [], rows.shape[1] - 1
    for place in (1 - level) / 2 * last, (1 + level) / 2 * last:
        # NumPy vectorises a partition at one place, but not its own quantile.
        rank = min(math.floor(place), last - 1)
        rows.partition(rank)
        below, above = rows[:, rank], rows[:, rank + 1 :].min(1)
        ends.append(below + (above - below) * (place - rank))
    return ends
