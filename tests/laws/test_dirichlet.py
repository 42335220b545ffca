import math
from fractions import Fraction

import numpy as np
import pytest
from exact import assert_close, dirichlet_log_moment, mp
from hypothesis import given
from hypothesis import strategies as st

import hdfast as hd

shapes = st.floats(-9, 15).map(lambda power: 10.0**power)
counts = st.one_of(st.integers(0, 5), st.integers(0, 10**12), st.floats(0, 1e6))


@given(st.lists(st.tuples(shapes, counts), min_size=1, max_size=20), st.booleans())
def test_marginal_likelihood_matches_mpmath(cells, multinomial):
    alpha, n = zip(*cells, strict=True)
    exact = dirichlet_log_moment(alpha, n)
    if multinomial:
        exact += mp.loggamma(mp.fsum(n) + 1) - mp.fsum(mp.loggamma(mp.mpf(x) + 1) for x in n)
    assert_close(hd.Dirichlet(alpha).log_marginal_likelihood(n, multinomial=multinomial), exact)


@given(st.lists(st.tuples(shapes, st.floats(-0.999999999, 3)), min_size=1, max_size=20))
def test_moments_with_real_exponents_match_mpmath(cells):
    alpha, exponents = [a for a, _ in cells], [a * share for a, share in cells]
    assert_close(hd.Dirichlet(alpha).log_moment(exponents), dirichlet_log_moment(alpha, exponents))


@pytest.mark.parametrize(
    ("alpha", "exponents"),
    [
        ([1e-9, 1e-9], [1e9, 0]),
        ([1e15, 1e9], [1e9, 0]),
        ([1e15, 1], [1e6, 0]),
        ([1e15, 1e15], [1e7, -1e7]),
        ([0.1, 0.2], [-0.0999999999, -0.1999999999]),
        ([1e308] * 3, [1, 0, 2]),
        ([1.7e308, 1, 1e-300], [5, 2, 1]),
        ([1e290, 3e290], [1e50, 2]),
        ([5e-324, 1e-310], [1, 3]),
    ],
)
def test_sums_whose_terms_cancel_or_overflow(simd, alpha, exponents):
    assert_close(hd.Dirichlet(alpha).log_moment(exponents), dirichlet_log_moment(alpha, exponents))


def test_a_million_equal_cells_lose_no_digits(simd):
    law, n = hd.Dirichlet(np.full(10**6, 0.1)), np.full(10**6, 0.3)
    exact = 10**6 * (mp.loggamma(mp.mpf(0.1) + 0.3) - mp.loggamma(0.1))
    exact -= mp.loggamma(10**6 * (mp.mpf(0.1) + 0.3)) - mp.loggamma(10**6 * mp.mpf(0.1))
    scores = {law.log_marginal_likelihood(n, workers=workers) for workers in (1, 2, 3)}
    assert len(scores) == 1
    assert_close(scores.pop(), exact, 1e-14)


@pytest.mark.parametrize("exponents", [[-1, 0], [-1.5, 9], [0, -2], [-3, -3]])
def test_a_moment_that_does_not_exist_is_infinite(exponents):
    assert hd.Dirichlet([1, 2]).log_moment(exponents) == math.inf


def test_update_and_mean():
    prior = hd.Dirichlet([Fraction(1, 3)] * 3)
    posterior = prior.update([1, 1, 0]).update(np.array([2, 0, 0], np.uint8))
    assert np.array_equal(posterior.alpha, prior.update([3, 1, 0]).alpha)
    np.testing.assert_allclose(posterior.mean(), [2 / 3, 4 / 15, 1 / 15], rtol=1e-15)
    assert_close(prior.log_marginal_likelihood([3, 1, 0]), -4.2402984748451805)
    assert prior.log_marginal_likelihood([0, 0, 0], multinomial=True) == 0


def test_a_law_cannot_be_changed():
    alpha = np.array([1.0, 2.0])
    law = hd.Dirichlet(alpha)
    alpha[0] = -1
    with pytest.raises(ValueError, match="read-only"):
        law.alpha[0] = 5
    assert repr(law) == "Dirichlet([1., 2.])"


@pytest.mark.parametrize("bad", [math.nan, math.inf, 0.0, -1.0])
def test_a_bad_shape_is_named(bad):
    with pytest.raises(ValueError, match=rf"alpha\[1\] is {bad}, and must be positive"):
        hd.Dirichlet([1, bad, 2])


@pytest.mark.parametrize("alpha", [[], 3, [[1, 2]], ["1", "2"], [1j, 2], [[1], [1, 2]], None])
def test_alpha_is_a_vector_of_numbers(alpha):
    with pytest.raises((ValueError, TypeError), match="alpha"):
        hd.Dirichlet(alpha)


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, -1.0, 1e200])
@pytest.mark.parametrize("k", [3, 300_000])
def test_a_bad_count_is_named(simd, bad, k):
    law, n = hd.Dirichlet(np.full(k, 2.0)), np.ones(k)
    n[-2] = bad
    for call in (law.update, law.log_marginal_likelihood, *[law.log_moment] * (bad != -1)):
        with pytest.raises(ValueError, match=rf"\[{k - 2}\] is"):
            call(n)
    with pytest.raises(ValueError, match=r"counts has shape \(2,\)"):
        law.update([1, 2])
