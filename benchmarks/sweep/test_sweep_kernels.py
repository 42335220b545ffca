"""The headline kernels, on fresh shapes."""

import pytest
import test_counting as counting
import test_draws as draws
import test_graphs as graphs
import test_log_gamma as log_gamma
import test_queries as queries
import test_rows as rows
import test_theory as theory
from shapes import (
    EXPONENTS,
    FRESH,
    SEED,
    SIZES,
    draws_of,
    each_shape,
    each_side,
    each_size,
    quickly,
    rows_of,
    titled,
)

pytestmark = quickly
for name, (n, *_) in FRESH.items():
    queries.QUESTIONS[f"fresh {name}"] = ["v0"], {f"v{min(n - 1, 12)}": 0}

# The race, its peer, how its size is measured, and any further arguments.
FEATURES = {
    "update": (counting.test_update, "reference", rows_of, False),
    "update, weights": (counting.test_update, "reference", rows_of, True),
    "score": (counting.test_score, "reference", rows_of),
    "simulate": (rows.test_simulate, "reference", rows_of),
    "log_prob": (rows.test_log_prob, "reference", rows_of, 1),
    "sample": (draws.test_posterior, "reference", draws_of),
    "law.query": (queries.test_query_on_fresh_draws, "NumPy + opt_einsum", draws_of),
    "Network.query": (queries.test_query_on_stored_draws, "NumPy + opt_einsum", draws_of),
    "logpdf": (theory.test_network_density, "reference", draws_of),
}


@each_side
@pytest.mark.parametrize("feature", FEATURES)
@each_size
@each_shape
def test_feature(race, shape, size, feature, ours):
    run, peer, amount, *more = FEATURES[feature]
    who = "hdfast" if ours else peer
    run(titled(race, feature, shape, size), who, f"fresh {shape}", amount(shape, size), *more)


@each_side
@each_size
@pytest.mark.parametrize("exponent", EXPONENTS)
def test_plain_dirichlet(race, size, exponent, ours):
    low, k = 10.0**exponent, 2 + SEED % 11
    runner = titled(race, "Dirichlet.sample", f"shapes from {low:g}", size)
    draws.test_dirichlet(
        runner, "hdfast" if ours else "NumPy", low, 10 * low, k, 50_000 * SIZES[size] or 1
    )


@each_side
@each_size
@pytest.mark.parametrize("largest", [1e-6, 30, 1e5])
def test_log_gamma_sums(race, size, largest, ours):
    runner, cells = (
        titled(race, "log-gamma", f"shapes to {largest:g}", size),
        200_000 * SIZES[size] or 3,
    )
    log_gamma.test_log_marginal_likelihood(
        runner, "hdfast" if ours else "reference", cells, largest, 0.7, False
    )


@each_side
@each_size
@pytest.mark.parametrize("k", [1, 5])
def test_cliques(race, size, k, ours):
    runner = titled(race, "cliques", f"{k}-tree", size)
    graphs.test_cliques(runner, "hdfast" if ours else "networkx", 50 * SIZES[size] or k + 2, k)
