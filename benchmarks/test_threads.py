"""Here "hdfast" has two threads."""

import numpy as np
import pytest
from models import model

import hdfast as hd


def draws(shape, size):
    m = model(shape, 2_000)
    law, last = m.prior().update(m.columns), list(m.tables)[-1]
    return lambda workers: law.sample(size, rng=0, workers=workers).cpt(last)


def update(shape, rows):
    m = model(shape, rows)
    prior, data = m.prior(), hd.Dataset(m.columns, m.states)
    return lambda workers: prior.log_marginal_likelihood(data, workers=workers)


def log_gamma(cells):
    rng = np.random.default_rng(0)
    law, counts = hd.Dirichlet(rng.uniform(0.01, 5, cells)), rng.integers(1, 100, cells)
    return lambda workers: law.log_marginal_likelihood(counts, workers=workers)


def query(size):
    m = model("alarm", 2_000)
    law = m.prior().update(m.columns)
    return lambda workers: law.query(["HYPOVOLEMIA"], {"BP": 0}, size=size, rng=0, workers=workers)


def simulate(n):
    network = model("alarm", 2_000).network()
    return lambda workers: network.simulate(n, rng=0, workers=workers).counts(["BP"])


def log_prob(n):
    m = model("alarm", n)
    network, data = m.network(), hd.Dataset(m.columns, m.states)
    return lambda workers: network.log_prob(data, workers=workers)


JOBS = {
    "query, alarm x 100,000": lambda: query(100_000),
    "simulate, alarm, 10,000,000 rows": lambda: simulate(10_000_000),
    "log_prob, alarm, 10,000,000 rows": lambda: log_prob(10_000_000),
    "draws, alarm x 100,000": lambda: draws("alarm", 100_000),
    "draws, alarm x 10,000": lambda: draws("alarm", 10_000),
    "draws, alarm x 10": lambda: draws("alarm", 10),
    "score, alarm, 10,000,000 rows": lambda: update("alarm", 10_000_000),
    "score, alarm, 1,000,000 rows": lambda: update("alarm", 1_000_000),
    "score, 5,000 binary, 20,000 rows": lambda: update("5,000 binary", 20_000),
    "score, alarm, 2,000 rows": lambda: update("alarm", 2_000),
    "log-gamma, 10,000,000 cells": lambda: log_gamma(10_000_000),
    "log-gamma, 1,000,000 cells": lambda: log_gamma(1_000_000),
}


@pytest.mark.parametrize(("who", "workers"), [("hdfast", 2), ("one thread", 1)])
@pytest.mark.parametrize("job", JOBS)
def test_second_thread(race, job, who, workers):
    run = JOBS[job]()
    race(
        f"2 threads: {job}",
        who,
        lambda: run(workers),
        lambda result: np.testing.assert_array_equal(result, run(1)),
    )
