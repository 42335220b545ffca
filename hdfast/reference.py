"""The kernels in plain NumPy and SciPy: an oracle for tests, and a baseline for benchmarks.

These work on integer codes and lists of arrays, check nothing, and have the usual numerical
limits: `log_rising_sum` cancels at large shapes, and `sample_tables` underflows at tiny ones.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def count(
    columns: Sequence[NDArray[Any]],
    cards: Sequence[int],
    tables: Iterable[Sequence[int]],
    weights: Floats | None = None,
) -> list[NDArray[Any]]:
    """A contingency table for each list of column numbers.

    >>> count([np.array([0, 0, 1]), np.array([1, 1, 0])], [2, 2], [(0, 1)])
    [array([[0, 2],
           [1, 0]])]
    """
    counts = []
    for axes in tables:
        shape = [cards[axis] for axis in axes]
        cells = math.prod(shape)
        # Narrow arithmetic is two to three times faster than ravel_multi_index.
        index = columns[axes[0]].astype(np.min_scalar_type(cells) if cells < 2**32 else np.int64)
        for axis in axes[1:]:
            index *= cards[axis]
            np.add(index, columns[axis], out=index, casting="unsafe")
        counts.append(np.bincount(index, weights, cells).reshape(shape))
    return counts


def log_rising_sum(a: Floats, n: NDArray[Any]) -> float:
    """The sum of log Gamma(a + n) - log Gamma(a)."""
    from scipy.special import gammaln

    return float((gammaln(a + n) - gammaln(a)).sum())


def log_moment(alphas: Iterable[Floats], exponents: Iterable[NDArray[Any]]) -> float:
    """log E prod x**n for tables whose last axes are independent Dirichlet rows.

    With counts as the exponents, this is the log marginal likelihood.
    """
    return sum(
        log_rising_sum(a, n) - log_rising_sum(a.sum(-1), n.sum(-1))
        for a, n in zip(alphas, exponents, strict=True)
    )


def log_density(alphas: Iterable[Floats], tables: Iterable[Floats]) -> Floats:
    """The log-density of independent Dirichlet rows, at tables with a leading draw axis."""
    from scipy.special import gammaln

    total = np.zeros(())
    for a, x in zip(alphas, tables, strict=True):
        constant = gammaln(a.sum(-1)).sum() - gammaln(a).sum()
        total = total + np.log(x).reshape(len(x), -1) @ (a.ravel() - 1) + constant
    return total


def sample_tables(alphas: Sequence[Floats], size: int, rng: Any = None) -> list[Floats]:
    """`size` draws of tables whose last axes are independent Dirichlet rows."""
    generator = np.random.default_rng(rng)
    draws = []
    for alpha in alphas:
        gammas = generator.standard_gamma(alpha, (size, *alpha.shape))
        gammas /= (gammas @ np.ones(alpha.shape[-1]))[..., None]
        draws.append(gammas)
    return draws


def sample_log_tables(alphas: Sequence[Floats], size: int, rng: Any = None) -> list[Floats]:
    """As `sample_tables`, on the log scale, which is right for tiny shapes too."""
    from scipy.special import log_softmax

    generator = np.random.default_rng(rng)
    draws = []
    for alpha in alphas:
        shape = (size, *alpha.shape)
        logs = np.log(generator.standard_gamma(alpha + 1, shape))
        draws.append(log_softmax(logs - generator.standard_exponential(shape) / alpha, axis=-1))
    return draws
