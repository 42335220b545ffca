"""Work whose length a method decides for itself is timed once, and reported as a rate."""

import time

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from models import public

import hdfast as hd


def timed(run):
    start = time.perf_counter()
    return run(), time.perf_counter() - start


def table(name):
    return hd.read(public(f"{name}_counts.csv"), weights="Freq")


def score(graph, data):
    return hd.HyperDirichlet(graph, data.states).log_marginal_likelihood(data)


@pytest.mark.parametrize("n", [6, 7, 8])
def test_enumeration(race, n):
    data = table("rochdale")
    data = hd.Dataset(data, columns=data.variables[:n])
    count = {6: 18_154, 7: 617_675, 8: 30_888_596}[n]
    race(
        f"enumeration: {n} variables",
        "hdfast",
        lambda: hd.graph_posterior(data, method="exact", workers=1).n_graphs,
        lambda found: np.testing.assert_equal(found, count),
    )


def trilearn_rate(data, steps=4_000):
    sampler = pytest.importorskip("trilearn.mh_greenthomas")
    frame = data.to_pandas()
    rows = np.stack([frame[v].cat.codes for v in data.variables], 1).repeat(
        frame.weight.astype(int), 0
    )
    target = sampler.seqdist.LogLinearJTPosterior()
    target.init_model(rows, 1.0, np.array([range(2)] * rows.shape[1]), cache_complete_set_prob={})
    sampler.sample_trajectory(steps, 1_000, target)  # Fills its cache of scores.
    return steps / timed(lambda: sampler.sample_trajectory(steps, 1_000, target))[1]


@pytest.mark.parametrize("name", ["czech", "rochdale"])
def test_chains(report, name):
    data = table(name)
    chains, seconds = timed(lambda: hd.graph_posterior(data, method="mcmc", rng=0, workers=1))
    error = abs(
        chains.edge_probabilities() - hd.graph_posterior(data, method="exact").edge_probabilities()
    )
    assert error.max() < 0.01
    rate, effective = chains.diagnostics.steps / seconds, chains.diagnostics.effective_sample_size
    report(
        f"chains on {name}: {seconds:.2f} s, largest error {error.max():.4f}, {rate:,.0f} steps "
        f"and {effective / seconds:,.0f} effective draws a second"
    )
    if name == "czech":
        report(f"    {rate / trilearn_rate(data):,.0f}x the steps of trilearn")


def test_nltcs(report):
    train, test = (
        hd.Dataset(pd.read_csv(public(f"nltcs_{part}.csv.gz"), header=None))
        for part in ("train", "test")
    )
    runs = [timed(lambda: hd.graph_posterior(train, rng=seed)) for seed in range(10)]  # noqa: B023
    worst = min(score(posterior.best, train) for posterior, _ in runs)
    assert worst >= -98_716.4
    report(
        f"NLTCS, 10 seeds, all cores: at most {max(s for _, s in runs):.1f} s, best at least "
        f"{worst:,.2f}, {sum(p.diagnostics.converged for p, _ in runs)} converged; held out "
        f"{runs[0][0].log_predictive(test).mean():.3f}"
    )


@pytest.mark.parametrize(("n", "rows"), [(70, 20_000), (500, 5_000)])
def test_many_variables(report, n, rows):
    rng, cliques = np.random.default_rng(n), [[0, 1, 2]]
    for v in range(3, n):
        near = rng.permutation(cliques[rng.integers(len(cliques))])[: rng.integers(1, 4)]
        cliques.append([*near.tolist(), v])
    truth = hd.ChordalGraph.from_cliques(cliques)
    law = hd.HyperDirichlet(truth, dict(enumerate(rng.integers(2, 4, n).tolist())), ess=12)
    data = law.predictive(rows, rng=0)
    best, seconds = timed(lambda: hd.graph_posterior(data, rng=0).best)
    found = nx.intersection(truth.to_networkx(), best.to_networkx()).number_of_edges()
    assert found > 0.9 * len(truth.edges)
    report(
        f"{n} variables x {rows:,} rows, all cores: {seconds:.0f} s, {found} of {len(truth.edges)} "
        f"edges, score {score(best, data) - score(truth, data):+,.1f} on the true graph's"
    )


@pytest.mark.parametrize("who", ["hdfast", "pyAgrum EM"])
@pytest.mark.parametrize("case", ["cad", "alarm, 300 rows, 10% missing"])
def test_missing_values(race, tmp_path, who, case):
    if case == "cad":
        data = hd.read(public("cad_rows.csv"))
        dag, checked = hd.Dag({v: ["CAD"] for v in data.variables[:-1]}), "Smoker"
    else:
        network = hd.read_bif(public("networks/alarm.bif"))
        frame = network.simulate(300, rng=0).to_pandas()
        frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
        data, dag, checked = hd.Dataset(frame), network.dag, "HR"
    prior = hd.DagDirichlet(dag, data.states)

    def ours():
        return hd.missing_data_posterior(prior, data, rng=0, workers=1)

    expected = ours().query([checked], rng=0).summary()
    if who == "hdfast":
        return race(
            f"missing values: {case}",
            who,
            ours,
            lambda found: np.testing.assert_equal(found.diagnostics.converged, True),
        )
    gum = pytest.importorskip("pyagrum")
    data.to_pandas().to_csv(tmp_path / "rows.csv", index=False, na_rep="?")
    template = gum.BayesNet()
    for v, labels in data.states.items():
        template.add(gum.LabelizedVariable(v, v, list(labels)))
    template.addArcs([(u, v) for v, parents in dag.parents.items() for u in parents])

    def theirs():
        learner = gum.BNLearner(str(tmp_path / "rows.csv"), template, ["?"])
        learner.setNumberOfThreads(1)
        learner.useBDeuPrior(1)
        learner.useEM(1e-4)
        return learner.learnParameters(template.dag())

    def check(found):
        margin = gum.getPosterior(found, target=checked).toarray()
        assert (abs(margin - expected.mean) < expected.sd).all()

    return race(f"missing values: {case}", who, theirs, check)
