"""The models and rows that the benchmarks run on."""

import os
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pytest

import hdfast as hd

DATA = Path(os.environ.get("HDFAST_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


@dataclass
class Model:
    parents: dict
    tables: dict  # In topological order.
    n_rows: int

    @cached_property
    def states(self):
        return {v: table.shape[-1] for v, table in self.tables.items()}

    @cached_property
    def families(self):
        number = {v: i for i, v in enumerate(self.tables)}
        return [[number[u] for u in (*self.parents[v], v)] for v in self.tables]

    @cached_property
    def columns(self):
        """Rows simulated from the tables, as one-byte codes."""
        rng, columns = np.random.default_rng(0), {}
        for v, table in self.tables.items():
            row = tuple(columns[u] for u in self.parents[v])
            edges, u = np.moveaxis(table.cumsum(-1), -1, 0), rng.random(self.n_rows)
            columns[v] = sum((u > edge[row] for edge in edges[:-1]), np.zeros(self.n_rows, "u1"))
        return columns

    def count(self, columns=None, weights=None):
        columns = list(self.columns.values()) if columns is None else columns
        return hd.reference.count(columns, list(self.states.values()), self.families, weights)

    @cached_property
    def counts(self):
        return self.count()

    def prior(self, ess=1.0):
        return hd.DagDirichlet(self.parents, self.states, ess=ess)

    def frame(self):
        import pandas as pd

        return pd.DataFrame(
            {
                v: pd.Categorical.from_codes(codes, [f"s{i:03}" for i in range(self.states[v])])
                for v, codes in self.columns.items()
            }
        )


def alarm(n_rows):
    path = DATA / "networks" / "alarm.bif"
    if not path.exists():
        pytest.skip(f"needs {path}")
    text = path.read_text()
    declared = re.findall(r"variable (\w+) \{\s*type discrete \[ \d+ \] \{ (.*?) \}", text)
    labels = {v: names.split(", ") for v, names in declared}
    parents, tables = {}, {}
    for v, given, body in re.findall(
        r"probability \( (\w+) (?:\| (.*?) )?\) \{(.*?)\}", text, re.S
    ):
        parents[v] = given.split(", ") if given else []
        tables[v] = np.empty([len(labels[u]) for u in (*parents[v], v)])
        for row, values in re.findall(r"(?:table|\((.*?)\)) (.*?);", body):
            at = (labels[u].index(x) for u, x in zip(parents[v], row.split(", "), strict=False))
            tables[v][tuple(at)] = [float(x) for x in values.split(", ")]
    return Model(parents, {v: tables[v] for v in hd.Dag(parents).topological_order}, n_rows)


def banded(n_variables, n_states, n_parents, n_rows, evenness=1.0):
    """Each variable depends on the few before it. A low `evenness` gives skewed columns."""
    rng, names = np.random.default_rng(1), [f"v{i}" for i in range(n_variables)]
    parents = {v: names[max(i - n_parents, 0) : i] for i, v in enumerate(names)}
    tables = {
        v: rng.dirichlet([1.0] + [evenness] * (n_states - 1), (n_states,) * len(parents[v]))
        for v in names
    }
    return Model(parents, tables, n_rows)


SHAPES = {
    "alarm": alarm,
    "3 variables": lambda rows: banded(3, 2, 1, rows),
    "5,000 binary": lambda rows: banded(5000, 2, 3, rows),
    "100 states": lambda rows: banded(20, 100, 1, rows),
    "7 states, skewed": lambda rows: banded(30, 7, 2, rows, evenness=0.01),
    "clique of 20": lambda rows: banded(20, 2, 19, rows),
}


@cache
def model(shape, n_rows):
    return SHAPES[shape](n_rows)
