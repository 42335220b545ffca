"""Exact Bayesian inference for discrete graphical models under the hyper-Dirichlet prior."""

from hdfast import reference
from hdfast._native.kernels import instruction_set
from hdfast.data.dataset import Dataset
from hdfast.data.limits import TooLargeError
from hdfast.graphs.chordal import ChordalGraph
from hdfast.graphs.cycles import NotChordalError
from hdfast.graphs.dag import Dag
from hdfast.graphs.family import DagFamily
from hdfast.inference.independence import check_independence
from hdfast.io.files import read
from hdfast.laws.dag_dirichlet import DagDirichlet
from hdfast.laws.dirichlet import Dirichlet
from hdfast.laws.hyper_dirichlet import HyperDirichlet
from hdfast.laws.p_dirichlet import PDirichlet
from hdfast.networks.joint import is_markov
from hdfast.networks.network import Network
from hdfast.networks.result import QueryResult
from hdfast.networks.summary import Summary

__version__ = "0.1.0"

__all__ = [
    "ChordalGraph",
    "Dag",
    "DagDirichlet",
    "DagFamily",
    "Dataset",
    "Dirichlet",
    "HyperDirichlet",
    "Network",
    "NotChordalError",
    "PDirichlet",
    "QueryResult",
    "Summary",
    "TooLargeError",
    "check_independence",
    "instruction_set",
    "is_markov",
    "read",
    "reference",
]
