import numpy as np
import pytest
from models import model

import hdfast as hd


def check_posterior(m, weights=None):
    expected = m.counts if weights is None else m.count(weights=weights)

    def check(result):
        for v, counts, table in zip(m.tables, expected, result_tables(result), strict=True):
            np.testing.assert_allclose(table, counts + 1 / counts.size, rtol=1e-9, err_msg=v)

    def result_tables(result):
        return result if isinstance(result, list) else map(result.table, m.tables)

    return check


def reference_update(m, columns=None, weights=None):
    return [counts + 1 / counts.size for counts in m.count(columns, weights)]


@pytest.mark.parametrize("who", ["hdfast", "reference"])
@pytest.mark.parametrize(
    ("shape", "rows", "weighted"),
    [
        ("alarm", 1_000_000, False),
        ("alarm", 1_000_000, True),
        ("alarm", 2_000, False),
        ("3 variables", 10, False),
        ("3 variables", 10_000_000, False),
        ("5,000 binary", 20_000, False),
        ("100 states", 1_000_000, False),
        ("7 states, skewed", 1_000_000, False),
        ("clique of 20", 1_000_000, False),
        ("clique of 20", 1_000, False),
    ],
)
def test_update(race, who, shape, rows, weighted):
    m = model(shape, rows)
    weights = np.random.default_rng(0).random(rows) if weighted else None
    prior, data = m.prior(), hd.Dataset(m.columns, m.states, weights=weights)
    race(
        f"update: {shape}, {rows:,} {'weighted ' * weighted}rows",
        who,
        (lambda: prior.update(data, workers=1))
        if who == "hdfast"
        else (lambda: reference_update(m, weights=weights)),
        check_posterior(m, weights),
    )


FORMS = [
    "column-major uint8 array",
    "row-major uint8 array",
    "row-major int64 array",
    "dict of int64",
    "pandas categories",
    "pandas strings",
    "polars enums",
    "polars strings",
    "Arrow dictionaries",
]


def as_codes(codes, found, labels):
    return np.array([labels.index(label) for label in found.tolist()], "u1").take(codes)


def table_and_columns(m, form):
    """The rows in one of the forms that users hold, and how a NumPy user gets codes from it."""
    import pandas as pd
    import polars as pl
    import pyarrow as pa

    if form.endswith("array"):
        order, dtype = ("C" if "row-major" in form else "F"), form.split()[-2]
        array = np.array(list(m.columns.values()), dtype).T.copy(order)
        return array, lambda: list(np.ascontiguousarray(array.astype("u1", copy=False).T))
    if form == "dict of int64":
        columns = {v: codes.astype(np.int64) for v, codes in m.columns.items()}
        return columns, lambda: [codes.astype("u1") for codes in columns.values()]
    frame = m.frame()
    if form == "pandas categories":
        return frame, lambda: [frame[v].array.codes for v in frame]
    if form == "pandas strings":
        text = frame.astype(str)
        return text, lambda: [as_codes(*pd.factorize(text[v]), m.labels[v]) for v in text]
    if form == "Arrow dictionaries":
        table = pa.table(frame)
        return table, lambda: [c.chunk(0).indices.to_numpy() for c in table.columns]
    enums = pl.from_pandas(frame).cast({v: pl.Enum(list(frame[v].cat.categories)) for v in frame})
    if form == "polars enums":
        return enums, lambda: [column.to_physical().to_numpy() for column in enums]
    text = enums.cast(pl.String)
    return text, lambda: [text[v].cast(enums[v].dtype).to_physical().to_numpy() for v in frame]


@pytest.mark.parametrize("who", ["hdfast", "reference"])
@pytest.mark.parametrize(("shape", "rows"), [("alarm", 1_000_000), ("3 variables", 10)])
@pytest.mark.parametrize("form", FORMS)
def test_update_from(race, who, form, shape, rows):
    m = model(shape, rows)
    table, columns = table_and_columns(m, form)
    prior = hd.DagDirichlet(m.parents, m.states if "int" in form else m.labels)
    race(
        f"update: {form}, {rows:,} rows",
        who,
        (lambda: prior.update(table, workers=1))
        if who == "hdfast"
        else (lambda: reference_update(m, columns())),
        check_posterior(m),
    )


def pybnesian_scorer(m, frame):
    pbn = pytest.importorskip("pybnesian")
    arcs = [(u, v) for v in m.tables for u in m.parents[v]]
    network, score = pbn.DiscreteBN(list(m.tables), arcs), pbn.BDe(frame, 1)
    return lambda: score.score(network)


def pgmpy_scorer(m, frame):
    scorer = pytest.importorskip("pgmpy.estimators").BDeu

    def run():
        score = scorer(frame, equivalent_sample_size=1)
        return sum(score.local_score(v, m.parents[v]) for v in m.tables)

    return run


def pyagrum_scorer(m, frame):
    learner = pytest.importorskip("pyagrum").BNLearner(frame)
    learner.setNumberOfThreads(1)

    def run():
        families = ([v, *reversed(m.parents[v])] for v in m.tables)
        counts = [np.array(learner.rawPseudoCount(family)) for family in families]
        counts = [n.reshape(-1, k) for n, k in zip(counts, m.states.values(), strict=True)]
        return hd.reference.log_moment([np.full(n.shape, 1 / n.size) for n in counts], counts)

    return run


def reference_scorer(m, frame):
    alphas = [np.full(table.shape, 1 / table.size) for table in m.tables.values()]
    return lambda: hd.reference.log_moment(alphas, m.count())


def hdfast_scorer(m, frame):
    data = hd.Dataset(frame)
    prior = hd.DagDirichlet(m.parents, data.states)
    return lambda: prior.log_marginal_likelihood(data, workers=1)


SCORERS = {
    "hdfast": hdfast_scorer,
    "reference": reference_scorer,
    "PyBNesian": pybnesian_scorer,
    "pgmpy": pgmpy_scorer,
    "pyAgrum": pyagrum_scorer,
}


@pytest.mark.parametrize(
    ("who", "shape", "rows"),
    [(who, "alarm", 1_000_000) for who in SCORERS]
    + [
        (who, *size)
        for size in [("3 variables", 10), ("5,000 binary", 20_000), ("clique of 20", 1_000)]
        for who in ("hdfast", "reference")
    ],
)
def test_score(race, who, shape, rows):
    m = model(shape, rows)
    expected = reference_scorer(m, None)()
    race(
        f"score: {shape}, {rows:,} rows",
        who,
        SCORERS[who](m, m.frame()),
        lambda score: np.testing.assert_allclose(score, expected, rtol=1e-9),
    )
