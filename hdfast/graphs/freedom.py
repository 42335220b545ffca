"""Which variables a family of DAGs leaves free."""

from collections.abc import Mapping, Set

from hdfast.graphs.dag import Dag
from hdfast.graphs.names import Variable, state_count


def without_constants(dag: Dag, states: Mapping[Variable, object]) -> Dag:
    """A variable with one state has no parameters, so it ties nothing."""
    return dag._among([v for v in dag.parents if state_count(states, v) > 1])


def free_variables(dag: Dag, fixed: Mapping[Variable, Set[Variable]]) -> list[Variable]:
    """The variables of a moral DAG into whose descendants only `fixed` arrows point.

    `fixed` has the parents that each variable keeps throughout a family. A variable's descendants
    are its subtree, where each variable hangs from its last parent.
    """
    rank = dag._rank
    # The earliest tail of a reversible arrow into the subtree.
    earliest = dict(rank)
    for v in reversed(dag.topological_order):
        if parents := dag._parent_sets[v]:
            earliest[v] = min([earliest[v], *map(rank.__getitem__, parents - fixed[v])])
            last = dag._last(parents)
            earliest[last] = min(earliest[last], earliest[v])
    return [v for v in dag.parents if earliest[v] == rank[v]]
