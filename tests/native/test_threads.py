import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hdfast as hd
from hdfast._native.threads import run_tasks


def test_results_keep_their_order_and_two_threads_work():
    both_started = threading.Barrier(2, timeout=30)

    def work(task):
        if task < 2:
            both_started.wait()
        return task

    assert run_tasks(work, range(100), 2) == list(range(100))


def test_a_failure_is_raised_and_stops_the_rest():
    done = []

    def work(task):
        done.append(1 // (task - 3))

    with pytest.raises(ZeroDivisionError):
        run_tasks(work, range(10**6), 4)
    assert len(done) < 10**6 - 1


def test_ctrl_c_stops_a_long_call():
    done = []

    def work(task):
        if task == 5:
            os.kill(os.getpid(), signal.SIGINT)
        done.append(hd.Dirichlet([1, 2]).sample(10_000))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_tasks(work, range(5_000), 2)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(done) < 5_000


def big_draw():
    return hd.Dirichlet([0.5, 2, 3]).sample(300_000, rng=1, workers=2)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_threads_work_after_fork():
    expected = big_draw()

    def child():
        os._exit(0 if np.array_equal(big_draw(), expected) else 1)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_one_law_serves_many_threads():
    law = hd.HyperDirichlet("a:b + b:c", {"a": 9, "b": 9, "c": 9})
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda seed: law.sample(2_000, rng=seed).cpt("c"), range(8)))
    for seed, table in enumerate(found):
        assert np.array_equal(table, law.sample(2_000, rng=seed, workers=1).cpt("c"))


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", True])
def test_bad_workers_are_refused_even_for_small_jobs(workers):
    law, prior = hd.Dirichlet([1, 2]), hd.HyperDirichlet("a", {"a": 2})
    for call in (
        lambda: law.sample(workers=workers),
        lambda: law.log_moment([1, 0], workers=workers),
        lambda: prior.update({"a": [0]}, workers=workers),
    ):
        with pytest.raises((ValueError, TypeError), match="workers"):
            call()


def run_with_simd(name):
    command = [sys.executable, "-c", "import hdfast; print(hdfast.instruction_set())"]
    environment = os.environ | {"HDFAST_SIMD": name}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_the_environment_chooses_the_instruction_set(simd):
    assert run_with_simd(simd).stdout == f"{simd}\n"


def test_an_unknown_instruction_set_is_refused():
    assert "HDFAST_SIMD is 'mmx', and this processor supports" in run_with_simd("mmx").stderr
