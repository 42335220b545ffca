"""Conjugate laws as documents. Variables are given by number, and tables name their axes."""

from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast.data.column import code_type, missing_code
from hdfast.data.counts import Counts
from hdfast.data.layout import Layout, Table, along
from hdfast.data.numbers import indexed, require
from hdfast.data.sparse import SparseTable, row_keys
from hdfast.data.states import States, as_states
from hdfast.graphs.chordal import ChordalGraph
from hdfast.graphs.dag import Dag
from hdfast.graphs.family import DagFamily, _AllWithArrows
from hdfast.graphs.names import Variables, distinct
from hdfast.graphs.undirected import from_complete_sets
from hdfast.io.typed_labels import from_json, to_json
from hdfast.laws.dag_dirichlet import DagDirichlet
from hdfast.laws.dirichlet import Dirichlet
from hdfast.laws.graphical import GraphicalLaw
from hdfast.laws.hyper_dirichlet import HyperDirichlet
from hdfast.laws.p_dirichlet import PDirichlet

Document = dict[str, Any]


def states_document(states: States) -> Document:
    return {
        "variables": list(map(to_json, states)),
        "states": [list(map(to_json, labels)) for labels in states.values()],
    }


def states_from(document: Document) -> States:
    variables = distinct(list(map(from_json, document["variables"])), "the variables")
    labels = [list(map(from_json, entry)) for entry in document["states"]]
    return as_states(dict(zip(variables, labels, strict=True)))


def checked(array: Any, kind: type, *shape: int | None) -> AnyArray:
    """Of this type and shape, where None is any length; finite and not negative."""
    if not isinstance(array, np.ndarray) or not np.issubdtype(array.dtype, kind):
        raise ValueError("an array is missing or of the wrong type")
    if array.ndim != len(shape) or any(
        k not in (None, n) for k, n in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"an array has shape {array.shape}, and must have shape {shape}")
    require((array >= 0) & (array < np.inf), array, indexed("an array"), "finite and not negative")
    return array


def dirichlet_document(law: Dirichlet) -> Document:
    labels = None if law._labels is None else list(map(to_json, law._labels))
    return {"law": "Dirichlet", "prior": law._prior, "counts": law._counts, "labels": labels}


def dirichlet_from(document: Document) -> Dirichlet:
    law = Dirichlet(document["prior"])
    if document["labels"] is not None:
        law._labels = distinct(list(map(from_json, document["labels"])), "the labels")
        checked(law._prior, np.floating, len(law._labels))
    return law if document["counts"] is None else law.update(document["counts"])


def graphical_document(law: GraphicalLaw) -> Document:
    parameters, number = law._parameters, law._states.position

    def numbers(sets: Any) -> list[list[int]]:
        return [[number[v] for v in members] for members in sets]

    def of_graph(graph: ChordalGraph) -> Document:
        return {"order": numbers([graph.variables])[0], "cliques": numbers(graph.cliques)}

    def of_dag(dag: Dag) -> Document:
        families = numbers(map(dag._family, dag.variables))
        return {"families": families, "order": numbers([dag.topological_order])[0]}

    model: Document
    if isinstance(law, HyperDirichlet):
        model = {"law": "HyperDirichlet", "graph": of_graph(law.graph)}
    elif not isinstance(law, PDirichlet):
        model = {"law": "DagDirichlet", "dag": of_dag(law._structure.dag)}
    elif isinstance(family := law.family, _AllWithArrows):
        model = {
            "law": "PDirichlet",
            "graph": of_graph(family.graph),
            "arrows": numbers(family._arrows),
        }
    else:
        model = {"law": "PDirichlet", "dags": list(map(of_dag, family))}
    prior, layout = parameters.prior, parameters.layout
    tables = [
        {
            "axes": numbers([table.variables])[0],
            "prior": None if isinstance(prior, float) else layout.view(prior, index),
            **_counts_document(parameters.counts, index),
        }
        for index, table in enumerate(layout.tables)
    ]
    ess = prior if isinstance(prior, float) else None
    return model | states_document(law._states) | {"ess": ess, "tables": tables}


def _counts_document(counts: Counts | None, index: int) -> Document:
    if counts is None or index < counts._n_dense:
        dense = None if counts is None else counts._layout.view(counts._dense, index)
        return {"counts": dense, "cells": None}
    (keys, values), cells = counts._occupied(index), []
    for card in reversed(counts._layout.tables[index].shape):
        cells.append((keys % card).astype(np.uint16))
        keys = keys // card
    return {"counts": values, "cells": np.array(cells[::-1])}


def graphical_from(document: Document) -> GraphicalLaw:
    states = states_from(document)
    name = dict(enumerate(states))

    def named(numbers: list[int]) -> Variables:
        return tuple(name[i] for i in numbers)

    def graph_from(entry: Document) -> ChordalGraph:
        return ChordalGraph(
            from_complete_sets(list(map(named, entry["cliques"])), named(entry["order"]))
        )

    def dag_from(entry: Document) -> Dag:
        parents = {family[-1]: family[:-1] for family in map(named, entry["families"])}
        ordered = Dag({v: parents[v] for v in named(entry["order"])})
        if ordered != Dag(parents) or len(ordered.parents) != len(parents):
            raise ValueError("a DAG's order lacks some of its variables")
        return Dag._trusted(parents, ordered.topological_order)

    saved = {named(table["axes"]): table for table in document["tables"]}
    options: Document = {"ess": document["ess"]}
    kind = document["law"]
    if document["ess"] is None:
        keys = [axes if kind == "HyperDirichlet" else axes[-1] for axes in saved]
        options = {"tables": dict(zip(keys, (t["prior"] for t in saved.values()), strict=True))}
    law: GraphicalLaw
    if kind == "HyperDirichlet":
        law = HyperDirichlet(graph_from(document["graph"]), states, **options)
    elif kind == "DagDirichlet":
        law = DagDirichlet(dag_from(document["dag"]), states, **options)
    elif kind != "PDirichlet":
        raise ValueError(f"it holds the unknown law {kind!r}")
    elif "arrows" in document:
        arrows = list(map(named, document["arrows"]))
        law = PDirichlet(
            DagFamily.with_arrows(graph_from(document["graph"]), arrows), states, **options
        )
    else:
        law = PDirichlet(list(map(dag_from, document["dags"])), states, **options)
    if all(table["counts"] is None for table in saved.values()):
        return law
    return law._with(law._parameters.update(_counts_from(saved, law._parameters.layout)))


def _counts_from(saved: dict[Variables, Document], layout: Layout) -> Counts:
    by_members = {frozenset(axes): axes for axes in saved}
    dense, sparse = [np.zeros(0)], list[SparseTable]()
    for table in layout.tables:
        entry = saved[axes := by_members[frozenset(table.variables)]]
        if entry["cells"] is not None:
            sparse.append(_occupied_from(entry, axes, table))
            continue
        counts = checked(entry["counts"], np.floating, *layout.states.shape(axes))
        values = along(counts, axes, table.variables).ravel()
        if sparse:
            sparse.append(SparseTable.from_dense(values))
        else:
            dense.append(values)
    return Counts(layout, np.concatenate(dense), tuple(sparse))


def _occupied_from(entry: Document, axes: Variables, table: Table) -> SparseTable:
    values = checked(entry["counts"], np.floating, None)
    cells = checked(entry["cells"], np.integer, len(axes), len(values))
    columns = [
        codes_from(cells[axes.index(v)], card, holes=False)
        for v, card in zip(table.variables, table.shape, strict=True)
    ]
    return SparseTable.from_rows(row_keys(columns, table.shape, 1), values)


def codes_from(column: AnyArray, card: int, holes: bool) -> AnyArray:
    valid = (column < card) | (holes & (column == missing_code(card)))
    require(valid, column, indexed("a code"), f"below {card}")
    return column.astype(code_type(card))
