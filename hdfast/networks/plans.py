"""Programs for a query, for many margins, and for a network given evidence."""

from collections.abc import Mapping

from hdfast.data.layout import Layout
from hdfast.graphs.dag import Dag
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.buckets import buckets_for, relevant_tables, sum_out
from hdfast.networks.program import ONE, Factor, Program, ProgramWriter
from hdfast.networks.structure import Structure


def query_program(
    structure: Structure,
    variables: Variables,
    observed: Variables,
    positive: bool,
    places: Mapping[Variable, Factor] | None = None,
) -> Program:
    writer = ProgramWriter(structure, observed, places)
    writer.write(_joint(writer, variables, positive), writer.cells(variables))
    return writer.finish()


def margins_program(structure: Structure, layout: Layout, conditional: bool) -> Program:
    """The joint probabilities of each table's variables, or those within each of its rows."""
    writer, dag = ProgramWriter(structure), structure.dag
    families = _family_margins(writer) if dag.is_moral else {}
    for table in layout.tables:
        if families and dag._is_complete(table.variables):
            margin = writer.multiply(families[dag._last(table.variables)], ONE, table.variables)
        else:
            margin = _joint(writer, table.variables, False)
        writer.write(margin, table.width if conditional else table.cells)
        writer.release(margin)
    return writer.finish()


def conditioning_program(structure: Structure, observed: Variables) -> tuple[Structure, Program]:
    """A network of the other variables given these, then a cell that is NaN if they cannot be.

    An ancestor of the evidence depends on those that were eliminated after it.
    """
    writer, dag, states = ProgramWriter(structure, observed), structure.dag, structure.states
    ancestors = relevant_tables(dag, (), writer.observed, False)
    buckets = buckets_for(structure, ancestors, (), writer.observed)
    parents = {bucket[0]: bucket[1:] for bucket in reversed(buckets)}
    unchanged = [v for v in dag.topological_order if v not in parents and v not in writer.observed]
    for v in unchanged:
        parents[v] = tuple(u for u in dag.parents[v] if u not in writer.observed)
    rest = states.among(v for v in states if v in parents)
    given = Structure._trusted(Dag._trusted(parents, tuple(parents)), rest)

    def write(table: Factor) -> None:
        writer.write(table, len(states[table.scope[-1]]), given.offset_of(table.scope[-1]))

    for v in unchanged:
        write(table := writer.read(v))
        writer.release(table)
    writer.write(sum_out(writer, ancestors, buckets, (), write), 1, given.layout.cells)
    return given, writer.finish()


def _family_margins(writer: ProgramWriter) -> dict[Variable, Factor]:
    """In a moral DAG the parents lie in an earlier family, so one pass finds every margin."""
    dag = writer.structure.dag
    families: dict[Variable, Factor] = {}
    for variable in dag.topological_order:
        factors = [writer.read(variable)]
        if parents := dag.parents[variable]:
            factors.append(writer.multiply(families[dag._last(parents)], ONE, parents))
        families[variable] = writer.combine(factors, dag._family(variable))
    return families


def _joint(writer: ProgramWriter, variables: Variables, positive: bool) -> Factor:
    structure = writer.structure
    tables = relevant_tables(structure.dag, variables, writer.observed, positive)
    buckets = buckets_for(structure, tables, variables, writer.observed)
    return sum_out(writer, tables, buckets, variables)
