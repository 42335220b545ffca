"""Random small networks, with their joint tables by enumeration."""

from itertools import product

import numpy as np

import hdfast as hd


def random_dag(rng, most=7):
    """Variables are listed in another order than the topological one. Some have one state."""
    names = [f"v{i}" for i in rng.permutation(rng.integers(2, most + 1))]
    parents = {
        v: [u for u in rng.permutation(names[:i]).tolist() if rng.random() < 0.45]
        for i, v in enumerate(names)
    }
    return parents, {v: int(rng.choice([1, 2, 2, 3, 4])) for v in sorted(names)}


def random_network(rng, zeros=0.0, size=None, most=7):
    parents, states = random_dag(rng, most)
    tables = {}
    for v, k in states.items():
        shape = (*(() if size is None else (size,)), *(states[u] for u in parents[v]), k)
        table = rng.random(shape) * (rng.random(shape) >= zeros)
        table[..., rng.integers(k)] += 0.05
        tables[v] = table / table.sum(-1, keepdims=True)
    return hd.Network(parents, states, tables)


def enumerated_joint(network):
    """Of a single network, with an axis for each variable."""
    joint = np.ones([len(labels) for labels in network.states.values()])
    for cell in product(*map(range, joint.shape)):
        code = dict(zip(network.variables, cell, strict=True))
        for v, parents in network.dag.parents.items():
            joint[cell] *= network.cpt(v)[tuple(code[u] for u in (*parents, v))]
    return joint


def random_question(rng, states):
    names = rng.permutation(list(states)).tolist()
    n_asked = rng.integers(1, min(len(names), 3) + 1)
    given = {v: int(rng.integers(len(states[v]))) for v in names[n_asked:] if rng.random() < 0.5}
    return names[:n_asked], given


def margin_with(joint, variables, asked, given):
    """P(asked, given), with axes in the order asked."""
    rest = [v for v in variables if v not in given]
    table = joint[tuple(given.get(v, slice(None)) for v in variables)]
    return np.einsum(table, list(range(len(rest))), [rest.index(v) for v in asked])


def rows_with_holes(rng, states, n, share):
    """Codes, with -1 for a hole."""
    return {
        v: np.where(rng.random(n) < share, -1, rng.integers(len(labels), size=n))
        for v, labels in states.items()
    }


def observed_in(rows, i):
    return {v: column[i] for v, column in rows.items() if column[i] >= 0}


def grid(height, width):
    return {
        (i, j): [(a, b) for a, b in ((i - 1, j), (i, j - 1)) if min(a, b) >= 0]
        for i in range(height)
        for j in range(width)
    }
