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

    def _table(self) -> Table:
        names = dict(zip(("lower", "upper"), interval_names(self.level), strict=True))
        names["mean"] = "mean log" if self.log else "mean"
        columns = {names.get(name, name): values for name, values in self._columns().items()}
        return labelled_table(self.states, columns, most_rows=60)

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
    if hasattr(draws, "summary"):
        return draws.summary(level)  # type: ignore[no-any-return]
    if library_of(draws) in ("pandas", "polars") and hasattr(draws, "columns"):
        draws = {name: draws[name] for name in draws.columns}
    if isinstance(draws, Mapping):
        columns = [as_numbers(column, f"draws[{name!r}]") for name, column in draws.items()]
        if not columns or any(column.shape != (columns[0].size,) for column in columns):
            raise ValueError("draws must map names to vectors of one length")
        return summarise(np.stack(columns, 1), {"quantity": tuple(draws)}, level)
    values = np.atleast_1d(as_numbers(draws, "draws"))
    axes = {f"axis {i}": tuple(range(size)) for i, size in enumerate(values.shape[1:], 1)}
    return summarise(values, axes, level)


def summarise(draws: Floats, states: Mapping[Variable, Labels], level: float) -> Summary:
    check_level(level)
    n, tail = len(draws), (1 - level) / 2
    if n < 2:
        raise ValueError(f"a summary needs at least 2 draws, not {n}")
    flat = draws.reshape(n, -1)
    rows = np.empty((4, flat.shape[1]))
    for first, end in split(flat.shape[1], max(SORTED_VALUES // n, 1)):
        # Sorting is vectorised in NumPy, and faster than its quantile.
        ordered = np.array(flat[:, first:end].T, np.float64, order="C")
        ordered.sort()
        if not np.isfinite(ordered[:, [0, -1]]).all():
            rule = "finite. Where probabilities underflow, work from log=True"
            require(np.isfinite(draws), draws, indexed("draws"), rule)
        rows[2:, first:end] = _quantile(ordered, tail), _quantile(ordered, 1 - tail)
        # Scaled, so that the squares of probabilities near 1e-200 do not vanish.
        powers = np.frexp(np.maximum(-ordered[:, :1], ordered[:, -1:]))[1].clip(-1000, 1000)
        ordered *= np.ldexp(1.0, -powers)
        means = ordered.mean(1, keepdims=True)
        ordered -= means
        sds = np.sqrt(np.square(ordered, out=ordered).sum(1, keepdims=True) / (n - 1))
        rows[:2, first:end] = np.ldexp([means, sds], powers)[..., 0]
    mean, sd, lower, upper = rows.reshape(4, *draws.shape[1:])
    return Summary(states, level, mean, sd, lower, upper, sd / math.sqrt(n))


def _quantile(ordered: Floats, probability: float) -> Floats:
    place = probability * (ordered.shape[1] - 1)
    below, above = ordered[:, math.floor(place)], ordered[:, math.ceil(place)]
    return np.asarray(below + (above - below) * (place % 1))
