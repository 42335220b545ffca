"""Priors that users spell out: as tables, or as a network that shares out a total weight."""

from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.layout import Layout
from hdfast.data.numbers import Naming, require_positive
from hdfast.data.states import States
from hdfast.graphs.names import Variables, listing
from hdfast.networks.network import Network
from hdfast.networks.structure import label_order

# Margins that must be equal may differ by this much of their size.
MARGIN_TOLERANCE = 1e-9


def check_table(table: Floats, naming: Naming, key: Any) -> None:
    require_positive(table, naming)
    with np.errstate(over="ignore"):
        if table.sum(dtype=np.float64) > 1e308:
            raise ValueError(f"tables[{key!r}] sums to more than 1e308")


def first_difference(a: Floats, b: Floats) -> tuple[int, ...] | None:
    """The first cell where two margins are not equal."""
    differs = abs(a - b) > MARGIN_TOLERANCE * np.maximum(a, b)
    if not differs.any():
        return None
    return tuple(map(int, np.unravel_index(differs.argmax(), differs.shape)))


def disagreement(
    states: States, shared: Variables, at: tuple[int, ...], first: float, second: float
) -> str:
    cell = states.describe_cell(shared, at) or "the total weight"
    return f"disagree on {cell}: their sums are {first} and {second}"


def base_prior(layout: Layout, ess: float, base: Any, max_bytes: float | None) -> Floats:
    """`ess` times the base network's margins."""
    if not isinstance(base, Network):
        raise TypeError(f"base must be a Network, not {type(base).__name__}")
    base._require_single("base")
    prior = ess * _with_states(base, layout.states)._margins(layout, None, max_bytes)
    if not prior.min() > 0:
        raise ValueError(
            f"base gives no weight to {layout.describe(int(prior.argmin()))}, "
            "and every cell of a prior must be positive"
        )
    return prior


def _with_states(base: Network, states: States) -> Network:
    """The same network with its labels in the order of `states`, and rows that sum to 1 exactly."""
    orders = {}
    for variable, labels in states.items():
        if variable not in base.states:
            raise ValueError(f"base has no variable {variable!r}; it has {listing(base.states)}")
        orders[variable] = label_order(variable, base.states[variable], labels, "base")
    tables = {}
    for variable in base.variables:
        table = base.cpt(variable)
        for axis, other in enumerate(base.dag._family(variable)):
            table = table.take(orders[other], axis) if other in orders else table
        tables[variable] = table / table.sum(-1, keepdims=True)
    return Network(base.dag, {**base.states, **states}, tables)
