from hdfast._native.arrays import AnyArray, Floats, Integers

class LogSum:
    value: float
    magnitude: float
    total: float
    least: float
    most: float
    diverges: bool

def log_rising_sum(a: Floats, n: AnyArray, workers: int | None) -> LogSum: ...
def precise_log_moment(a: Floats | None, n: Floats, runs: Integers) -> tuple[float, float]: ...
def row_sums(values: Floats, runs: Integers) -> Floats: ...
def fold(source: Floats, target: Floats, steps: Integers) -> None: ...
