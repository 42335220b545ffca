"""Each cell as a share of its Dirichlet row, and the closed forms that follow."""

from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import Floats
from hdfast._native.densities import stirling_rests

# Clear of the doubles that are short of digits.
LEAST_NORMAL = 1e-300


class Shares(NamedTuple):
    """Arrays with an entry for each cell."""

    alpha: Floats
    total: Floats  # Of its row, capped at the largest double.
    log_total: Floats
    mean: Floats
    complement: Floats  # 1 - mean, with its own digits.

    def log_mean(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.where(self.mean > 0.5, np.log1p(-self.complement), np.log(self.mean))
        if (tiny := self.mean < LEAST_NORMAL).any():
            logs[tiny] = np.log(self.alpha[tiny]) - self.log_total[tiny]
        return logs

    def log_spread(self) -> Floats:
        """log E x**2 - 2 log E x."""
        excess = self.complement * (self.total / (self.total + 1))
        with np.errstate(over="ignore", divide="ignore"):
            ratio = excess / self.alpha
            return np.where(ratio < 1e300, np.log1p(ratio), np.log(excess) - np.log(self.alpha))

    def digamma_gap(self) -> Floats:
        """The part of E log x - log E x that stays bounded at tiny shapes."""
        of_cell = stirling_rests(self.alpha, np.log(self.alpha))[1]
        return np.asarray(of_cell - stirling_rests(self.total, self.log_total)[1])

    def mean_log(self) -> Floats:
        with np.errstate(over="ignore"):
            return self.log_mean() + self.digamma_gap() - self.complement / self.alpha


def variance(log_mean: Floats, log_spread: Floats) -> Floats:
    """Of a product of independent shares, from the sums of their logs."""
    return np.asarray(np.exp(2 * log_mean + log_spread) * -np.expm1(-log_spread))
