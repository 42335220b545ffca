"""Reading a network in the Bayesian Interchange Format."""

import math
import os
import re
from itertools import count, product
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.limits import fits, quantity
from hdfast.data.states import Labels, States, as_states
from hdfast.graphs.names import Variables, distinct, listing, select
from hdfast.io.bif_text import BifText, Block
from hdfast.io.compression import decompressing
from hdfast.networks.joint import ROUNDED_SUM
from hdfast.networks.network import Network

_TYPE = re.compile(r"type\s+discrete\s*\[\s*([0-9]{1,9})\s*\]\s*\{([^{}]*)\}")
_ENTRY = re.compile(r"(?:\(([^()]*)\)|(table|default)\b)([-+0-9.eE,\s]*)")


def read_bif(path: str | os.PathLike[str]) -> Network:
    """A `Network` from a UTF-8 BIF file, plain or compressed.

    Names and labels are text, and probabilities are doubles. A row that is missing, repeated or of
    the wrong length is an error.
    """
    with open(os.fspath(path), "rb") as file:
        content = decompressing(file, path).read()
    try:
        return parse_bif(content.decode("utf-8-sig"))
    except ValueError as error:
        cause = "the file is not UTF-8 text" if isinstance(error, UnicodeError) else error
        raise ValueError(f"{os.fspath(path)}: {cause}") from None


def parse_bif(content: str) -> Network:
    text = BifText(content)
    blocks, labels = list(text.blocks()), {}
    for block in blocks:
        if block.kind == "variable":
            name = ",".join(text.names(block.head, 1))
            if name in labels:
                raise text.error(block.place, f"the variable {name!r} is declared twice")
            labels[name] = _labels(text, block, name)
    if not labels:
        raise ValueError("the file declares no variable")
    states, parents, tables = as_states(labels), {}, {}
    for block in blocks:
        if block.kind == "probability":
            *given, name = family = _family(text, block, states)
            if name in tables:
                raise text.error(block.place, f"{name!r} has a second probability block")
            parents[name], tables[name] = given, _table(text, block, states, family)
    if lacking := [v for v in states if v not in tables]:
        raise ValueError(f"there is no probability block for {listing(lacking)}")
    return Network._from_rounded({v: parents[v] for v in states}, states, tables)


def _labels(text: BifText, block: Block, name: str) -> list[str]:
    statements = [statement for statement, _ in text.statements(block)]
    if len(statements) != 1 or not (match := _TYPE.fullmatch(statements[0])):
        raise text.error(block.place, f"{name!r} needs one 'type discrete [ k ] {{ states }};'")
    labels = text.names(match[2], int(match[1]))
    if len(labels) != int(match[1]) or not all(map(str.strip, match[2].split(","))):
        cause = f"{name!r} is to have {match[1]} states, but lists {listing(labels)}"
        raise text.error(block.place, cause)
    return labels


def _family(text: BifText, block: Block, states: States) -> Variables:
    own, bar, given = block.head[1:-1].partition("|")
    names = text.names(own)
    if block.head[:1] + block.head[-1:] != "()" or not names or (bar and len(names) > 1):
        raise text.error(block.place, "expected 'probability ( variable | parents )'")
    try:
        return select(distinct([*names[1:], *text.names(given), names[0]], "the block"), states)
    except ValueError as error:
        raise text.error(block.place, str(error)) from None


def _table(text: BifText, block: Block, states: States, family: Variables) -> Floats:
    (*parents, name), shape = family, states.shape(family)
    if not fits(4 * (cells := math.prod(shape)), None) or len(shape) > 60:
        raise text.error(block.place, f"{name!r} has {quantity(cells)} cells, too many to hold")
    statements = list(text.statements(block))
    # Listing the rows pays only if the block has about as many.
    row_numbers = {}
    if cells <= shape[-1] * len(statements):
        row_numbers = dict(zip(product(*map(states.__getitem__, parents)), count()))
    # By row number, or by keyword.
    entries: dict[Any, list[float]] = {}
    for statement, place in statements:
        try:
            if (match := _ENTRY.fullmatch(statement)) is None:
                raise ValueError("expected '(states)', 'table' or 'default', and then numbers")
            given, key, numbers = match.groups()
            if key is None:
                labels = tuple(text.names(given, len(parents)))
                if (key := row_numbers.get(labels)) is None:
                    key = _row_number(labels, states, parents)
            if key in entries or (entries and (key == "table" or "table" in entries)):
                raise ValueError("that row is repeated")
            is_one_row = key != "table"
            entries[key] = _probabilities(numbers, shape[-1] if is_one_row else cells, is_one_row)
        except ValueError as error:
            shown = " ".join(statement[:60].split())
            raise text.error(place, f"in the table of {name!r}, at {shown!r}: {error}") from None

    if "table" in entries:  # The variable's own state changes slowest.
        rows = np.array(entries["table"]).reshape(shape[-1], -1).T
    else:
        default, n_rows = entries.pop("default", None), cells // shape[-1]
        if default is None and len(entries) < n_rows:
            absent = next(row for row in range(n_rows) if row not in entries)
            cell = states.describe_cell(family[:-1], map(int, np.unravel_index(absent, shape[:-1])))
            cause = f"the table of {name!r} has no row" + (f" for {cell}" if cell else "")
            raise text.error(block.place, cause)
        if len(entries) == n_rows:
            rows = np.array([entries[row] for row in range(n_rows)])
        else:
            rows = np.full((n_rows, shape[-1]), default)
            rows[list(entries)] = np.reshape(list(entries.values()), (-1, shape[-1]))
    return rows.reshape(shape)


def _probabilities(numbers: str, length: int, is_one_row: bool) -> list[float]:
    values = list(map(float, numbers.replace(",", " ").split()))
    if numbers.count(",") >= (len(values) or 1):
        raise ValueError("a number is missing between its commas")
    if "-" in numbers and min(values) < 0:
        raise ValueError("a probability is negative")
    if len(values) != length:
        raise ValueError(f"it has {len(values)} probabilities, and needs {length}")
    if is_one_row and not abs(sum(values) - 1) <= ROUNDED_SUM:
        raise ValueError(f"the row sums to {sum(values):g}, and must sum to 1")
    return values


def _row_number(labels: Labels, states: States, parents: list[str]) -> int:
    if len(labels) != len(parents):
        raise ValueError(f"the row needs a state for each of its parents ({listing(parents)})")
    number = 0
    for label, parent in zip(labels, parents, strict=True):
        if (code := states.codes[parent].get(label)) is None:
            raise ValueError(
                f"{label!r} is not a state of {parent!r}, which has {listing(states[parent])}"
            )
        number = number * len(states[parent]) + code
    return number
