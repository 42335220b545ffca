"""A query on fresh draws of just the rows that it reads."""

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hdfast._native.arrays import Floats, Integers
from hdfast._native.draws import Sampler
from hdfast._native.programs import DrawnProgram
from hdfast.data.limits import fits, quantity, too_large
from hdfast.graphs.names import Variables
from hdfast.laws.law import DrawOptions
from hdfast.laws.rows import SAMPLER_DOUBLES
from hdfast.networks.buckets import relevant_tables
from hdfast.networks.plans import query_program
from hdfast.networks.program import Factor, Shifts, strides_of
from hdfast.networks.question import Question, require_room_to_run
from hdfast.networks.structure import Structure

if TYPE_CHECKING:
    from hdfast.laws.drawable import DrawableLaw

# Scattered cells take more random bits each, so beyond this share it is quicker to draw them all.
SELECTED_SHARE = 0.75
# The product of this many probabilities is likely to underflow, so it is taken in logs at once.
MANY_OBSERVED = 150
# Past this size a model's parameters are gathered table by table, and never stored whole.
LARGE_MODEL = 1 << 20
# No machine can draw all of such a model, so there are no whole draws to agree with.
ENORMOUS_MODEL = 1 << 36


class _Plan:
    """The rows are those in which the observed parents have their observed states."""

    def __init__(self, structure: Structure, variables: Variables, observed: Variables) -> None:
        self.structure, self.observed = structure, {v: i for i, v in enumerate(observed)}
        self.places, self.cells = {}, 0
        for v in relevant_tables(structure.dag, variables, self.observed, positive=True):
            axes = (*(u for u in structure.dag.parents[v] if u not in self.observed), v)
            self.places[v] = Factor(axes, self.cells)
            self.cells += math.prod(structure.states.shape(axes))
        self.whole = self.cells > SELECTED_SHARE * min(structure.layout.cells, ENORMOUS_MODEL)
        self.use_logs = sum(v in self.observed for v in self.places) > MANY_OBSERVED
        places = None if self.whole else self.places
        self.program = query_program(structure, variables, observed, True, places)

    @cached_property
    def runs(self) -> Integers:
        shapes = [self.structure.states.shape(table.scope) for table in self.places.values()]
        return np.array([(math.prod(shape[:-1]), shape[-1]) for shape in shapes], np.int64)

    @cached_property
    def _first_positions(self) -> tuple[Integers, Shifts]:
        structure, tables, shifts = self.structure, [], []
        for i, (v, table) in enumerate(self.places.items()):
            strides = strides_of(structure.states, structure.dag._family(v))
            cells = np.array([structure.offset_of(v)])
            for u in table.scope:
                cells = np.add.outer(cells, np.arange(len(structure.states[u])) * strides.pop(u))
                cells = cells.ravel()
            tables.append(cells)
            shifts += [(i, self.observed[u], stride) for u, stride in strides.items()]
        return np.concatenate(tables), Shifts.of(shifts)

    def positions(self, codes: list[int]) -> Integers:
        """Of the cells, in a whole draw."""
        first, shifts = self._first_positions
        moves = shifts.applied(np.zeros(len(self.places), np.int64), codes)
        return first + moves.repeat(self.runs.prod(1))


def fill_query(
    law: "DrawableLaw",
    question: Question,
    draws: DrawOptions,
    out: Floats,
    max_bytes: float | None,
) -> None:
    structure, evidence = law._structure, question.evidence
    key = question.variables, evidence.variables
    plan = structure.layout.remembered(("drawn", key), lambda: _Plan(structure, *key))
    require_room_to_run(plan.program, len(out), question, max_bytes)
    cells = law.n_cells if plan.whole else plan.cells
    if not fits(doubles := SAMPLER_DOUBLES * cells, max_bytes):
        what = f"drawing the {quantity(cells)} cells that {question} needs"
        raise too_large(what, doubles, max_bytes, "Use a sparser graph")
    sampler = law._rows().sampler if plan.whole else _sampler(law, plan, evidence.codes, max_bytes)
    program, use_logs = plan.program.given(evidence.codes), plan.use_logs or draws.log
    DrawnProgram(program, sampler, draws.key, draws.start, use_logs, draws.log).fill(
        out, draws.picks, draws.workers
    )


def _sampler(law: "DrawableLaw", plan: _Plan, codes: list[int], max_bytes: float | None) -> Sampler:
    if law.n_cells <= LARGE_MODEL:
        positions = plan.positions(codes)
        alpha = law._rows().alpha[positions]
    else:
        tables = []
        for v in plan.places:
            parents = plan.structure.dag.parents[v]
            rows = [codes[plan.observed[u]] if u in plan.observed else slice(None) for u in parents]
            tables.append(law._family_table(v, max_bytes)[tuple(rows)].ravel())
        alpha = np.concatenate(tables)
        if law.n_cells > ENORMOUS_MODEL:
            return Sampler(alpha, plan.runs)
        positions = plan.positions(codes)
    all_ones = alpha[0] == 1 and bool((alpha == 1).all()) and _all_ones(law)
    return Sampler(alpha, plan.runs, (positions, law.n_cells, all_ones))


def _all_ones(law: "DrawableLaw") -> bool:
    """Such a law is drawn by another method."""
    return fits(SAMPLER_DOUBLES * law.n_cells, None) and bool((law._rows().alpha == 1).all())
