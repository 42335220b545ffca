"""The kernels in plain NumPy and SciPy: an oracle for tests, and a baseline for benchmarks.

These work on integer codes and lists of arrays, check nothing, and have the usual numerical
limits: `log_rising_sum` cancels at large shapes, and `sample_tables` underflows at tiny ones.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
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
        index = _cells([columns[axis] for axis in axes], shape)
        counts.append(np.bincount(index, weights, math.prod(shape)).reshape(shape))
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


def simulate(
    tables: Sequence[Floats], families: Sequence[Sequence[int]], n: int, rng: Any = None
) -> list[NDArray[Any]]:
    """A column for each table. `families` lists their axes, in topological order."""
    generator, columns = np.random.default_rng(rng), dict[int, Any]()
    for table, (*parents, variable) in zip(tables, families, strict=True):
        width = table.shape[-1]
        rows = _cells([columns[parent] for parent in parents], table.shape[:-1]) if parents else 0
        rows, uniforms = np.asarray(rows, np.intp), generator.random(n)
        column = columns[variable] = np.zeros(n, np.min_scalar_type(width))
        for bounds in table.reshape(-1, width).cumsum(1).T[:-1]:
            column += uniforms >= bounds[rows]
    return list(columns.values())


def log_prob(
    tables: Sequence[Floats], families: Sequence[Sequence[int]], columns: Sequence[NDArray[Any]]
) -> Floats:
    """Each row's log probability under tables with a leading draw axis."""
    total = np.zeros((len(tables[0]), len(columns[0])))
    for table, axes in zip(tables, families, strict=True):
        cells = _cells([columns[axis] for axis in axes], table.shape[1:])
        flat = table.reshape(len(table), -1)
        few = len(cells) < flat.shape[1]
        total += np.log(flat.take(cells, 1)) if few else np.log(flat).take(cells, 1)
    return total


def query(
    tables: Sequence[Floats],
    families: Sequence[Sequence[int]],
    variables: Sequence[int],
    given: Mapping[int, int],
) -> Floats:
    """P(variables | given) under tables with a leading draw axis, for up to 51 variables."""
    draw, operands = 51, list[Any]()
    for table, axes in zip(tables, families, strict=True):
        operands.append(table[:, *(given.get(axis, slice(None)) for axis in axes)])
        operands.append([draw, *(axis for axis in axes if axis not in given)])
    joint = np.einsum(*operands, [draw, *variables], optimize=("greedy", 2**40))
    return np.asarray(joint / joint.sum(tuple(range(1, joint.ndim)), keepdims=True))


def _cells(columns: Sequence[NDArray[Any]], shape: Sequence[int]) -> NDArray[Any]:
    """Narrow arithmetic is two to three times faster than ravel_multi_index."""
    cells = math.prod(shape)
    index = columns[0].astype(np.min_scalar_type(cells) if cells < 2**32 else np.int64)
    for column, card in zip(columns[1:], shape[1:], strict=True):
        index *= card
        np.add(index, column, out=index, casting="unsafe")
    return index
