"""Tests a billion Gamma variates in each regime, on each instruction set, against the exact law.

Variates are drawn in pairs, as Dirichlet(a, b), whose log odds are counted in fine bins. The bins
reach past where a single draw is expected, so the far tails are tested too. It takes a few minutes.
"""

import sys

import numpy as np
from scipy import optimize, special, stats

import hdfast as hd
from hdfast._native import kernels

REGIMES = {
    "tiny": (1e-6, 3e-6),
    "below 1": (0.05, 0.7),
    "near 1": (0.999, 1.001),
    "exactly 1": (1.0, 1.0),
    "moderate": (2.5, 30.0),
    "large": (1e6, 1e9),
}
BINS, THRESHOLD = 20_000, 1e-6
TAILS = 10.0 ** -np.arange(3, 9)


def lower_tail(log_odds, a, b):
    """Where a probability underflows, the first term of the series is exact to rounding."""
    first_term = np.exp(np.minimum(a * log_odds - np.log(a) - special.betaln(a, b), 0))
    return np.where(log_odds < -500, first_term, special.betainc(a, b, special.expit(log_odds)))


def far_point(a, b):
    """The log odds with 1e-11 below it."""
    middle = special.digamma(a) - special.digamma(b)
    spread = np.sqrt(special.polygamma(1, [a, b]).sum())
    return optimize.brentq(
        lambda x: lower_tail(x, a, b) - 1e-11,
        middle - 60 * spread,
        min(middle, 0) if a < 1 else middle,
    )


def bin_probabilities(edges, a, b):
    """With a bin beyond each end. Each side is computed from its own tail."""
    below, above = lower_tail(edges, a, b), lower_tail(-edges, b, a)
    from_left = np.diff(np.where(edges < 0, below, 1 - above), prepend=0, append=1)
    from_right = -np.diff(np.where(edges < 0, 1 - below, above), prepend=1, append=0)
    return np.where(from_left.cumsum() < 0.5, from_left, from_right)


def p_values(counts, probabilities):
    """Of a chi-squared test, and the least, Bonferroni corrected, of the counts in twelve tails."""
    n = counts.sum()
    common = probabilities * n >= 20
    pooled = [np.append(x[common], x[~common].sum()) for x in (counts, probabilities * n)]
    tails = []
    for side in 1, -1:
        seen, mass = counts[::side].cumsum(), probabilities[::side].cumsum()
        tails += [stats.binomtest(seen[i], n, mass[i]).pvalue for i in mass.searchsorted(TAILS)]
    return stats.chisquare(*pooled).pvalue, min(min(tails) * len(tails), 1)


def run(a, b, variates, seed, error=0.0):
    edges = np.linspace(far_point(a, b), -far_point(b, a), BINS + 1)
    counts = np.zeros(BINS + 2, np.int64)
    law = hd.Dirichlet([a * (1 + error), b])
    for logs in law.blocks(variates // 2, block_size=1 << 18, rng=seed, log=True):
        places = (logs[:, 0] - logs[:, 1] - edges[0]) / (edges[1] - edges[0]) + 1
        counts += np.bincount(places.clip(0, BINS + 1).astype(np.intp), minlength=BINS + 2)
    return p_values(counts, bin_probabilities(edges, a, b))


if __name__ == "__main__":
    variates, found = int(float(sys.argv[1])) if sys.argv[1:] else 10**9, []
    for number, name in enumerate(kernels.supported_instruction_sets()):
        kernels.use_instruction_set(name)
        for seed, (regime, shapes) in enumerate(REGIMES.items(), 100 * number):
            whole, tails = run(*shapes, variates, seed)
            print(
                f"{name:9}{regime:11}{shapes!s:24} whole p = {whole:.3f}  tails p = {tails:.3f}",
                flush=True,
            )
            found += whole, tails
    kernels.use_instruction_set(kernels.supported_instruction_sets()[0])
    controls = run(*REGIMES["moderate"], variates, 0, error=0.01)
    print("with one shape 1% too large: whole p = {:.1g}  tails p = {:.1g}".format(*controls))
    sys.exit(not (all(p > THRESHOLD for p in found) and all(p < THRESHOLD for p in controls)))
