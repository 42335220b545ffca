"""Variable elimination: which tables matter, in what order variables go, and the steps."""

from collections.abc import Callable, Collection, Container, Iterable, Sequence

from hdfast.data.limits import TooLargeError, quantity
from hdfast.graphs.dag import Dag
from hdfast.graphs.elimination import Elimination, eliminate
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.program import ONE, Factor, ProgramWriter
from hdfast.networks.structure import Structure

# No machine has room for this, so the search for an order stops there.
MOST_CELLS = 1 << 40


def _reachable(first: Iterable[Variable], onward: Callable[[Variable], Variables]) -> set[Variable]:
    found = set(first)
    waiting = list(found)
    while waiting:
        fresh = set(onward(waiting.pop())) - found
        found |= fresh
        waiting += fresh
    return found


def relevant_tables(
    dag: Dag, variables: Variables, observed: Collection[Variable], positive: bool
) -> list[Variable]:
    """The variables whose tables decide a query. Any but an ancestor's sums to 1.

    A table that the evidence cuts off from the query is a constant factor, which can be left out
    if it is known to be `positive`.
    """
    ancestors = _reachable((*variables, *observed), dag.parents.__getitem__)
    if positive and observed:
        children: dict[Variable, list[Variable]] = {v: [] for v in ancestors}
        for v in ancestors:
            for parent in dag.parents[v]:
                children[parent].append(v)

        def sharing_a_hidden_variable(v: Variable) -> Variables:
            hidden = [u for u in dag._family(v) if u not in observed]
            return (*hidden, *(child for u in hidden for child in children.pop(u, ())))

        ancestors = _reachable(variables, sharing_a_hidden_variable)
    return sorted(ancestors, key=dag._rank.__getitem__)


def hidden_order(
    structure: Structure,
    tables: Iterable[Variable],
    hidden: Sequence[Variable],
    kept: Container[Variable],
) -> tuple[list[Variables], Elimination]:
    """Each `hidden` variable that is not `kept`, with its neighbours when it goes."""
    dag = structure.dag
    hidden = sorted(hidden, key=dag._depth.__getitem__)
    number = {variable: i for i, variable in enumerate(hidden)}
    keep = {i for variable, i in number.items() if variable in kept}
    if len(keep) == len(hidden):
        return [], Elimination([], 0)
    neighbours: list[set[int]] = [set() for _ in hidden]
    for variable in tables:
        scope = [number[u] for u in dag._family(variable) if u in number]
        for i in scope:
            neighbours[i].update(scope)
    order = eliminate(neighbours, structure.states.shape(hidden), keep, MOST_CELLS)
    return [tuple(hidden[i] for i in family) for family in order.families], order


def buckets_for(
    structure: Structure,
    tables: list[Variable],
    variables: Variables,
    observed: Container[Variable],
) -> list[Variables]:
    hidden = [v for v in tables if v not in observed]
    buckets, order = hidden_order(structure, tables, hidden, set(variables))
    if order.cells > MOST_CELLS:
        raise TooLargeError(
            f"the network is too densely joined for this query, which needs tables of at least "
            f"{quantity(order.cells)} cells ({order.cells / 2**37:,.0f} TiB). Use a sparser "
            "graph, or give evidence that cuts it apart"
        )
    return buckets


def sum_out(
    writer: ProgramWriter,
    tables: list[Variable],
    buckets: list[Variables],
    variables: Variables,
    before_summing: Callable[[Factor], None] | None = None,
) -> Factor:
    """The product of the tables, over `variables`.

    `before_summing` sees each bucket's product, whose last axis is the variable that goes.
    """
    # A factor waits in the bucket of its first variable to go. The last bucket is the result.
    turn = {bucket[0]: i for i, bucket in enumerate(buckets)}

    def bucket_of(scope: Iterable[Variable]) -> int:
        return min((turn[v] for v in scope if v in turn), default=len(buckets))

    unread: list[list[Variable]] = [[] for _ in range(len(buckets) + 1)]
    messages: list[list[Factor]] = [[] for _ in unread]
    for variable in tables:
        unread[bucket_of(writer.structure.dag._family(variable))].append(variable)

    def combine(i: int, scope: Variables) -> Factor:
        return writer.combine([*map(writer.read, unread[i]), *messages[i]], scope)

    for i, bucket in enumerate(buckets):
        others = bucket[1:]
        if before_summing is None:
            message = combine(i, others)
        else:
            before_summing(product := combine(i, (*others, bucket[0])))
            message = writer.multiply(product, ONE, others)
            writer.release(product)
        messages[bucket_of(others)].append(message)
    return combine(len(buckets), variables)
