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


def _array(values: Floats, states: Mapping[Variable, Labels], name: str) -> Any:
    import xarray

    # These two name the leading axes, here and in ArviZ.
    texts = [f"{v}_" if v in ("chain", "draw") else v for v in states]
    axes = as_texts(texts, "the variables")
    coords = {
        axis: pandas_index({axis: labels})
        for axis, labels in zip(axes, states.values(), strict=True)
    }
    if values.ndim > len(axes):
        coords = {"draw": np.arange(len(values))} | coords
    return xarray.DataArray(values, coords, list(coords), name)


def result_array(result: QueryResult) -> Any:
    array = _array(np.asarray(result), result.states, "log_p" if result.log else "p")
    return array.assign_attrs(query=result._title())


def network_dataset(network: Network) -> Any:
    import xarray

    states, start = network._structure.states, "log_p" if network.log else "p"
    arrays = [
        _array(network.cpt(v), states.among(network.dag._family(v)), f"{start}({text})")
        for v, text in zip(states, as_texts(states, "the variables"), strict=True)
    ]
    return xarray.Dataset({array.name: array for array in arrays})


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
