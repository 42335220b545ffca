"""Times contenders on the same work with pytest-benchmark, and prints their ratios to hdfast."""

import os
import platform
from collections import defaultdict

import pytest

# Peers get one thread, as hdfast does. This must come before they are imported.
for variable in ("OMP", "MKL", "OPENBLAS"):
    os.environ[f"{variable}_NUM_THREADS"] = "1"

MOST_GROWTH = 12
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
    ours = {work: seconds.pop("hdfast") for work, seconds in SECONDS.items() if "hdfast" in seconds}
    worst_first = sorted(
        ours, key=lambda work: min(SECONDS[work].values(), default=1e9) / ours[work]
    )
    for work in worst_first:
        peers = sorted(SECONDS[work].items(), key=lambda item: item[1])
        ratios = ", ".join(f"{who} {time / ours[work]:,.1f}x" for who, time in peers)
        terminalreporter.write_line(f"{work:<56}{duration(ours[work]):>9}  {ratios}")
    for work, seconds in ours.items():
        usual = ours.get(work.replace("ten times", "usual"), seconds)
        if seconds > MOST_GROWTH * usual:
            LINES.append(f"{work} took {seconds / usual:.0f} times as long as the usual size")
    for line in LINES:
        terminalreporter.write_line(line)
