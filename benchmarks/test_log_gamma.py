import numpy as np
import pytest
from scipy.special import gammaln

import hdfast as hd


@pytest.mark.parametrize("who", ["hdfast", "reference"])
@pytest.mark.parametrize(
    ("cells", "largest_shape", "occupied", "multinomial"),
    [
        (1_000_000, 5, 1.0, False),
        (1_000_000, 1e3, 1.0, False),
        (1_000_000, 1e-6, 0.1, False),
        (1_000_000, 5, 1.0, True),
        (1_000, 5, 1.0, False),
        (3, 5, 1.0, False),
    ],
)
def test_log_marginal_likelihood(race, who, cells, largest_shape, occupied, multinomial):
    rng = np.random.default_rng(0)
    alpha = largest_shape * rng.uniform(0.01, 1, cells)
    counts = rng.integers(1, 100, cells) * (rng.random(cells) < occupied)
    law = hd.Dirichlet(alpha)

    def reference():
        coefficient = gammaln(counts.sum() + 1) - gammaln(counts + 1).sum() if multinomial else 0
        return hd.reference.log_moment([alpha], [counts]) + coefficient

    race(
        f"log-gamma: {cells:,} shapes < {largest_shape:g}"
        + f", {occupied:.0%} seen" * (occupied < 1)
        + ", multinomial" * multinomial,
        who,
        (lambda: law.log_marginal_likelihood(counts, multinomial=multinomial, workers=1))
        if who == "hdfast"
        else reference,
        lambda score: np.testing.assert_allclose(score, reference(), rtol=1e-9),
    )
