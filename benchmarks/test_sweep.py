"""The main features, and updating through every interface, on fresh shapes and at three sizes.

SWEEP_SEED chooses the shapes. The summary lists the worst ratios first.
"""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.parquet
import pytest
import test_counting as counting
import test_draws as draws
import test_graphs as graphs
import test_log_gamma as log_gamma
import test_queries as queries
import test_rows as rows
import test_theory as theory
from models import SHAPES, banded, model

import hdfast as hd

SEED = int(os.environ.get("SWEEP_SEED", "0"))
RNG = np.random.default_rng(SEED)
pytestmark = pytest.mark.benchmark(max_time=0.03, min_rounds=3)


def between(low, high):
    return int(RNG.integers(low, high + 1))


# Variables, states, parents and evenness.
FRESH = {
    "binary": (between(20, 50), 2, between(2, 4), 1.0),
    "100 states": (between(4, 10), between(90, 110), 1, 1.0),
    "3 variables": (3, between(2, 4), 1, 1.0),
    "5,000 variables": (between(4_500, 5_500), between(2, 3), 1, 1.0),
    "clique of 20": (20, 2, 19, 1.0),
    "skewed": (between(10, 40), between(3, 9), 2, 0.02),
    "constant": (between(10, 40), between(2, 5), 1, 1e-9),
}
for name, (n, k, parents, evenness) in FRESH.items():
    SHAPES[f"fresh {name}"] = partial(banded, n, k, parents, evenness=evenness, seed=SEED)
    queries.QUESTIONS[f"fresh {name}"] = ["v0"], {f"v{min(n - 1, 12)}": 0}

SIZES = {"tiny": 0, "usual": 1, "ten times": 10}
each_size = pytest.mark.parametrize("size", SIZES)
each_side = pytest.mark.parametrize("ours", [True, False], ids=["hdfast", "peer"])


def rows_of(shape, size):
    return SIZES[size] * (2_000_000 // FRESH[shape][0]) or 10


def draws_of(shape, size):
    cells = sum(table.size for table in model(f"fresh {shape}", 10).tables.values())
    return SIZES[size] * max(500_000 // cells, 1) or 1


def titled(race, *title):
    return lambda _, who, run, check: race(" | ".join(title), who, run, check)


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
@pytest.mark.parametrize("shape", FRESH)
def test_feature(race, shape, size, feature, ours):
    run, peer, amount, *more = FEATURES[feature]
    who = "hdfast" if ours else peer
    run(titled(race, feature, shape, size), who, f"fresh {shape}", amount(shape, size), *more)


TABLE_SHAPES = pytest.mark.parametrize(
    "shape", ["binary", "100 states", "3 variables", "5,000 variables"]
)


@each_side
@pytest.mark.parametrize("form", counting.FORMS)
@each_size
@TABLE_SHAPES
def test_table(race, shape, size, form, ours):
    who, n = "hdfast" if ours else "reference", rows_of(shape, size) // 4 + 8
    counting.test_update_from(titled(race, form, shape, size), who, form, f"fresh {shape}", n)


def encoded(table, labels):
    return [
        np.asarray(pa.compute.index_in(table[v].cast(pa.string()), pa.array(states)))
        for v, states in labels.items()
    ]


@each_side
@pytest.mark.parametrize("form", ["CSV", "Parquet", "Dask"])
@each_size
@TABLE_SHAPES
def test_file_or_cluster(race, tmp_path, shape, size, form, ours):
    """Both sides use all cores."""
    m = model(f"fresh {shape}", rows_of(shape, size) // 4 + 8)
    prior, source = hd.DagDirichlet(m.parents, m.labels), tmp_path / f"rows.{form.lower()}"
    if form == "Dask":
        dask = pytest.importorskip("dask")
        source = pytest.importorskip("dask.dataframe").from_pandas(m.frame(), 4)

        def peer():
            count = dask.delayed(lambda part: m.count([part[v].array.codes for v in part]))
            parts = dask.compute(*map(count, source.to_delayed()))
            return [sum(tables) + 1 / tables[0].size for tables in zip(*parts, strict=True)]
    else:
        table = pa.table(m.frame())
        is_csv = form == "CSV"
        (pyarrow.csv.write_csv if is_csv else pyarrow.parquet.write_table)(table, source)
        read = pyarrow.csv.read_csv if is_csv else pyarrow.parquet.read_table

        def peer():
            return counting.reference_update(m, encoded(read(source), m.labels))

    run = partial(prior.update, source) if ours else peer
    titled(race, form, shape, size)(
        "", "hdfast" if ours else "pyarrow or Dask, and reference", run, counting.check_posterior(m)
    )


SCRIPT = """
import sys, numpy as np, pyarrow.csv
from scipy.special import betaincinv, gammaln
table = pyarrow.csv.read_csv(sys.argv[1])
columns = [column.combine_chunks().dictionary_encode() for column in table.columns]
codes, cards = [c.indices.to_numpy() for c in columns], [len(c.dictionary) for c in columns]
score = 0
for i in range(1, len(codes)):
    n = np.bincount(codes[i - 1] * cards[i] + codes[i], minlength=cards[i - 1] * cards[i])
    a, rows = 1 / n.size, n.reshape(cards[i - 1], -1).sum(1) if i > 1 else n.sum(keepdims=True)
    b = 1 / rows.size
    score += (gammaln(n + a) - gammaln(a)).sum() - (gammaln(rows + b) - gammaln(b)).sum()
    print(*(betaincinv(n + a, n.sum() + 1 - n - a, p).tolist() for p in (0.025, 0.975)))
print(f"{score:.6f}")
"""


@each_side
@each_size
@pytest.mark.parametrize("shape", ["binary", "100 states", "3 variables"])
def test_shell(race, tmp_path, shape, size, ours):
    """From start-up to intervals, on a chain."""
    m, path = model(f"fresh {shape}", rows_of(shape, size)), tmp_path / "rows.csv"
    pyarrow.csv.write_csv(pa.table(m.frame()), path)
    formula = " + ".join(f"v{i}:v{i + 1}" for i in range(len(m.tables) - 1))
    data = hd.read(path, screen=False)
    score = hd.HyperDirichlet(formula, data.states).log_marginal_likelihood(data)
    fit = ["-m", "hdfast", "fit", path, "--graph", formula, "--no-screening"]
    command = [sys.executable, *(fit if ours else ["-c", SCRIPT, path])]
    titled(race, "shell", shape, size)(
        "",
        "hdfast" if ours else "a pyarrow and SciPy script",
        partial(subprocess.check_output, command, text=True),
        lambda text: text.index(f"{score:.6f}"[:-4]),
    )


@each_side
@each_size
@pytest.mark.parametrize("exponent", [-6, between(-2, 0), between(1, 4), 8])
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
