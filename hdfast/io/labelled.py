"""Draws and chains as xarray and ArviZ objects. Names become text, and labels stay as they are."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.states import Labels
from hdfast.graphs.names import Variable, as_texts
from hdfast.networks.display import pandas_index
from hdfast.networks.network import Network
from hdfast.networks.result import QueryResult


def _coordinates(states: Mapping[Variable, Labels], draws: int | None) -> dict[str, Any]:
    # These two name the leading axes, here and in ArviZ.
    axes = as_texts([f"{v}_" if v in ("chain", "draw") else v for v in states], "the variables")
    leading = {} if draws is None else {"draw": np.arange(draws)}
    labels = zip(axes, states.values(), strict=True)
    return leading | {axis: pandas_index({axis: own}) for axis, own in labels}


def result_array(result: QueryResult) -> Any:
    import xarray

    draws = len(result) if len(result.shape) > len(result.variables) else None
    coords, name = _coordinates(result.states, draws), "log_p" if result.log else "p"
    return xarray.DataArray(
        np.asarray(result), coords, list(coords), name, {"query": result._title()}
    )


def network_dataset(network: Network) -> Any:
    import xarray

    states, start = network.states, "log_p" if network.log else "p"
    coords = _coordinates(states, network.size)
    leading = list(coords)[: network.size is not None]
    axis_of = dict(zip(states, list(coords)[len(leading) :], strict=True))
    tables = {
        f"{start}({text})": ([*leading, *map(axis_of.get, network.dag._family(v))], network.cpt(v))
        for v, text in zip(states, as_texts(states, "the variables"), strict=True)
    }
    return xarray.Dataset(tables, coords)


def independent_draws(labelled: Any) -> Any:
    if "draw" not in labelled.dims:
        raise ValueError("a single network has no draws for ArviZ; use law.sample(size)")
    draws = labelled.to_dataset() if hasattr(labelled, "to_dataset") else labelled
    return _for_arviz(draws.expand_dims(chain=[0]))


def chains(traces: Mapping[str, Floats]) -> Any:
    import xarray

    if not traces:
        raise ValueError("this posterior is exact, so it has no chains")
    shape = next(iter(traces.values())).shape
    coords = {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])}
    return _for_arviz(xarray.Dataset({k: (list(coords), v) for k, v in traces.items()}, coords))


def _for_arviz(posterior: Any) -> Any:
    import arviz
    import xarray

    # From version 1, ArviZ works on xarray's own trees.
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(posterior=posterior)
    return xarray.DataTree.from_dict({"posterior": posterior})
