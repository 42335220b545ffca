"""Running a program on a batch of networks without losing any to underflow."""

from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.draws import Sampler
from hdfast._native.programs import SAFE_SUM, run_program
from hdfast._native.threads import split
from hdfast.networks.program import Program

REDONE_CELLS = 1 << 21


class Origin(NamedTuple):
    """Which draws a batch holds. A probability that underflowed can be drawn again as its log."""

    sampler: Sampler
    key: int
    start: int
    picks: AnyArray | None = None  # Offsets from `start`, if the batch was indexed.
    conversions: tuple[Program, ...] = ()  # To other DAGs, since the draw.

    def logs(self, rows: AnyArray, values: Floats) -> Floats:
        """The logs of `values`, which are the batch's `rows`."""
        draws = rows if self.picks is None else self.picks[rows]
        logs = np.empty((len(rows), self.sampler.cells))
        breaks = [0, *(np.flatnonzero(np.diff(draws) != 1) + 1).tolist(), len(draws)]
        for first, end in zip(breaks, breaks[1:], strict=False):  # noqa: RUF007
            self.sampler.fill(self.key, self.start + int(draws[first]), True, logs[first:end], 1)
        for program in self.conversions:
            logs = run_program(program, logs, True, True, True, 1)[0]
        # Memory given as `out` may since have been filled with other draws.
        if not (abs(np.exp(logs) - values) <= 1e-9).all():
            with np.errstate(divide="ignore"):
                return np.log(values)
        return logs


def evaluate(
    program: Program, values: Floats, log: bool, origin: Origin | None, workers: int | None
) -> Floats:
    """A row of results for each row of `values`. A result that is 0/0 even in logs is NaN."""
    results, least = run_program(program, values, log, log, log, workers)
    if log or not len(least) or (least[0] if len(least) == 1 else least.min()) >= SAFE_SUM:
        return results
    unsafe = np.flatnonzero(least < SAFE_SUM)
    for first, end in split(len(unsafe), max(REDONE_CELLS // values.shape[1], 1)):
        rows = unsafe[first:end]
        redone = values[rows] if origin is None else origin.logs(rows, values[rows])
        results[rows] = run_program(program, redone, True, origin is not None, False, workers)[0]
    return results
