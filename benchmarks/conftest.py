"""Times contenders on the same work with pytest-benchmark, and prints their ratios to hdfast."""

import os
import platform
from collections import defaultdict

import pytest

# Peers get one thread, as hdfast does. This must come before they are imported.
for variable in ("OMP", "MKL", "OPENBLAS"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

SECONDS, LINES = defaultdict(dict), []


@pytest.fixture
def race(benchmark):
    """`race(work, who, run, check)` times `run`, once `check` has accepted its result."""

    def time_it(work, who, run, check):
        check(run())
        benchmark.group = work
        benchmark(run)
        if benchmark.stats:
            SECONDS[work][who] = benchmark.stats["min"]

    return time_it


@pytest.fixture
def report():
    """`report(line)` adds a line to the summary."""
    return LINES.append


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter):
    import hdfast

    terminalreporter.section(
        f"times as long as hdfast ({platform.machine()}, {hdfast.instruction_set()})"
    )
    for work, seconds in SECONDS.items():
        if ours := seconds.pop("hdfast", None):
            peers = sorted(seconds.items(), key=lambda item: item[1])
            ratios = ", ".join(f"{who} {time / ours:,.1f}x" for who, time in peers)
            terminalreporter.write_line(f"{work:<48}{duration(ours):>9}  {ratios}")
    for line in LINES:
        terminalreporter.write_line(line)
