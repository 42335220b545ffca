"""Programs for a query, and for the margins of many sets of variables."""

from collections.abc import Iterable, Mapping

from hdfast.data.layout import Layout
from hdfast.graphs.dag import Dag
from hdfast.graphs.elimination import eliminate
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.program import ONE, Factor, Program, ProgramWriter
from hdfast.networks.structure import Structure


def query_program(
    structure: Structure, variables: Variables, evidence: Mapping[Variable, int]
) -> Program:
    writer = ProgramWriter(structure)
    writer.write(_joint(writer, variables, evidence), writer.cells(variables))
    return writer.finish()


def margins_program(structure: Structure, layout: Layout, conditional: bool) -> Program:
    """The joint probabilities of each table's variables, or those within each of its rows."""
    writer, dag = ProgramWriter(structure), structure.dag
    families = _family_margins(writer) if dag.is_moral else {}
    for table in layout.tables:
        if families and dag._is_complete(table.variables):
            margin = writer.multiply(families[dag._last(table.variables)], ONE, table.variables)
        else:
            margin = _joint(writer, table.variables, {})
        writer.write(margin, table.width if conditional else table.cells)
        writer.release(margin)
    return writer.finish()


def _family_margins(writer: ProgramWriter) -> dict[Variable, Factor]:
    """In a moral DAG the parents lie in an earlier family, so one pass finds every margin."""
    dag = writer.structure.dag
    families: dict[Variable, Factor] = {}
    for variable in dag.topological_order:
        factors = [writer.read(variable, {})]
        if parents := dag.parents[variable]:
            factors.append(writer.multiply(families[dag._last(parents)], ONE, parents))
        families[variable] = writer.combine(factors, dag._family(variable))
    return families


def _ancestry(dag: Dag, variables: Iterable[Variable]) -> list[Variable]:
    found = dict.fromkeys(variables)
    waiting = list(found)
    while waiting:
        fresh = [parent for parent in dag.parents[waiting.pop()] if parent not in found]
        found.update(dict.fromkeys(fresh))
        waiting += fresh
    return sorted(found, key=dag._rank.__getitem__)


def _joint(writer: ProgramWriter, variables: Variables, evidence: Mapping[Variable, int]) -> Factor:
    """Variable elimination. Only ancestors matter: any other table sums to 1."""
    dag = writer.structure.dag
    relevant = _ancestry(dag, (*variables, *evidence))
    number = {variable: i for i, variable in enumerate(relevant)}
    scopes = [[number[u] for u in dag._family(v) if u not in evidence] for v in relevant]
    neighbours: list[set[int]] = [set() for _ in relevant]
    for scope in scopes:
        for i in scope:
            neighbours[i].update(scope)
    keep = {number[variable] for variable in (*variables, *evidence)}
    families = []
    if len(keep) < len(relevant):
        families = eliminate(neighbours, writer.states.shape(relevant), keep).families

    # A factor waits in the bucket of its first variable to go. The last bucket is the result.
    turn = {family[0]: i for i, family in enumerate(families)}

    def bucket_of(scope: Iterable[int]) -> int:
        return min((turn[i] for i in scope if i in turn), default=len(families))

    unread: list[list[Variable]] = [[] for _ in range(len(families) + 1)]
    messages: list[list[Factor]] = [[] for _ in unread]
    for variable, scope in zip(relevant, scopes, strict=True):
        unread[bucket_of(scope)].append(variable)

    def combine(bucket: int, scope: Variables) -> Factor:
        tables = [writer.read(variable, evidence) for variable in unread[bucket]]
        return writer.combine(tables + messages[bucket], scope)

    for bucket, (_, *others) in enumerate(families):
        messages[bucket_of(others)].append(combine(bucket, tuple(relevant[i] for i in others)))
    return combine(len(families), variables)
