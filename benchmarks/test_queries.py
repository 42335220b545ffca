import numpy as np
import pytest
from models import model, public

import hdfast as hd

QUESTIONS = {
    "alarm": (["HYPOVOLEMIA"], {"BP": 0, "HRBP": 2, "CVP": 2, "SAO2": 0}),
    "3 variables": (["v0"], {"v2": 1}),
    "5,000 binary": (["v2500"], {"v0": 1, "v4999": 0}),
    "100 states": (["v3"], {"v19": 7}),
}


def question(shape):
    """For the other networks: a root of some leaves, given those leaves."""
    m = model(shape, 2_000)
    if shape in QUESTIONS:
        return QUESTIONS[shape]
    leaves = [v for v in m.tables if not any(v in parents for parents in m.parents.values())]
    given = {
        v: int(m.columns[v][0]) for v in leaves[:: len(leaves) // (6 if shape == "pigs" else 2)]
    }
    return ancestors(m, given)[:1], given


def ancestors(m, variables):
    found = set(variables)
    for v in reversed(m.tables):
        found.update(m.parents[v] if v in found else ())
    return [v for v in m.tables if v in found]


def contraction(m, asked, given, size):
    """What a good NumPy user writes: barren tables left out, and the path found beforehand."""
    opt_einsum = pytest.importorskip("opt_einsum")
    names = ancestors(m, [*asked, *given])
    symbol = {v: opt_einsum.get_symbol(i + 1) for i, v in enumerate(names)}
    families = [(*m.parents[v], v) for v in names]
    cuts = [(slice(None), *(given.get(u, slice(None)) for u in family)) for family in families]
    scopes = [[u for u in family if u not in given] for family in families]
    inputs = ",".join("a" + "".join(map(symbol.get, scope)) for scope in scopes)
    shapes = [(size, *map(m.states.get, scope)) for scope in scopes]
    formula = f"{inputs}->a{''.join(map(symbol.get, asked))}"
    contract = opt_einsum.contract_expression(formula, *shapes, optimize="greedy")

    def run(tables):
        joint = contract(*(table[cut] for table, cut in zip(tables, cuts, strict=True)))
        return joint / joint.sum(1, keepdims=True)

    return names, run


CASES = [
    ("alarm", 10_000),
    ("alarm", 1),
    ("pigs", 10_000),
    ("munin1", 100),
    ("3 variables", 1_000_000),
    ("3 variables", 1),
    ("5,000 binary", 100),
    ("100 states", 100),
]


@pytest.mark.parametrize("who", ["hdfast", "NumPy + opt_einsum"])
@pytest.mark.parametrize(("shape", "size"), CASES)
def test_query_on_fresh_draws(race, who, shape, size):
    m, (asked, given), rng = model(shape, 2_000), question(shape), np.random.default_rng(0)
    law = m.prior().update(m.columns)
    expected = law.query(
        asked, given, size=max(size, 1_000) if size == 1 else size, rng=1
    ).summary()
    if who != "hdfast":
        names, contract = contraction(m, asked, given, size)
        alphas = [law.table(v) for v in names]

    def check(result):
        # NumPy gives 0/0 in rows of tiny shapes.
        if who == "hdfast" or np.isfinite(result).all():
            assert np.all(
                abs(np.mean(result, 0) - expected.mean) < 9 * expected.sd / size**0.5 + 0.01
            )

    race(
        f"query, fresh draws: {shape} x {size:,}",
        who,
        (lambda: law.query(asked, given, size=size, rng=rng, workers=1))
        if who == "hdfast"
        else (lambda: contract(hd.reference.sample_tables(alphas, size, rng))),
        check,
    )


@pytest.mark.parametrize("who", ["hdfast", "NumPy + opt_einsum"])
@pytest.mark.parametrize(("shape", "size"), CASES)
def test_query_on_stored_draws(race, who, shape, size):
    m, (asked, given) = model(shape, 2_000), question(shape)
    draws = m.prior(ess=100).update(m.columns).sample(size, rng=0)
    if who != "hdfast":
        names, contract = contraction(m, asked, given, size)
        tables = [draws.cpt(v).copy() for v in names]
    expected = np.asarray(draws.query(asked, given))
    race(
        f"query, stored draws: {shape} x {size:,}",
        who,
        (lambda: draws.query(asked, given, workers=1))
        if who == "hdfast"
        else lambda: contract(tables),
        lambda result: np.testing.assert_allclose(result, expected, 1e-9, 1e-12),
    )


@pytest.mark.parametrize("who", ["hdfast", "pyAgrum"])
@pytest.mark.parametrize("shape", ["alarm", "pigs", "munin1"])
def test_query_on_one_network(race, who, shape):
    network, (asked, given) = model(shape, 2_000).network(), question(shape)
    if who == "pyAgrum":
        gum = pytest.importorskip("pyagrum")
        theirs = gum.loadBN(str(public(f"networks/{shape}.bif")))

    def agrum():
        engine = gum.VariableElimination(theirs)
        engine.setNumberOfThreads(1)
        engine.setEvidence(given)
        engine.addTarget(asked[0])
        return engine.posterior(asked[0]).toarray()

    expected = np.asarray(network.query(asked, given))
    race(
        f"query, one network: {shape}",
        who,
        agrum if who == "pyAgrum" else lambda: network.query(asked, given, workers=1),
        lambda result: np.testing.assert_allclose(result, expected, 0, 1e-5),
    )


@pytest.mark.parametrize("who", ["hdfast", "pyAgrum"])
def test_read_bif(race, who):
    path = str(public("networks/munin1.bif"))
    if who == "hdfast":
        run = lambda: len(hd.read_bif(path).variables)  # noqa: E731
    else:
        run = lambda: pytest.importorskip("pyagrum").loadBN(path).size()  # noqa: E731
    race("read_bif: munin1", who, run, lambda size: np.testing.assert_equal(size, 186))
