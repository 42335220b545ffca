"""Pictures, with matplotlib. Each function draws on `ax`, or on a new figure, and returns it."""

from hdfast.plot.draws import densities, intervals, traces
from hdfast.plot.graphs import edge_probabilities, graph, junction_tree

__all__ = ["densities", "edge_probabilities", "graph", "intervals", "junction_tree", "traces"]
