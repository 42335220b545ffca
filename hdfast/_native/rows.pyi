from typing import Protocol

from hdfast._native.arrays import Floats, Integers
from hdfast._native.counting import Counter
from hdfast._native.kernels import Watch

class RowTooLargeError(ValueError): ...

class _Graph(Protocol):
    @property
    def table_of(self) -> Integers: ...
    @property
    def order(self) -> Integers: ...
    @property
    def child_starts(self) -> Integers: ...
    @property
    def children(self) -> Integers: ...

class RowWork:
    def __init__(
        self,
        columns: Counter,
        graph: _Graph,
        values: Floats,
        n_rows: int,
        address: tuple[int, int, int] = ...,
    ) -> None: ...
    def simulate(self, workers: int | None) -> None: ...
    def solve(
        self,
        turn: Integers,
        max_bytes: float,
        workers: int | None,
        target: int = ...,
    ) -> Floats: ...
    def impute(
        self,
        turn: Integers,
        max_bytes: float,
        filled: Counter,
        counts: Floats,
        alike: Integers,
        first: int,
        end: int,
        watch: Watch,
    ) -> None: ...

def state_of_uniform(probabilities: Floats, uniform: int) -> int: ...
