"""The models and rows that the benchmarks run on."""

import os
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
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

    @cached_property
    def labels(self):
        return {v: [f"s{i:03}" for i in range(k)] for v, k in self.states.items()}

    def network(self):
        return hd.Network(self.parents, self.states, self.tables)

    def frame(self):
        import pandas as pd

        return pd.DataFrame(
            {
                v: pd.Categorical.from_codes(codes, self.labels[v])
                for v, codes in self.columns.items()
            }
        )


def public(name):
    if not (DATA / name).exists():
        pytest.skip(f"needs {DATA / name}")
    return DATA / name


def classic(name, n_rows):
    network = hd.read_bif(public(f"networks/{name}.bif"))
    order = network.dag.topological_order
    return Model(dict(network.dag.parents), {v: network.cpt(v).copy() for v in order}, n_rows)


def banded(n_variables, n_states, n_parents, n_rows, evenness=1.0, seed=1):
    """Each variable depends on the few before it. A low `evenness` gives skewed columns."""
    rng, names = np.random.default_rng(seed), [f"v{i}" for i in range(n_variables)]
    parents = {v: names[max(i - n_parents, 0) : i] for i, v in enumerate(names)}
    tables = {
        v: rng.dirichlet([1.0] + [evenness] * (n_states - 1), (n_states,) * len(parents[v]))
        for v in names
    }
    return Model(parents, tables, n_rows)


SHAPES = {
    **{name: partial(classic, name) for name in ("alarm", "pigs", "munin1")},
    "3 variables": lambda rows: banded(3, 2, 1, rows),
    "5,000 binary": lambda rows: banded(5000, 2, 3, rows),
    "100 states": lambda rows: banded(20, 100, 1, rows),
    "7 states, skewed": lambda rows: banded(30, 7, 2, rows, evenness=0.01),
    "clique of 20": lambda rows: banded(20, 2, 19, rows),
}


@lru_cache(4)
def model(shape, n_rows):
    return SHAPES[shape](n_rows)
