"""Where the tests find files."""

import json
import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
LIZARDS = ROOT / "examples" / "lizards.csv"
DATA = Path(os.environ.get("HDFAST_TEST_DATA", ROOT.parent / "shared" / "data"))


def public(name):
    """A third-party file, which is not distributed with the project."""
    if not (DATA / name).exists():
        pytest.skip(f"needs {name} in $HDFAST_TEST_DATA")
    return DATA / name


def golden_case(name):
    cases = json.loads(public("../golden.json").read_text())["cases"]
    case = next(case for case in cases if case["name"] == name)
    return case | {"states": {int(v): k for v, k in case["levels"].items()}}


def golden_table(entry, states):
    values = [float(Fraction(value)) for value in entry["values"]]
    return np.reshape(values, [states[v] for v in entry["vars"]])


def golden_cells(entries):
    return {tuple(map(int, cell)): value for cell, value in entries.items()}
