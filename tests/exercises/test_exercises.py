import errno
import os
import signal
import statistics
import subprocess
import sys
import time
import timeit
from datetime import datetime  # noqa: F401 (for `eval`)
from time import perf_counter

import course_utils as cu
from course_utils.exercises.checking import all_exercises
from course_utils.exercises.solutions import solutions_in

import pytest
from names import Names


def test_an_untouched_stub_raises_nothing(capsys):
    assert not cu.check("00-count-nodes", lambda model, operator: cu.todo())
    assert capsys.readouterr().out == "⬜ 00-count-nodes: not attempted yet\n"


def test_a_wrong_answer_stands_beside_the_target(capsys):
    assert not cu.check("00-count-nodes", lambda model, operator: 0)
    assert "yours:  0\n   target: 3\n   hint:" in capsys.readouterr().out


@pytest.mark.parametrize("result", [None, "three", [[1], [2, 3]], object(), {"n": 3}])
def test_an_answer_of_any_type_gets_feedback(result):
    assert cu.check("00-count-nodes", lambda *_: result).status == "failed"
    assert cu.check("08-median-latency", lambda *_: result).status == "failed"


def test_names_a_wrong_call():
    with pytest.raises(ValueError, match="no exercise 'typo'"):
        cu.check("typo", print)
    with pytest.raises(TypeError, match="without calling it"):
        cu.check("00-count-nodes", 3)


def test_a_fault_of_the_machine_is_not_the_learners_mistake(monkeypatch, capsys):
    def on_a_full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert cu.check("00-count-nodes", on_a_full_disk).status == "not checked"
    monkeypatch.setitem(sys.modules, "onnx", None)
    for name in ("ch00", "_models"):
        monkeypatch.delitem(sys.modules, f"course_utils.exercises.checks.{name}")
    assert cu.check("00-count-nodes", lambda *_: 0).status == "not checked"
    assert capsys.readouterr().out.count("not your answer") == 2


def test_in_a_fresh_kernel_a_missing_name_of_the_chapter_is_no_mistake(capsys):
    def status(name):
        return cu.check("00-count-nodes", eval(f"lambda *_: {name}", {})).status

    assert status("onnx") == "not checked" and "Run the cells above" in capsys.readouterr().out
    assert status("onxx") == "failed"


def test_a_wrong_import_in_an_answer_is_a_mistake():
    answer = eval("lambda *_: __import__('nunpy')", {"__name__": "__main__"})
    assert cu.check("00-count-nodes", answer).status == "failed"


@pytest.mark.parametrize("exercise", all_exercises())
def test_each_solution_can_be_found(exercise):
    solution = solutions_in(exercise[:2])[exercise]
    assert solution.function in Names(solution.code).sets


@pytest.mark.parametrize("broken", ["require_equal", "parse"])
def test_a_check_that_raises_by_itself_has_not_judged(monkeypatch, capsys, broken):
    def after_a_change_in_a_library(*_, **__):
        raise AttributeError("module 'onnx' has no attribute 'parser'")

    monkeypatch.setattr(f"course_utils.exercises.checks.ch00.{broken}", after_a_change_in_a_library)
    verdict = cu.check("00-count-nodes", lambda *_: 3)
    assert verdict.status == "not checked" and "no attribute 'parser'" in verdict.cause


def in_turns(measure):
    def faster(run_a, run_b):
        wins = sum(measure(run_a) < measure(run_b) for _ in range(12))
        return "a" if wins >= 11 else "b" if wins <= 1 else "no difference"

    return faster


def with_clock(name):
    def measure(run):
        clock = eval(name)
        start = clock()
        run()
        return clock() - start

    return measure


@pytest.mark.parametrize(
    ("measure", "status"),
    [
        (with_clock("perf_counter"), "passed"),
        (with_clock("time.monotonic_ns"), "passed"),
        (lambda run: timeit.timeit(run, number=2), "passed"),
        (with_clock("datetime.now"), "not checked"),
    ],
)
def test_the_timing_exercise_runs_on_a_simulated_clock(measure, status):
    real = perf_counter
    answer = in_turns(measure)
    assert cu.check("08-faster", answer).status == status
    assert time.perf_counter is perf_counter is real


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGSTOP")
def test_a_frozen_machine_fails_no_right_answer():
    """The whole process stands still for longer than a stuck caller is waited for."""
    code = """
import os, signal, course_utils as cu
from course_utils.exercises.checks import ch14
from course_utils.exercises.solutions import solutions_in

ch14.TURNS, stops = 100, [signal.SIGSTOP]
def answer(embed, jobs, solved=solutions_in("14")["14-serve-batch"].define({})):
    while stops:
        os.kill(os.getpid(), stops.pop())
    solved(embed, jobs)
assert cu.check("14-serve-batch", answer)
"""
    child = subprocess.Popen([sys.executable, "-c", code])
    os.waitpid(child.pid, os.WUNTRACED)
    time.sleep(1)
    child.send_signal(signal.SIGCONT)
    assert child.wait() == 0


@pytest.mark.parametrize("order", ["ABBAAB", "ABABAB", "BAABBA"])
def test_rounds_of_batch_sizes_may_come_in_any_order(order):
    def answer(compiled, load_batch, sizes, clock):
        batches, seconds = {size: load_batch(size) for size in sizes}, {size: [] for size in sizes}
        for size in sizes * 10:
            compiled(batches[size])
        for first in order[::2]:
            for size in sizes if first == "A" else sizes[::-1]:
                for _ in range(3):
                    start = clock()
                    compiled(batches[size])
                    seconds[size].append(clock() - start)
        return {size: size / statistics.median(seconds[size]) for size in sizes}

    assert cu.check("08-throughput-by-batch", answer)
