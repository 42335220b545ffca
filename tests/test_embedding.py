"""The example extensions, built against the installed package."""

import ctypes
import importlib
import math
import shutil
import subprocess
import sys

import numpy as np
import pytest
from places import ROOT

import hdfast as hd


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extension") / "embedding"
    shutil.copytree(ROOT / "examples" / "embedding", folder)
    build = [sys.executable, "setup.py", "-q", "build_ext", "--inplace"]
    done = subprocess.run(build, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module


def test_the_three_kernels_give_what_python_gives(built, simd):
    first, second = np.random.default_rng(0).integers(0, 2, (2, 5_000), np.uint8)
    score, draws = built("agreement").agreement(first, second, 300, 7)
    prior, counts = hd.Dirichlet([0.25] * 4), np.bincount(2 * first + second)
    assert score == pytest.approx(prior.log_marginal_likelihood(counts), rel=1e-13)
    expected = prior.update(counts).sample(300, rng=7)
    np.testing.assert_array_equal(draws, expected[:, 0] + expected[:, 3])


def test_a_code_out_of_range_is_refused(built):
    with pytest.raises(ValueError, match="0 or 1"):
        built("agreement").agreement(np.uint8([0, 2]), np.uint8([0, 1]), 1, 0)


def test_plain_c(built):
    log_rising = built("rising").log_rising
    assert log_rising(1e15, 1) == pytest.approx(34.538776394910685, rel=1e-15)
    for a, n in (0, 1), (-1, 3), (1, -1), (math.nan, 1), (1, math.nan), (1, math.inf):
        assert math.isnan(log_rising(a, n))


class Column(ctypes.Structure):
    _fields_ = (("codes", ctypes.c_void_p), ("states", ctypes.c_uint32), ("bytes", ctypes.c_uint32))


class Api(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        ("count", ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 5)),
    )


@pytest.mark.parametrize("types", [("u2", "u1"), ("u1", "u2"), ("u2", "u2")])
@pytest.mark.parametrize("n", [63, 64, 8_192])
def test_few_states_may_come_in_wide_codes(simd, types, n):
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    api, rng = Api.from_address(unwrap(hd._C_API, b"hdfast._C_API")), np.random.default_rng(0)
    a, b, counts = (
        rng.integers(3, size=n, dtype=types[0]),
        rng.integers(2, size=n, dtype=types[1]),
        np.zeros(6),
    )
    columns = (Column * 2)((a.ctypes.data, 3, a.itemsize), (b.ctypes.data, 2, b.itemsize))
    assert api.count(columns, 2, None, n, counts.ctypes.data) == 0
    np.testing.assert_array_equal(counts, np.bincount(2 * a + b))
