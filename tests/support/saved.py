"""One law of each kind, with what each answers."""

import networkx as nx
import numpy as np

import hdfast as hd

STATES = {"b": ["no", "yes"], 7: [2.5, (1, "x"), True], ("c",): 2}
ROWS = {"b": ["no", "yes", "yes", "no"], 7: [True, 2.5, (1, "x"), 2.5], ("c",): [0, 1, 1, 1]}
HOLES = ROWS | {"b": ["no", None, "yes", "no"]}
EDGES = [(7, "b"), (("c",), 7)]


def laws():
    chain = hd.HyperDirichlet(EDGES, STATES, ess=0.1)
    arrows = hd.DagFamily.with_arrows(EDGES, [(7, "b")])
    weights = dict.fromkeys(arrows.free_variables, 3.0)
    wide = hd.HyperDirichlet(nx.complete_graph(70), dict.fromkeys(range(70), 2))
    return {
        "dirichlet": hd.Dirichlet([0.1, 2, 3]).update([1, 0, 4]),
        "prior": chain,
        "hyper": chain.update(hd.Dataset(ROWS, STATES, weights=[0.1, 2, 3, 4])),
        "tables": hd.HyperDirichlet(EDGES, STATES, ess=3, base=chain.update(ROWS).mean()).update(
            ROWS
        ),
        "sparse": wide.update(np.eye(70, dtype=int)[:3]),
        "dag": hd.DagDirichlet({7: [("c",), "b"]}, STATES).update(ROWS),
        "arrows": hd.PDirichlet.from_free_parameters(arrows, STATES, weights=weights).update(ROWS),
        "family": hd.PDirichlet(hd.DagFamily.characterizing(EDGES), STATES, ess=2),
        "missing": hd.missing_data_posterior(chain, HOLES, rng=0, draws=100),
        "graphs": hd.graph_posterior(ROWS, states=STATES, forbidden=[("b", ("c",))], ess=2),
        "chains": hd.graph_posterior(ROWS, states=STATES, method="mcmc", rng=0, tolerance=0.05),
        "imputing": hd.graph_posterior(HOLES, states=STATES, rng=0, tolerance=0.05),
    }


def answers(law):
    """These involve no random numbers."""
    if isinstance(law, hd.Dirichlet):
        return law.alpha.tolist()
    rows = ROWS if len(law.variables) == 3 else np.eye(70, dtype=int)[2:4]
    edges = law.edge_probabilities().ravel() if isinstance(law, hd.GraphPosterior) else []
    return [*law.log_predictive(rows).tolist(), *map(float, edges)]
