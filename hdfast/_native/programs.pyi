from typing import Protocol

from hdfast._native.arrays import Floats, Integers

READ: int
MULTIPLY: int
WRITE: int

class _Plan(Protocol):
    @property
    def steps(self) -> Integers: ...
    @property
    def slots(self) -> int: ...
    @property
    def out_cells(self) -> int: ...
    @property
    def operations(self) -> int: ...

def run_program(
    plan: _Plan,
    values: Floats,
    use_logs: bool,
    are_logs: bool,
    write_logs: bool,
    workers: int | None,
) -> tuple[Floats, Floats]: ...
