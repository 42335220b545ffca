from typing import Protocol

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.counting import Counter
from hdfast._native.kernels import Watch

MOST_VARIABLES: int
MOST_ENUMERATED: int
CHORDAL_GRAPHS: tuple[int, ...]

class _Prior(Protocol):
    required_sets: AnyArray
    forbidden_sets: AnyArray
    largest_clique: int
    edge_log_odds: float

class Scores:
    def __init__(
        self, columns: Counter, weights: Floats | None, ess: float, cache_bytes: int
    ) -> None: ...
    def forget(self) -> None: ...
    def of(self, members: AnyArray) -> float: ...

def enumerate_graphs(
    prior: _Prior, scores: Floats, workers: int | None
) -> tuple[AnyArray, Floats]: ...
def moral_parents(packed: AnyArray, n: int) -> AnyArray: ...

class Chain:
    best: AnyArray
    steps: int
    work: int
    best_log_posterior: float
    def __init__(
        self, prior: _Prior, scores: Scores, start: AnyArray, edges: int, powers: Floats, seed: int
    ) -> None: ...
    def copy_level(self, source: int, target: int) -> None: ...
    def set_landmarks(
        self, packed: AnyArray, log_likelihoods: Floats, cumulative_weights: Floats
    ) -> None: ...
    def walk(self, power: float, steps: int, work: int, watch: Watch) -> None: ...
    def sweep(
        self, kept: int, steps_each: int, thin: int, watch: Watch
    ) -> tuple[AnyArray, AnyArray, Floats, Integers]: ...
    def polish(self, work: int, watch: Watch) -> None: ...
