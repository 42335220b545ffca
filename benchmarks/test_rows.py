import numpy as np
import pytest
from models import model

import hdfast as hd

SIZES = [
    ("alarm", 1_000_000),
    ("alarm", 10),
    ("pigs", 100_000),
    ("munin1", 100_000),
    ("3 variables", 10),
    ("3 variables", 10_000_000),
    ("5,000 binary", 10_000),
    ("100 states", 100_000),
    ("clique of 20", 1_000_000),
    ("clique of 20", 100),
]


@pytest.mark.parametrize("who", ["hdfast", "reference"])
@pytest.mark.parametrize(("shape", "n"), SIZES)
def test_simulate(race, who, shape, n):
    m, rng = model(shape, 2_000), np.random.default_rng(0)
    network, tables, root = m.network(), list(m.tables.values()), next(iter(m.tables))

    def check(rows):
        counts = (
            rows.counts([root]) if who == "hdfast" else np.bincount(rows[0], None, m.states[root])
        )
        assert np.all(abs(counts - n * tables[0]) < 4 * n**0.5)

    race(
        f"simulate: {shape}, {n:,} rows",
        who,
        (lambda: network.simulate(n, rng=rng, workers=1))
        if who == "hdfast"
        else (lambda: hd.reference.simulate(tables, m.families, n, rng)),
        check,
    )


@pytest.mark.parametrize("who", ["hdfast", "reference", "PyBNesian"])
@pytest.mark.parametrize(
    ("shape", "n", "size"),
    [*((shape, n, 1) for shape, n in SIZES), ("alarm", 2_000, 1_000), ("alarm", 1, 10_000)],
)
def test_log_prob(race, who, shape, n, size):
    m = model(shape, n)
    draws, data = (
        m.prior(ess=100).update(m.columns).sample(size, rng=0),
        hd.Dataset(m.columns, m.states),
    )
    tables, columns = [draws.cpt(v).copy() for v in m.tables], list(m.columns.values())
    if who == "PyBNesian":
        if (shape, n) != SIZES[0]:
            pytest.skip("timed on alarm only")

        batch = m.frame().apply(
            lambda c: c.cat.set_categories(c.cat.categories.astype(object), rename=True)
        )
        arcs = [(u, v) for v, parents in m.parents.items() for u in parents]
        theirs = pytest.importorskip("pybnesian").DiscreteBN(list(m.tables), arcs)
        theirs.fit(batch)
        tables = [(c / np.maximum(c.sum(-1, keepdims=True), 1))[None] for c in m.counts]
    run = {
        "hdfast": lambda: draws.log_prob(data, workers=1),
        "reference": lambda: hd.reference.log_prob(tables, m.families, columns),
        "PyBNesian": lambda: theirs.logl(batch)[None],
    }[who]
    expected = hd.reference.log_prob(tables, m.families, columns)
    work = f"log_prob: {shape}, {n:,} rows x {size:,}"
    race(work, who, run, lambda logs: np.testing.assert_allclose(logs, expected, 1e-9))


@pytest.mark.parametrize("who", ["hdfast", "NumPy"])
def test_class_probabilities(race, who):
    m, target = model("alarm", 1_000_000), "INTUBATION"
    law, data = m.prior().update(m.columns), hd.Dataset(m.columns, m.states)
    logs = {v: np.log(law.mean().cpt(v)) for v in m.tables if target in (v, *m.parents[v])}

    def numpy():
        total = 0
        for v, table in logs.items():
            family = [*m.parents[v], v]
            moved = np.moveaxis(table, family.index(target), -1)
            total = total + moved[tuple(m.columns[u] for u in family if u != target)]
        weights = np.exp(total)
        return weights / (weights @ np.ones(m.states[target]))[:, None]

    run = numpy if who == "NumPy" else lambda: law.class_probabilities(target, data, workers=1)
    expected = numpy()
    work = "class probabilities: alarm, 1,000,000 rows"
    race(work, who, run, lambda shares: np.testing.assert_allclose(shares, expected, 1e-9))
