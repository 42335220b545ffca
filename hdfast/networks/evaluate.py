"""Running a program on a batch of networks without losing any to underflow."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.draws import Sampler
from hdfast._native.programs import LEAST_EXACT, SAFE_SUM, run_program
from hdfast._native.threads import split
from hdfast.networks.program import Program

REDONE_CELLS = 1 << 21


@dataclass(slots=True)
class Run:
    """The draws in some memory. Views share it, and so follow when that is drawn into again."""

    sampler: Sampler
    key: int
    start: int


class Origin(NamedTuple):
    """Which draws a batch holds. A probability that underflowed can be drawn again as its log."""

    run: Run
    picks: AnyArray | None = None  # Offsets from `start`, if the batch was indexed.
    conversions: tuple[Program, ...] = ()  # To other DAGs, since the draw.

    def of_a_copy(self) -> "Origin":
        return self._replace(run=replace(self.run))

    def logs(self, rows: AnyArray, values: Floats) -> Floats:
        """The logs of `values`, which are the batch's `rows`."""
        run, draws = self.run, rows if self.picks is None else self.picks[rows]
        logs = np.empty((len(rows), run.sampler.cells))
        breaks = [0, *(np.flatnonzero(np.diff(draws) != 1) + 1).tolist(), len(draws)]
        for first, end in zip(breaks, breaks[1:], strict=False):  # noqa: RUF007
            run.sampler.fill(run.key, run.start + int(draws[first]), True, logs[first:end], 1)
        for program in self.conversions:
            logs = run_program(program, logs, 1, use_logs=True, are_logs=True, write_logs=True)[0]
        # An array given as `out` may since have been filled with other draws.
        if not (abs(np.exp(logs) - values) <= 1e-6 * values + LEAST_EXACT).all():
            with np.errstate(divide="ignore"):
                return np.log(values)
        return logs


def evaluate(
    program: Program, values: Floats, log: bool, origin: Origin | None, workers: int | None
) -> Floats:
    """A row of results for each row of `values`. A result that is 0/0 even in logs is NaN."""
    results, least = run_program(
        program, values, workers, use_logs=log, are_logs=log, write_logs=log
    )
    if log or not len(least) or (least[0] if len(least) == 1 else least.min()) >= SAFE_SUM:
        return results
    unsafe = np.flatnonzero(least < SAFE_SUM)
    for first, end in split(len(unsafe), max(REDONE_CELLS // values.shape[1], 1)):
        rows = unsafe[first:end]
        redone = values[rows] if origin is None else origin.logs(rows, values[rows])
        results[rows] = run_program(
            program, redone, workers, use_logs=True, are_logs=origin is not None, write_logs=False
        )[0]
    return results
