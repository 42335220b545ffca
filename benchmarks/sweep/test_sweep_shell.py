"""The commands from start-up to output, and Dask's lazy collections. Both sides use all cores."""

import compileall
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from models import model
from numpy.testing import assert_allclose, assert_equal
from shapes import SIZES, draws_of, each_size, rows_of

import hdfast as hd

FEW_SHAPES = pytest.mark.parametrize("shape", ["binary", "100 states"])

FIT = """
from scipy.special import betaincinv, gammaln
table = pyarrow.csv.read_csv(sys.argv[1])
columns = [column.combine_chunks().dictionary_encode() for column in table.columns]
codes, cards = [c.indices.to_numpy() for c in columns], [len(c.dictionary) for c in columns]
score = 0
for i in range(1, len(codes)):
    n = np.bincount(codes[i - 1] * cards[i] + codes[i], minlength=cards[i - 1] * cards[i])
    a, rows = 1 / n.size, n.reshape(cards[i - 1], -1).sum(1) if i > 1 else n.sum(keepdims=True)
    b = 1 / rows.size
    score += (gammaln(n + a) - gammaln(a)).sum() - (gammaln(rows + b) - gammaln(b)).sum()
    if sys.argv[2] == "fit":
        print(*(betaincinv(n + a, n.sum() + 1 - n - a, p).tolist() for p in (0.025, 0.975)))
print(f"{score:.6f}")
"""
# These start from the tables of a posterior, in a .npz file.
FROM_MODEL = """
alphas, n, rng = list(np.load(sys.argv[1]).values()), int(sys.argv[2]), np.random.default_rng(0)
def draw(alpha, size):
    gammas = rng.standard_gamma(alpha, (size, *alpha.shape))
    return gammas / (gammas @ np.ones(alpha.shape[-1]))[..., None]
"""
SCRIPTS = {
    "sample": "np.save(sys.argv[3], np.hstack([draw(a, n).reshape(n, -1) for a in alphas]))",
    "query": """
joint = draw(alphas[0], n) * draw(alphas[1], n)[..., 0]
np.save(sys.argv[3], shares := joint / joint.sum(1, keepdims=True))
print(shares.mean(0), shares.std(0), np.quantile(shares, [0.025, 0.975], 0))
""",
    "simulate": """
import pyarrow.csv
columns = []
for alpha in alphas:
    row, uniforms = np.zeros(n, np.intp), rng.random(n)
    for parent in columns[len(columns) + 1 - alpha.ndim :]:
        row = row * alpha.shape[0] + parent
    columns.append(np.zeros(n, np.uint8))
    for bounds in draw(alpha, 1).reshape(-1, alpha.shape[-1]).cumsum(1).T[:-1]:
        columns[-1] += uniforms >= bounds[row]
pyarrow.csv.write_csv(pyarrow.table({f"v{i}": c for i, c in enumerate(columns)}), sys.argv[3])
""",
}


@pytest.fixture(scope="module", autouse=True)
def bytecode():
    """As pip leaves it."""
    compileall.compile_dir(hd.__path__[0], quiet=1)


def python(*arguments):
    return lambda: subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def rows_file(folder, m):
    pyarrow.csv.write_csv(pa.table(m.frame()), folder / "rows.csv")
    return folder / "rows.csv"


@pytest.mark.parametrize("command", ["fit", "score"])
@each_size
@FEW_SHAPES
def test_from_rows(duel, tmp_path, shape, size, command):
    m = model(f"fresh {shape}", rows_of(shape, size))
    path, formula = (
        rows_file(tmp_path, m),
        " + ".join(f"v{i}:v{i + 1}" for i in range(len(m.tables) - 1)),
    )
    duel(
        (f"hdfast {command}", shape, size),
        python("-m", "hdfast", command, path, "--graph", formula, "--no-screening"),
        lambda ours, theirs: ours.index(theirs.split()[-1][:-4]),
        python("-c", "import sys, numpy as np, pyarrow.csv" + FIT, path, command),
        "a pyarrow and SciPy script",
    )


@pytest.mark.parametrize("command", SCRIPTS)
@each_size
@FEW_SHAPES
def test_from_a_model(duel, tmp_path, shape, size, command):
    m = model(f"fresh {shape}", 2_000)
    law = m.prior().update(m.columns)
    law.save(tmp_path / "law")
    np.savez(tmp_path / "law.npz", *map(law.table, m.tables))
    n, suffix, *options = {
        "sample": (4 * draws_of(shape, size), "npy", "--draws"),
        "query": (
            SIZES[size] * 10**6 // m.tables["v1"].size or 10,
            "npy",
            "v0",
            "--given=v1=0",
            "--draws",
        ),
        "simulate": (rows_of(shape, size), "csv", "--rows"),
    }[command]
    ours, theirs = tmp_path / f"ours.{suffix}", tmp_path / f"theirs.{suffix}"
    read = np.load if suffix == "npy" else pyarrow.csv.read_csv
    script = "import sys, numpy as np" + FROM_MODEL + SCRIPTS[command]
    duel(
        (f"hdfast {command}", shape, size),
        python("-m", "hdfast", command, tmp_path / "law", *options, n, "-o", ours),
        lambda *_: assert_equal(read(ours).shape, read(theirs).shape),
        python("-c", script, tmp_path / "law.npz", n, theirs),
        "a NumPy script",
    )


@each_size
def test_learn(duel, tmp_path, size):
    path = rows_file(tmp_path, model("fresh 3 variables", rows_of("3 variables", size)))
    best = hd.graph_posterior(hd.read(path, screen=False)).best.formula
    command = python("-m", "hdfast", "learn", path, "--no-screening")
    duel(("hdfast learn", "3 variables", size), command, lambda text: text.index(best))


@pytest.mark.parametrize("job", ["sample", "query", "simulate"])
@each_size
@FEW_SHAPES
def test_dask(duel, shape, size, job):
    dask, lazy = map(pytest.importorskip, ("dask", "hdfast.dask"))
    m = model(f"fresh {shape}", 2_000)
    law, network = m.prior().update(m.columns), m.network()
    alphas, tables = [law.table(v) for v in m.tables], [*m.tables.values()]
    n = rows_of(shape, size) if job == "simulate" else 2 * draws_of(shape, size)

    def frame(n, seed):
        import pandas as pd

        columns = hd.reference.simulate(tables, m.families, n, seed)
        return pd.DataFrame(dict(zip(m.tables, columns, strict=True)))

    def query(n, seed):
        drawn = hd.reference.sample_tables(alphas[:2], n, seed)
        return hd.reference.query(drawn, m.families[:2], [1], {})

    ours, task, first = {
        "sample": (
            lambda: dask.compute(lazy.sample(law, n, rng=0))[0]["v0"],
            lambda n, seed: hd.reference.sample_tables(alphas, n, seed),
            lambda part: part[0],
        ),
        "query": (lambda: lazy.query(law, "v1", size=n, rng=0).compute(), query, np.asarray),
        "simulate": (lambda: lazy.simulate(network, n, rng=0).compute(), frame, np.asarray),
    }[job]

    def check(result, halves):
        assert_allclose(result.shape, np.concatenate(list(map(first, halves))).shape, 0, 1)

    def peer():
        return dask.compute(*(dask.delayed(task)(n // 2, seed) for seed in (0, 1)))

    duel((f"dask.{job}", shape, size), ours, check, peer, "Dask and reference")
