"""Tests of a whole distribution. Each has a fixed seed, no retry, and fails below THRESHOLD."""

import numpy as np
from scipy import special, stats

THRESHOLD = 1e-6


def beta_cdf_from_log(log_x, a, b):
    """Below 1e-250, the first term of the series is exact to rounding."""
    first_term = np.exp(np.minimum(a * log_x - np.log(a) - special.betaln(a, b), 0))
    return np.where(log_x < -575, first_term, special.betainc(a, b, np.exp(log_x)))


def column_uniforms(logs, alpha, column):
    """Uniform if the rows of `logs` are logs of Dirichlet(alpha) draws."""
    a, b = alpha[column], np.delete(alpha, column).sum()
    log_x, log_rest = logs[:, column], special.logsumexp(np.delete(logs, column, 1), 1)
    low = log_x < log_rest
    uniforms = np.empty(len(logs))
    uniforms[low] = beta_cdf_from_log(log_x[low], a, b)
    uniforms[~low] = 1 - beta_cdf_from_log(log_rest[~low], b, a)
    return uniforms


def uniformity(uniforms):
    """The smallest p-value of Kolmogorov-Smirnov, 500 equal bins, and counts in both tails."""
    n = len(uniforms)
    bins = np.bincount(np.minimum((uniforms * 500).astype(int), 499), minlength=500)
    tails = [
        stats.binomtest(int((side < p).sum()), n, p).pvalue
        for p in (1e-2, 1e-3, 1e-4, 1e-5, 1e-7)
        for side in (uniforms, 1 - uniforms)
    ]
    return min(stats.kstest(uniforms, "uniform").pvalue, stats.chisquare(bins).pvalue, *tails)


def dirichlet_fit(logs, alpha):
    alpha = np.asarray(alpha, float)
    return min(uniformity(column_uniforms(logs, alpha, j)) for j in range(len(alpha)))


def independence(u, v):
    """The smaller p-value of the correlation and a 10 x 10 table of two uniform samples."""
    table = np.histogram2d(u, v, 10, [(0, 1), (0, 1)])[0]
    return min(stats.pearsonr(u, v).pvalue, stats.chi2_contingency(table).pvalue)


def mean_fit(sample, expected):
    return stats.ttest_1samp(sample, expected).pvalue


def counts_fit(counts, probabilities):
    """Of a table of counts. An impossible cell must be empty, and rare ones are pooled."""
    counts, expected = np.ravel(counts), np.ravel(probabilities) * np.sum(counts)
    if counts[expected == 0].any():
        return 0.0
    common = expected >= 10
    pooled = [np.append(x[common], x[~common].sum()) for x in (counts, expected)]
    if pooled[1][-1] < 10:
        pooled = [np.append(x[1:-1], x[0] + x[-1]) for x in pooled]
    return stats.chisquare(*pooled).pvalue if len(pooled[0]) > 1 else 1.0
