"""Exact Bayesian inference for discrete graphical models under the hyper-Dirichlet prior."""

from hdfast import reference
from hdfast._native.draws import random_key
from hdfast._native.embedding import get_include
from hdfast._native.kernels import C_API as _C_API  # noqa: F401
from hdfast._native.kernels import instruction_set
from hdfast.data.column import MissingValueError
from hdfast.data.counts import Counts
from hdfast.data.dataset import Dataset
from hdfast.data.limits import TooLargeError
from hdfast.data.replicates import Replicates
from hdfast.graphs.chordal import ChordalGraph
from hdfast.graphs.cycles import NotChordalError
from hdfast.graphs.dag import Dag
from hdfast.graphs.family import DagFamily
from hdfast.inference.diagnostics import ConvergenceWarning, Diagnostics
from hdfast.inference.graph_posterior import GraphPosterior
from hdfast.inference.independence import check_independence
from hdfast.inference.learning import graph_posterior
from hdfast.inference.missing_data import MissingDataPosterior, missing_data_posterior
from hdfast.io.bif import read_bif
from hdfast.io.files import read
from hdfast.laws.dag_dirichlet import DagDirichlet
from hdfast.laws.dirichlet import Dirichlet
from hdfast.laws.hyper_dirichlet import HyperDirichlet
from hdfast.laws.p_dirichlet import PDirichlet
from hdfast.networks.joint import is_markov
from hdfast.networks.network import Network
from hdfast.networks.result import QueryResult
from hdfast.networks.summary import Summary, summary

__version__ = "0.1.0"

__all__ = [
    "ChordalGraph",
    "ConvergenceWarning",
    "Counts",
    "Dag",
    "DagDirichlet",
    "DagFamily",
    "Dataset",
    "Diagnostics",
    "Dirichlet",
    "GraphPosterior",
    "HyperDirichlet",
    "MissingDataPosterior",
    "MissingValueError",
    "Network",
    "NotChordalError",
    "PDirichlet",
    "QueryResult",
    "Replicates",
    "Summary",
    "TooLargeError",
    "check_independence",
    "get_include",
    "graph_posterior",
    "instruction_set",
    "is_markov",
    "missing_data_posterior",
    "random_key",
    "read",
    "read_bif",
    "reference",
    "summary",
]
