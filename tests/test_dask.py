import os
import threading

import numpy as np
import pandas as pd
import pytest

import hdfast as hd

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.filterwarnings("ignore")

STATES = {"a": ["x", "y"], "b": 3, "c": ["p", "q"]}
LAW = hd.HyperDirichlet("a:b + b:c", STATES, ess=5)
FRAME = LAW.predictive(2_000, rng=0).to_pandas().astype({"a": str, "b": int})


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def test_counts_add_up_over_partitions(client):
    frame = dd.from_pandas(FRAME.assign(n=2.0), 21)
    np.testing.assert_array_equal(
        LAW.update(frame).table(["a", "b"]), LAW.update(FRAME).table(["a", "b"])
    )
    for multinomial in False, True:
        expected = LAW.log_marginal_likelihood(FRAME, multinomial=multinomial)
        assert LAW.log_marginal_likelihood(frame, multinomial=multinomial) == expected
    assert hd.dask.count(LAW, frame, weights="n").compute().total == 4_000
    with pytest.raises(ValueError, match="in partition 1, column 'b' has 7 in row 3"):
        LAW.update(dd.from_pandas(FRAME.assign(b=np.where(FRAME.index == 1_003, 7, 0)), 2))


def test_lazy_collections_equal_the_single_process_values(client):
    tables = hd.dask.sample(LAW, 100, rng=1, chunk_size=33)
    np.testing.assert_array_equal(tables["c"].compute(), LAW.sample(100, rng=1).cpt("c"))
    plain = hd.Dirichlet([1, 2])
    np.testing.assert_array_equal(
        hd.dask.sample(plain, 9, rng=1, chunk_size=2), plain.sample(9, rng=1)
    )
    for law in LAW, hd.graph_posterior(FRAME[:30], states=STATES):
        lazy = hd.dask.query(law, ["a", "b"], {"c": "q"}, size=100, rng=2, chunk_size=17)
        np.testing.assert_array_equal(lazy, law.query(["a", "b"], {"c": "q"}, size=100, rng=2))
        lazy = hd.dask.predictive(law, 100, rng=np.random.default_rng(3), chunk_size=30)
        pd.testing.assert_frame_equal(
            lazy.compute(), law.predictive(100, rng=np.random.default_rng(3)).to_pandas()
        )
    lazy = hd.dask.simulate(LAW.mean(), 50, given={"b": 1}, rng=0, chunk_size=7)
    pd.testing.assert_frame_equal(
        lazy.compute(), LAW.mean().simulate(50, given={"b": 1}, rng=0).to_pandas()
    )


def test_tasks_start_no_threads(client):
    hd.dask.sample(LAW, 400_000, rng=0, chunk_size=200_000)["a"].sum().compute()
    hd.dask.query(LAW, "a", size=400_000, rng=0, chunk_size=200_000).sum().compute()
    names = client.run(lambda: [thread.name for thread in threading.enumerate()])
    assert not [name for found in names.values() for name in found if name.startswith("hdfast")]


def test_a_worker_lost_midway_changes_nothing(client, tmp_path):
    mark = tmp_path / "lost"

    def die_once(part):
        if len(part) and part.index[0] == 1_000 and not mark.exists():
            mark.touch()
            os._exit(1)
        return part

    frame = dd.from_pandas(FRAME, 20)
    score = LAW.log_marginal_likelihood(frame.map_partitions(die_once, meta=frame._meta))
    assert (mark.exists(), score) == (True, LAW.log_marginal_likelihood(FRAME))


def test_arrays_that_differ_only_in_size_stay_apart():
    law = hd.HyperDirichlet("a:b", {"a": 2, "b": 2})
    dask = pytest.importorskip("dask")
    with dask.config.set(delayed_pure=True, scheduler="sync"):
        arrays = [hd.dask.query(law, "a", size=n, rng=0, chunk_size=n // 2) for n in (10, 4)]
        for n, found in zip((10, 4), dask.compute(*arrays), strict=True):
            np.testing.assert_array_equal(found, law.query("a", size=n, rng=0))
