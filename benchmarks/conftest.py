"""Times contenders on the same work with pytest-benchmark, and prints their ratios to hdfast."""

import os
import platform
import time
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
def duel():
    """`duel(title, ours, check, peer=, name=)` times hdfast and any peer by turns.

    `check` gets their results first.
    """

    def time_them(title, ours, check, peer=None, name="NumPy"):
        sides = {"hdfast": ours} | ({} if peer is None else {name: peer})
        seconds = {who: [] for who in sides}

        def timed(who):
            start, result = time.perf_counter(), sides[who]()
            seconds[who].append(time.perf_counter() - start)
            return result

        check(*map(timed, sides))
        # A side that takes seconds is timed just twice.
        while unfinished := [
            who for who, s in seconds.items() if sum(s[1:]) < (1 if len(s) < 4 else 0.05)
        ]:
            for who in unfinished:
                timed(who)
        SECONDS[" | ".join(title)] = {who: min(s) for who, s in seconds.items()}

    return time_them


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
        ratios = ", ".join(f"{who} {s / ours[work]:,.1f}x" for who, s in peers)
        terminalreporter.write_line(f"{work:<56}{duration(ours[work]):>9}  {ratios}")
    for work, seconds in ours.items():
        usual = work.replace("ten times", "usual")
        if seconds > MOST_GROWTH * ours.get(usual, seconds):
            peers = (f", {who} {s / SECONDS[usual][who]:.0f}" for who, s in SECONDS[work].items())
            LINES.append(f"{work} grew {seconds / ours[usual]:.0f} times{''.join(peers)}")
    for line in LINES:
        terminalreporter.write_line(line)
