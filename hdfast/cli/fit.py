"""``hdfast fit``: the posterior for a data file and a graph."""

import argparse
import csv
import json
import sys
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from hdfast._native.arguments import whole_number
from hdfast._native.arrays import Floats
from hdfast._native.threads import split, thread_count
from hdfast.data.limits import quantity
from hdfast.data.states import Labels, States, as_states
from hdfast.graphs.chordal import ChordalGraph
from hdfast.graphs.formula import write_formula
from hdfast.graphs.names import Variable, Variables, listing, select
from hdfast.io.files import read
from hdfast.laws.dirichlet import Dirichlet
from hdfast.laws.hyper_dirichlet import HyperDirichlet
from hdfast.laws.parameters import check_ess
from hdfast.networks.display import labelled_table
from hdfast.networks.summary import check_level, interval_names, summarise

MOST_LISTED_CELLS = 20_000
DRAWN_VALUES = 1 << 23

EXAMPLE = """\
example:
  hdfast fit examples/lizards.csv --graph "species:diameter + species:height" --weights count
"""


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "fit",
        help="the posterior for a data file and a graph",
        description="Prints the log marginal likelihood, and each clique's probabilities with\n"
        "credible intervals, under a hyper-Dirichlet prior.",
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("data", metavar="DATA", help="a CSV or TSV file with a header row")
    option("--graph", required=True, metavar="FORMULA", help='the cliques, such as "a:b + b:c"')
    option("--weights", metavar="COLUMN", help="the column that says how often a row counts")
    option("--ess", type=float, default=1.0, metavar="X", help="total prior weight (default 1)")
    option("--draws", type=int, default=10_000, metavar="N", help="for intervals (default 10000)")
    option("--seed", type=int, default=0, metavar="S", help="for the draws (default 0)")
    option("--level", type=float, default=0.95, metavar="P", help="of intervals (default 0.95)")
    option(
        "--states",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="a variable's states in order, seen or not; repeat for other variables",
    )
    option("--workers", type=int, metavar="N", help="threads (default: the usable cores)")
    option("--json", action="store_true", help="print JSON instead of tables")
    parser.set_defaults(run=run)


@dataclass
class CliqueReport:
    states: States
    columns: dict[str, Floats]  # Empty if the clique is too large to list.


def run(options: argparse.Namespace) -> str:
    whole_number(options.draws, "--draws", 2)
    whole_number(options.seed, "--seed", 0)
    check_ess(options.ess)
    check_level(options.level)
    workers = thread_count(options.workers)
    graph = ChordalGraph(options.graph)
    if options.weights in graph.variables:
        raise ValueError(f"{options.weights!r} cannot be both the weights and a variable")
    declared = dict(map(_declared_states, options.states))
    select(list(declared), graph.variables)

    data = read(
        options.data, declared, weights=options.weights, columns=graph.variables, workers=workers
    )
    prior = HyperDirichlet(graph, data.states, ess=options.ess)
    score = prior.log_marginal_likelihood(data, workers=workers)
    posterior = prior.update(data, workers=workers)
    rng = np.random.default_rng(options.seed)
    reports = [_report(posterior, clique, options, rng) for clique in graph.cliques]
    _mention_unused_columns(options, graph.variables)

    facts = {
        "graph": graph.formula,
        "rows": len(data),
        "observations": data.total,
        "ess": options.ess,
        "log_marginal_likelihood": score,
        "draws": options.draws,
        "seed": options.seed,
        "level": options.level,
    }
    return _as_json(facts, reports) if options.json else _as_text(facts, reports)


def _declared_states(text: str) -> tuple[Variable, Labels]:
    name, _, labels = text.partition("=")
    if not labels:
        raise ValueError(f"--states is {text!r}, and must look like height=low,high")
    return name.strip(), tuple(x.strip() for x in next(csv.reader([labels], skipinitialspace=True)))


def _mention_unused_columns(options: argparse.Namespace, variables: Variables) -> None:
    """Forgetting --weights would otherwise go unnoticed."""
    from hdfast.io.header import read_header

    used = (*variables, options.weights) if options.weights else variables
    if unused := [name for name in read_header(options.data).places(used) if name not in used]:
        hint = "" if options.weights else " (for a column of counts, use --weights)"
        print(f"hdfast: note: columns not used: {listing(unused)}{hint}", file=sys.stderr)


def _report(
    posterior: HyperDirichlet, clique: Variables, options: argparse.Namespace, rng: Any
) -> CliqueReport:
    states = as_states({v: posterior.states[v] for v in clique})
    if np.prod(states.cards, dtype=object) > MOST_LISTED_CELLS:
        return CliqueReport(states, {})
    # A clique's probabilities are Dirichlet, and stay so when cells are pooled. So they are drawn
    # a few at a time, with the rest as one cell.
    alpha = posterior.table(clique).ravel()
    bounds = np.empty((2, len(alpha)))
    for first, end in split(len(alpha), max(DRAWN_VALUES // options.draws, 1)):
        rest = alpha[:first].sum() + alpha[end:].sum()
        law = Dirichlet([*alpha[first:end], rest] if rest else alpha)
        draws = law.sample(options.draws, rng=rng, workers=options.workers)
        summary = summarise(draws[:, : end - first], {}, options.level)
        bounds[:, first:end] = summary.lower, summary.upper
    return CliqueReport(
        states, {"mean": alpha / alpha.sum(), "lower": bounds[0], "upper": bounds[1]}
    )


def _as_json(facts: dict[str, Any], reports: list[CliqueReport]) -> str:
    cliques = []
    for report in reports:
        rows = zip(product(*report.states.values()), *report.columns.values(), strict=True)
        keys = "labels", *report.columns
        cells = [dict(zip(keys, row, strict=True)) for row in rows] if report.columns else None
        cliques.append({"variables": report.states.variables, "cells": cells})
    return json.dumps(facts | {"cliques": cliques}, indent=2, allow_nan=False)


def _as_text(facts: dict[str, Any], reports: list[CliqueReport]) -> str:
    sections = [
        "Graph                    {graph}\n"
        "Observations             {observations:,.15g} in {rows:,} rows\n"
        "Prior weight (ess)       {ess:g}\n"
        "Log marginal likelihood  {log_marginal_likelihood:.6f}\n"
        "Intervals                from {draws:,} draws, seed {seed}".format(**facts)
    ]
    names = "mean", *interval_names(facts["level"])
    for report in reports:
        if report.columns:
            columns = dict(zip(names, report.columns.values(), strict=True))
            sections.append(str(labelled_table(report.states, columns)))
        else:
            cells = quantity(np.prod(report.states.cards, dtype=object))
            sections.append(
                f"{write_formula([report.states.variables])} has {cells} cells, too many to list."
            )
    return "\n\n".join(sections)
