"""Families of moral DAGs on one chordal graph."""

import math
import textwrap
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice, zip_longest
from typing import Any

from hdfast._native.chordal import Search
from hdfast.graphs.arrows import implied_parents, read_arrows
from hdfast.graphs.blocks import Members
from hdfast.graphs.chordal import ChordalGraph, as_chordal, skeleton
from hdfast.graphs.comparison import require_same_skeleton
from hdfast.graphs.dag import Dag, as_dag
from hdfast.graphs.enumeration import moral_dags
from hdfast.graphs.freedom import free_variables, without_constants
from hdfast.graphs.names import Variable, Variables, in_order, listing, state_count

# `len` lists the members of a `with_arrows` family, up to this many variables in all.
MOST_LISTED = 1_000_000


class DagFamily:
    """Moral DAGs with one skeleton. Iterating gives them, starting with `first`.

    Parameters
    ----------
    dags : list of Dag, or of anything that `Dag` takes

    Examples
    --------
    >>> forward, backward = {"b": ["a"], "c": ["b"]}, {"b": ["c"], "a": ["b"]}
    >>> DagFamily([forward, backward]).forces_hyper_dirichlet
    True
    >>> DagFamily.with_arrows("a:b + b:c", [("b", "c")]).free_variables
    ('a', 'c')
    """

    _first: Dag
    # Each variable's parents in all members, which decide every condition but pairing.
    _fixed: dict[Variable, Members]

    def __init__(self, dags: Any) -> None:
        if isinstance(dags, Dag | Mapping):
            raise TypeError("a family takes a list of DAGs; for one alone, write [dag]")
        members = list(map(as_dag, in_order(dags, "the DAGs")))
        if not members or not members[0].parents:
            raise ValueError("the family is empty: it needs a DAG with at least one variable")
        for i, dag in enumerate(members):
            dag._require_moral(f"DAG {i} of the family")
            require_same_skeleton(members[0], "DAG 0", dag, f"DAG {i}")
        self._members = tuple(dict.fromkeys(members))
        self._first = members[0]
        sets = [dag._parent_sets for dag in self._members]
        self._fixed = {v: frozenset.intersection(*[s[v] for s in sets]) for v in sets[0]}

    @staticmethod
    def with_arrows(graph: Any, arrows: Any) -> "DagFamily":
        """All moral DAGs on a chordal graph that have these ``(parent, child)`` arrows.

        No property of the result lists its members; only iterating and `len` do.
        """
        graph = as_chordal(graph)
        return _AllWithArrows(graph, read_arrows(arrows, graph._graph))

    @staticmethod
    def characterizing(graph: Any) -> "DagFamily":
        """A small family that forces the hyper-Dirichlet law, and separates if any can.

        It has two DAGs for a chain or a complete graph, and one for each leaf of a tree.
        """
        chordal = as_chordal(graph)

        def starting_at(roots: list[Variable]) -> Dag:
            start = [chordal._graph.position[v] for v in roots]
            return chordal._dag_of(Search(chordal._graph.neighbours, start))

        # A childless variable's neighbours are complete. Components are turned side by side.
        first = starting_at([ends[0] for ends in _childless_by_component(chordal.moral_dag())])
        filler = object()
        rounds = zip_longest(*_childless_by_component(first), fillvalue=filler)
        dags = [first, *(starting_at([v for v in ends if v is not filler]) for ends in rounds)]
        # The first two start at opposite ends, so this lets a chain run forward.
        return DagFamily([dags[1], first, *dags[2:]])

    @property
    def first(self) -> Dag:
        """The DAG that `free_variables` and a `PDirichlet`'s tables refer to."""
        return self._first

    @cached_property
    def _graph(self) -> ChordalGraph:
        return skeleton(self._first)

    @property
    def graph(self) -> ChordalGraph:
        return self._graph

    @cached_property
    def _free(self) -> Variables:
        return tuple(free_variables(self._first, self._fixed))

    @property
    def free_variables(self) -> Variables:
        """The variables of `first` whose rows may have any weights. Roots are among them."""
        return self._free

    @property
    def forces_hyper_dirichlet(self) -> bool:
        """Whether only roots are free, so that each component's law is hyper-Dirichlet."""
        return not self._free_non_roots()

    @property
    def is_pairing(self) -> bool:
        """Whether some DAG pairs each non-empty separator with each clique that contains it."""
        return self._unpaired is None

    @property
    def is_separating(self) -> bool:
        """Whether each variable has different parents in two of the DAGs."""
        return not self._unmoved()

    @property
    def meets_parent_set_condition(self) -> bool:
        """Whether the separators are the only sets that are parent sets in every DAG."""
        return not self._surplus_parent_sets()

    def dimension(self, states: Mapping[Variable, Any]) -> int:
        """The number of free parameters of a P-Dirichlet law."""
        cards = {v: state_count(states, v) for v in self._first.variables}
        dag = without_constants(self._first, cards)
        free = free_variables(dag, self._fixed)
        return dag.dimension(cards) + sum(math.prod(cards[u] for u in dag.parents[v]) for v in free)

    def explain(self) -> str:
        """Each condition, with a witness for any that fails."""
        parents = self._first.parents
        witnesses = dict.fromkeys(
            ["Pairing", "Separating", "Parent-set condition", "Forces hyper-Dirichlet"], ""
        )
        if self._unpaired is not None:
            separator, clique = self._unpaired
            witnesses["Pairing"] = (
                f"No DAG pairs the separator ({listing(separator)}) with the clique "
                f"({listing(clique)})."
            )
        for v in self._unmoved()[:1]:
            witnesses["Separating"] = (
                f"{v!r} has the same parents ({listing(parents[v])}) in every DAG."
            )
        for given in self._surplus_parent_sets()[:1]:
            witnesses["Parent-set condition"] = (
                f"({listing(given)}) is a parent set in every DAG, but not a separator."
            )
        for v in self._free_non_roots()[:1]:
            witnesses["Forces hyper-Dirichlet"] = (
                f"{v!r} is free: no DAG has an arrow from it or its descendants into "
                f"({listing(parents[v])}), so the weights of its rows can be any."
            )
        lines = [f"{name}: {'no. ' + why if why else 'yes.'}" for name, why in witnesses.items()]
        if self.forces_hyper_dirichlet and len(self._free) > 1:
            lines[-1] += " That is on each component; their total weights may differ."
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    def _free_non_roots(self) -> list[Variable]:
        return [v for v in self._free if self._first.parents[v]]

    def _unmoved(self) -> list[Variable]:
        moved = set()
        for v, parents in self._first._parent_sets.items():
            if reversible := parents - self._fixed[v]:
                moved |= {v, *reversible}
        return [v for v in self._first.variables if v not in moved]

    def _surplus_parent_sets(self) -> list[Variables]:
        # Any other complete set borders one block only, so it is in every DAG iff that is free.
        separators = set(map(frozenset, self._graph.separators))
        free = map(self._first.parents.__getitem__, self._free)
        return [parents for parents in free if frozenset(parents) not in separators]

    @cached_property
    def _unpaired(self) -> tuple[Variables, Variables] | None:
        for j, clique in enumerate(self._graph.cliques):
            for separator in self._graph._blocks.within[j]:
                if separator and not self._pairs(separator, j):
                    return tuple(v for v in clique if v in separator), clique
        return None

    def _pairs(self, separator: Members, clique: int) -> bool:
        return (separator, self._graph._blocks.cliques[clique]) in self._pairings

    @cached_property
    def _pairings(self) -> set[tuple[Members, Members]]:
        return {(frozenset(s), frozenset(c)) for dag in self for s, c in dag.pairings()}

    def _spanning(self) -> tuple[Dag, ...]:
        """Enough members to have the same P-Dirichlet laws as all."""
        return self._members

    def _identity(self) -> Any:
        return frozenset(self._members)

    def __iter__(self) -> Iterator[Dag]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, dag: object) -> bool:
        return as_dag(dag) in self._members

    def __eq__(self, other: object) -> bool:
        """Built the same way, with the same members in any order."""
        if not isinstance(other, DagFamily):
            return NotImplemented
        return bool(self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return DagFamily, (self._members,)

    def __repr__(self) -> str:
        return f"<DagFamily of {len(self):,} DAG{'s' * (len(self) > 1)} on {self._graph!r}>"


class _AllWithArrows(DagFamily):
    def __init__(self, graph: ChordalGraph, arrows: list[Variables]) -> None:
        self._graph, self._arrows = graph, arrows
        self._required = implied_parents(graph._graph, arrows)
        names = graph.variables
        self._fixed = {
            v: frozenset(map(names.__getitem__, parents))
            for v, parents in zip(names, self._required, strict=True)
        }
        self._first = next(iter(self))

    def _pairs(self, separator: Members, clique: int) -> bool:
        blocks = self._graph._blocks
        members, side = blocks.cliques[clique], blocks.within[clique][separator]
        if not all(self._fixed[v] <= members for v in members - separator):
            return False
        # An arrow from the clique's block into the separator implies one from its petal.
        into_separator = frozenset().union(*map(self._fixed.__getitem__, separator)) - separator
        holders = [
            self._graph._clique_holding((v, *separator))
            for v in into_separator
            if self._first._is_complete((v, *separator))
        ]
        return all(blocks.within[j][separator] != side for j in holders)

    def _spanning(self) -> tuple[Dag, ...]:
        dags = [self._first]
        for v, parents in self._first.parents.items():
            for u in parents:
                if u not in self._fixed[v] and all(u in dag._parent_sets[v] for dag in dags):
                    dags.append(_AllWithArrows(self._graph, [*self._arrows, (v, u)]).first)
        return tuple(dags)

    def _identity(self) -> Any:
        return self._graph, frozenset(self._fixed.items())

    def __iter__(self) -> Iterator[Dag]:
        return moral_dags(self._graph._graph, self._required)

    def __len__(self) -> int:
        # Counting them is #P-hard: on a complete graph they are an order's linear extensions.
        most = MOST_LISTED // len(self._fixed)
        if (count := sum(1 for _ in islice(self, most + 1))) > most:
            raise ValueError(
                f"the family has over {most:,} DAGs, too many to list; iterate instead"
            )
        return count

    def __contains__(self, dag: object) -> bool:
        dag = as_dag(dag)
        if not (dag.parents and dag.is_moral and skeleton(dag) == self._graph):
            return False
        return all(u in dag._parent_sets[v] for u, v in self._arrows)

    def __reduce__(self) -> tuple[Any, ...]:
        return _AllWithArrows, (self._graph, self._arrows)

    def __repr__(self) -> str:
        return f"DagFamily.with_arrows({self._graph!r}, [{listing(self._arrows, empty='')}])"


def as_family(family: Any) -> DagFamily:
    return family if isinstance(family, DagFamily) else DagFamily(family)


def _childless_by_component(dag: Dag) -> list[list[Variable]]:
    with_children = frozenset().union(*dag.parents.values())
    root: dict[Variable, Variable] = {}
    childless: dict[Variable, list[Variable]] = {}
    for v in dag.topological_order:
        root[v] = root[dag.parents[v][0]] if dag.parents[v] else v
        if v not in with_children:
            childless.setdefault(root[v], []).append(v)
    return list(childless.values())
