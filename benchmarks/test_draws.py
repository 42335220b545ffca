import numpy as np
import pytest
from models import model

import hdfast as hd


def check_means(draws, alpha):
    """Every mean is within Bernstein's bound at 1e-9."""
    total, n = alpha.sum(-1, keepdims=True), len(draws)
    mean = alpha / total
    assert np.all(abs(draws.mean(0) - mean) < 7 * np.sqrt(mean / (total + 1) / n) + 15 / n)


@pytest.mark.parametrize("who", ["hdfast", "reference", "NumPy reduceat"])
@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ("alarm", 10_000),
        ("alarm", 1),
        ("3 variables", 1_000_000),
        ("3 variables", 1),
        ("5,000 binary", 100),
        ("100 states", 40),
        ("7 states, skewed", 1_000),
        ("clique of 20", 4),
    ],
)
def test_posterior(race, who, shape, size):
    m = model(shape, 2_000)
    posterior, rng = m.prior().update(m.columns), np.random.default_rng(0)
    alphas = [posterior.table(v) for v in m.tables]
    flat = np.concatenate([alpha.ravel() for alpha in alphas])
    widths = np.concatenate([np.full(a.size // a.shape[-1], a.shape[-1]) for a in alphas])
    starts = widths.cumsum() - widths

    def reduceat():
        gammas = rng.standard_gamma(flat, None if size == 1 else (size, len(flat)))
        gammas /= np.add.reduceat(gammas, starts, -1).repeat(widths, -1)
        return gammas

    run, first_table = {
        "hdfast": (
            lambda: posterior.sample(None if size == 1 else size, rng=rng, workers=1),
            lambda draws: draws.cpt(m.prior().variables[0]),
        ),
        "reference": (lambda: hd.reference.sample_tables(alphas, size, rng), lambda d: d[0]),
        "NumPy reduceat": (reduceat, lambda draws: draws[..., : alphas[0].size]),
    }[who]
    # NumPy gives 0/0 in rows of tiny shapes, so the check is on a root's table.
    race(
        f"draws: {shape} x {size:,}",
        who,
        run,
        lambda draws: check_means(first_table(draws).reshape(size, -1), alphas[0]),
    )


@pytest.mark.parametrize("who", ["hdfast", "NumPy", "mkl_random"])
@pytest.mark.parametrize(
    ("low", "high", "k", "size"),
    [
        (1, 200, 3, 1_000_000),
        (1, 200, 10, 300_000),
        (1, 200, 100, 30_000),
        (1, 200, 3, 1),
        (1, 1, 10, 300_000),
        (0.5, 0.5, 10, 300_000),
        (1e-6, 1e-3, 10, 300_000),
        (1e6, 1e9, 10, 300_000),
    ],
)
def test_dirichlet(race, who, low, high, k, size):
    alpha = np.linspace(low, high, k)
    law, rng = hd.Dirichlet(alpha), np.random.default_rng(0)
    if who == "mkl_random":
        if high < 0.01:
            pytest.skip("mkl_random gives NaN at these shapes")
        # Its fastest generator of good quality.
        rng = pytest.importorskip("mkl_random").MKLRandomState(0, brng="SFMT19937")
    ours = who == "hdfast"
    race(
        f"Dirichlet: {k} shapes, {low:g} to {high:g}, x {size:,}",
        who,
        lambda: law.sample(size, rng=rng, workers=1) if ours else rng.dirichlet(alpha, size),
        lambda draws: check_means(draws, alpha),
    )
