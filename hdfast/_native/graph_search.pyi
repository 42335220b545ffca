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
    def score(self, members: AnyArray) -> float: ...

def enumerate_graphs(
    prior: _Prior, scores: Floats, workers: int | None
) -> tuple[AnyArray, Floats]: ...
def moral_parents(packed: AnyArray, n: int) -> AnyArray: ...

class Chain:
    best: AnyArray
    current: AnyArray
    steps: int
    work: int
    best_log_posterior: float
    def __init__(
        self, prior: _Prior, scores: Scores, start: AnyArray, powers: Floats, seed: int
    ) -> None: ...
    def copy_current_to(self, level: int) -> None: ...
    def go_to_best(self) -> None: ...
    def set_landmarks(self, packed: AnyArray) -> None: ...
    def weigh(self, watch: Watch) -> None: ...
    def walk(self, power: float, steps: int, work: int, watch: Watch) -> None: ...
    def sweep(
        self, kept: int, steps_each: int, thin: int, watch: Watch
    ) -> tuple[AnyArray, AnyArray, Floats, Integers]: ...
    def polish(self, work: int, work_on_cliques: int, watch: Watch) -> None: ...
