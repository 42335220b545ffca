"""Models to and from files, other libraries and pictures. Some have no peer, but must scale."""

import io
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from shapes import SIZES, each_model, each_size, model_of

import hdfast as hd


def same_table(m):
    return lambda network, *_: assert_allclose(network.cpt("v1"), m.tables["v1"], 0, 1e-6)


@each_size
@each_model
def test_save_and_load(duel, tmp_path, shape, size):
    """Both sides wait for the disk."""
    m = model_of(shape, size)
    law, tables = m.prior().update(m.columns), dict(zip(m.tables, m.counts, strict=True))

    def ours():
        law.save(tmp_path / "law.hdfast")
        return hd.load(tmp_path / "law.hdfast")

    def peer():
        with open(tmp_path / "counts.npz", "wb") as file:
            np.savez(file, **tables)
            os.fsync(file.fileno())
        return dict(np.load(tmp_path / "counts.npz"))

    def check(loaded, counts):
        assert_allclose(loaded.table("v1"), counts["v1"] + 1 / counts["v1"].size)

    duel(("save and load", shape, size), ours, check, peer)


@pytest.mark.parametrize("job", ["read_bif", "write_bif"])
@each_size
@each_model
def test_bif(duel, tmp_path, shape, size, job):
    gum, m, path = pytest.importorskip("pyagrum"), model_of(shape, size), str(tmp_path / "a.bif")
    network = m.network()
    network.write_bif(path)
    theirs = gum.loadBN(path)

    def write():
        theirs.saveBIF(other := str(tmp_path / "b.bif"))
        with open(other) as file:
            os.fsync(file.fileno())

    if job == "read_bif":
        ours, peer, check = lambda: hd.read_bif(path), lambda: gum.loadBN(path), same_table(m)
    else:
        ours, peer = lambda: network.write_bif(path), write
        check = lambda *_: same_table(m)(hd.read_bif(path))  # noqa: E731
    duel((job, shape, size), ours, check, peer, "pyAgrum")


@pytest.mark.parametrize("library", ["pgmpy", "pyagrum"])
@each_size
@each_model
def test_there_and_back(duel, shape, size, library):
    pytest.importorskip(library)
    m = model_of(shape, size)
    there, back = getattr(m.network(), f"to_{library}"), getattr(hd, f"from_{library}")
    duel((f"to and from {library}", shape, size), lambda: back(there()), same_table(m))


@each_size
@each_model
def test_to_xarray(duel, shape, size):
    pytest.importorskip("xarray")
    m = model_of(shape, size)
    duel(
        ("to_xarray", shape, size),
        m.network().to_xarray,
        lambda found: assert_allclose(found["p(v1)"], m.tables["v1"]),
    )


@pytest.mark.parametrize("picture", ["intervals", "densities", "graph", "junction_tree"])
@each_size
def test_picture(duel, size, picture):
    pyplot, plot = map(pytest.importorskip, ("matplotlib.pyplot", "hdfast.plot"))
    n = 5 * SIZES[size] or 2
    law = hd.HyperDirichlet([(i // 2, i + 1) for i in range(n - 1)], dict.fromkeys(range(n), 3))
    of_draws = picture in ("intervals", "densities")
    shown = law.query([0], size=20_000 * SIZES[size] or 10, rng=0) if of_draws else law.graph

    def ours():
        figure = getattr(plot, picture)(shown).figure
        figure.savefig(file := io.BytesIO(), format="png")
        pyplot.close(figure)
        return file.getvalue()

    duel(("plot", picture, size), ours, lambda png: png.index(b"IDAT"))
