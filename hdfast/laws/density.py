"""The log-density of independent Dirichlet rows, and the divergence between two sets of them."""

from collections.abc import Callable

import numpy as np

from hdfast._native.arrays import Floats
from hdfast._native.densities import DensityTerms, stirling_rests
from hdfast._native.log_gamma import row_sums
from hdfast.laws.rows import DirichletRows
from hdfast.laws.shares import LEAST_NORMAL
from hdfast.networks.network import Network

# Beyond this, the kernel's products are scaled down so that they cannot overflow.
LARGEST_PLAIN_TOTAL = 2.0**900


class Density:
    def __init__(self, rows: DirichletRows) -> None:
        self.shares = shares = rows.shares()
        self.log_means = rows.log_means
        scale = 1.0 if shares.total.max() < LARGEST_PLAIN_TOTAL else 2.0**-128
        totals = (
            shares.total if scale == 1 else rows.spread(row_sums(rows.alpha * scale, rows.runs))
        )
        self._terms = DensityTerms(
            np.stack(np.broadcast_arrays(rows.alpha, totals, self.log_means)), scale
        )
        cells = stirling_rests(rows.alpha, np.log(rows.alpha))[0]
        of_totals = stirling_rests(*rows.capped_totals_and_logs())[0]
        self.at_mean = float(of_totals.sum() - (cells + self.log_means).sum())

    def at(self, points: Floats, log: bool, workers: int | None) -> tuple[Floats, Floats]:
        """Each point's log-density, which is NaN where it has no limit, and its sum."""
        terms, sums = self._terms.at(np.require(points, requirements=["C", "A"]), log, workers)
        terms += self.at_mean
        return terms, sums

    def divergence_from(self, other: "Density") -> float:
        """KL(self || other): the log ratio at this law's mean, plus what E log x adds to it."""
        shares, theirs = self.shares, other.shares.alpha
        use_logs = bool(shares.mean.min() < LEAST_NORMAL)
        mean = self.log_means if use_logs else shares.mean
        at_mean = self.at(mean[None], use_logs, 1)[0] - other.at(mean[None], use_logs, 1)[0]
        change = shares.alpha - theirs
        with np.errstate(over="ignore"):
            spread = change * shares.digamma_gap() - change * shares.complement / shares.alpha
        return max(float(at_mean[0] + spread.sum()), 0.0)


def density_of_networks(
    x: Network, cells: int, at: Callable[[Network], tuple[Floats, Floats]], least_exact: float
) -> Floats:
    """Block by block. `at` gives the log-densities, and the probabilities that they rest on.

    A network with one below `least_exact` is done again from its logs.
    """

    def of_block(block: Network) -> Floats:
        logs, values = at(block)
        if not x.log and not values.min(initial=1) >= least_exact:
            redone = np.flatnonzero(~(values.min(1) >= least_exact))
            logs[redone] = at(block[redone]._as_logs())[0]
        return logs

    return x._by_blocks(of_block, (), None, cells)


def checked_density(logs: Floats, single: bool) -> float | Floats:
    if (undefined := np.isnan(logs)).any():
        point = "x" if single else f"x[{undefined.argmax()}]"
        raise ValueError(
            f"the density has no limit at {point}, whose zeros pull it to both 0 and infinity; "
            "for draws, use log=True"
        )
    return float(logs[0]) if single else logs
