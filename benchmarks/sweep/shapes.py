"""The sweep's shapes, made from SWEEP_SEED, and its three sizes."""

import os
from functools import partial

import numpy as np
import pytest
from models import SHAPES, banded, model

SEED = int(os.environ.get("SWEEP_SEED", "0"))
RNG = np.random.default_rng(SEED)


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
# Of ten, for the shapes of plain Dirichlet laws.
EXPONENTS = [-6, between(-2, 0), between(1, 4), 8]
for name, (n, k, parents, evenness) in FRESH.items():
    SHAPES[f"fresh {name}"] = partial(banded, n, k, parents, evenness=evenness, seed=SEED)

# A larger scale shows whether growth came from leaving the cache.
SCALE = int(os.environ.get("SWEEP_SCALE", "1"))
SIZES = {"tiny": 0, "usual": SCALE, "ten times": 10 * SCALE}
each_size = pytest.mark.parametrize("size", SIZES)
each_side = pytest.mark.parametrize("ours", [True, False], ids=["hdfast", "peer"])


def rows_of(shape, size):
    return SIZES[size] * (2_000_000 // FRESH[shape][0]) or 10


def draws_of(shape, size):
    cells = sum(table.size for table in model(f"fresh {shape}", 10).tables.values())
    return SIZES[size] * max(500_000 // cells, 1) or 1


quickly = pytest.mark.benchmark(max_time=0.03, min_rounds=3)
each_shape = pytest.mark.parametrize("shape", FRESH)
# These differ in the size of the model, where the others' sizes are in rows or draws.
each_model = pytest.mark.parametrize(
    "shape", ["binary", "100 states", "5,000 variables", "clique of 20", "skewed"]
)


def model_of(shape, size, n_rows=500):
    n, k, parents, evenness = FRESH[shape]
    if shape == "clique of 20":
        n = {"tiny": 3, "usual": 14, "ten times": 17}[size]
    else:
        n = SIZES[size] * {"100 states": 3, "5,000 variables": n // 10}.get(shape, n) or 3
    return banded(n, k, parents, n_rows, evenness=evenness, seed=SEED)


def titled(race, *title):
    return lambda _, who, run, check: race(" | ".join(title), who, run, check)
