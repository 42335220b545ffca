"""Writing a network in the Bayesian Interchange Format."""

import io
import os
from collections.abc import Iterator
from itertools import product

from hdfast.graphs.names import as_texts
from hdfast.io.atomic import replacing
from hdfast.io.bif_text import written_name
from hdfast.io.compression import compressing
from hdfast.networks.network import Network


def write_bif(network: Network, path: str | os.PathLike[str]) -> None:
    network._require_single("a BIF file's network")
    with replacing(path) as file, io.TextIOWrapper(compressing(file, path), "utf-8") as text:
        text.writelines(_lines(network))


def _lines(network: Network) -> Iterator[str]:
    texts = map(written_name, as_texts(network.variables, "the variables"))
    names = dict(zip(network.variables, texts, strict=True))
    labels = {
        v: list(map(written_name, as_texts(states, f"the states of {v!r}")))
        for v, states in network.states.items()
    }
    yield "network unknown {\n}\n"
    for v, name in names.items():
        listed = ", ".join(labels[v])
        yield f"variable {name} {{\n  type discrete [ {len(labels[v])} ] {{ {listed} }};\n}}\n"
    for v, name in names.items():
        parents = network.dag.parents[v]
        given = " | " + ", ".join(names[u] for u in parents) if parents else ""
        yield f"probability ( {name}{given} ) {{\n"
        rows = network.cpt(v).reshape(-1, len(labels[v]))
        for cell, row in zip(product(*map(labels.__getitem__, parents)), rows, strict=True):
            start = f"({', '.join(cell)})" if parents else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};\n"
        yield "}\n"
