"""The options that commands share."""

import argparse
import csv
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

from hdfast._native.arguments import whole_number
from hdfast._native.threads import thread_count
from hdfast.cli.output import note
from hdfast.data.states import Labels
from hdfast.graphs.names import Variable, Variables, listing
from hdfast.io.compression import plain_suffix
from hdfast.io.files import Scan
from hdfast.io.spelling import Spellings
from hdfast.laws.dirichlet import Dirichlet
from hdfast.laws.parameters import check_ess
from hdfast.networks.summary import check_level

Options = argparse.Namespace


def add_command(
    commands: Any, name: str, run: Callable[[Options], None], summary: str, example: str
) -> Any:
    parser = commands.add_parser(
        name,
        help=summary,
        description=run.__doc__.replace("\n    ", "\n") if run.__doc__ else summary,
        epilog=f"example:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(run=lambda options: run(_checked(options)))
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--workers", type=int, metavar="N", help="threads (default: the usable cores)"
    )
    return parser


def add_data_options(parser: Any) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a CSV, TSV or Parquet file, or - for standard input"
    )
    option = parser.add_argument_group("reading DATA").add_argument
    option("--weights", metavar="COLUMN", help="the column that says how often a row counts")
    option("--columns", metavar="A,B", help="the columns to read; with --no-header, their names")
    option(
        "--states",
        action="append",
        default=[],
        metavar="NAME=A,B",
        help="a variable's states in order, seen or not; repeat for other variables",
    )
    option("--header", action=argparse.BooleanOptionalAction, help="whether the file has one")
    option("--separator", metavar="C", help="by default a comma, semicolon, tab or pipe")
    option("--encoding", default="utf-8", metavar="NAME", help="(default utf-8)")
    option(
        "--no-screening",
        action="store_true",
        help="accept what looks like totals, IDs or measurements",
    )


def add_model_argument(parser: Any) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved posterior, or a BIF file")


def add_seed_option(parser: Any) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="S", help="(default 0)")


def add_interval_options(parser: Any) -> None:
    option = parser.add_argument
    option("--draws", type=int, default=10_000, metavar="N", help="for intervals (default 10000)")
    option("--level", type=float, default=0.95, metavar="P", help="of intervals (default 0.95)")
    add_seed_option(parser)


def add_output_option(parser: Any, what: str) -> None:
    parser.add_argument(
        "-o", "--output", metavar="FILE", help=f"write {what}: .csv, .tsv, .jsonl, .parquet or .npy"
    )


def _checked(options: Options) -> Options:
    """Mistakes are found before any long work."""
    given = vars(options)
    thread_count(options.workers)
    for name, least in (
        ("seed", 0),
        ("draws", 2 if "level" in given else 0),
        ("rows", 0),
        ("top", 0),
    ):
        whole_number(given.get(name, least), f"--{name}", least)
    check_level(given.get("level", 0.5))
    if given.get("ess") is not None:
        check_ess(options.ess)
    if given.get("output"):
        from hdfast.io.writers import format_of

        try:
            format_of(options.output)
        except ValueError as error:
            raise ValueError(
                f"{error}{'; for the posterior use --save' * ('save' in given)}"
            ) from None
    targets = [given[name] for name in ("output", "save") if given.get(name)]
    for i, target in enumerate(targets):
        os.stat(os.path.dirname(target) or ".")
        for other in *targets[:i], given.get("data"):
            if other and os.path.realpath(other) == os.path.realpath(target):
                raise ValueError(f"{target!r} is named twice, and would be written over")
    return options


def listed(text: str) -> list[str]:
    """Parted by commas, with quotes as in CSV."""
    try:
        return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]
    except csv.Error as error:
        raise ValueError(f"{text!r} cannot be read as a list: {error}") from None


def variable_named(text: str, variables: Any) -> Variable:
    by_text = {str(v): v for v in variables}
    if (name := Spellings(by_text).resolve(text.strip())) not in by_text:
        raise ValueError(f"{text!r} is not a variable; the variables are {listing(variables)}")
    return by_text[name]


def open_data(
    options: Options, variables: Variables | None, states: Mapping[Variable, Labels]
) -> Scan:
    """`variables` are the columns needed, or None for all."""
    declared = dict(states)
    for text in options.states:
        name, _, labels = text.partition("=")
        if not labels or states:
            raise ValueError(
                "a model has its own states, so leave out --states"
                if states
                else f"--states is {text!r}, and must look like height=low,high"
            )
        declared[name.strip() if variables is None else variable_named(name, variables)] = tuple(
            listed(labels)
        )
    if options.weights in (variables or ()):
        raise ValueError(f"{options.weights!r} cannot be both the weights and a variable")
    columns = listed(options.columns) if options.columns else None
    if variables is not None and options.header is not False:
        columns = list(variables)
    elif variables is not None and columns is None and not all(str(v).isdigit() for v in variables):
        raise ValueError("with --no-header, name the file's columns in order with --columns")
    return Scan(
        sys.stdin.buffer if options.data == "-" else options.data,
        declared,
        weights=options.weights,
        columns=columns or variables,
        header=options.header,
        separator="\t" if options.separator in ("\\t", "tab") else options.separator,
        encoding=options.encoding,
        screen=not options.no_screening,
        workers=options.workers,
    )


def mention_missing_values(data: Scan) -> None:
    if data._has_missing:
        note(
            "the data has missing values, so the missing-data posterior is used; no row is dropped"
        )


def load_model(path: str) -> Any:
    """A law on named variables, or a single network."""
    if plain_suffix(path) == ".bif":
        from hdfast.io.bif import read_bif

        return read_bif(path)
    from hdfast.io.saving import load

    if isinstance(law := load(path), Dirichlet):
        raise ValueError(
            f"{path} holds a plain Dirichlet, which has no variables; use it from Python"
        )
    return law
