"""The benchmark's arithmetic and order of calls, on a simulated clock."""

import itertools
from types import SimpleNamespace

import course_utils as cu
from onnx_verify.common import timing

import numpy as np
import psutil
import pytest


class Machine:
    """Two cores. A job keeps both busy, and may leave its threads spinning for a while."""

    def __init__(self):
        self.now, self.calls = 0.0, []
        self.others = 0.1  # how many cores other programs use
        self.ours = 0.0  # the processor time that this process has used
        self.spinner, self.spins_until = None, 0.0

    def sleep(self, seconds):
        self.ours += np.clip(self.spins_until - self.now, 0, seconds)
        self.now += seconds

    def job(self, name, milliseconds, spins=0.0):
        def run():
            disturbed = self.now < self.spins_until and self.spinner != name
            seconds = next(milliseconds) / 1000 * (3 if disturbed else 1)
            self.calls.append(name)
            self.now += seconds
            self.ours += 2 * seconds
            if spins:
                self.spinner, self.spins_until = name, self.now + spins

        return run

    def cpu_times(self, percpu):
        return [SimpleNamespace(user=(self.ours + self.others * self.now) / 2)] * 2


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    process = SimpleNamespace(cpu_times=lambda: (machine.ours, 0, 0, 0))
    monkeypatch.setattr(timing, "perf_counter", lambda: machine.now)
    monkeypatch.setattr(timing, "process_time", lambda: machine.ours)
    monkeypatch.setattr(timing, "sleep", machine.sleep)
    monkeypatch.setattr(psutil, "cpu_times", machine.cpu_times)
    monkeypatch.setattr(psutil, "Process", lambda: process)
    return machine


def test_ignores_cold_calls_and_times_in_blocks(machine):
    cold = machine.job("a", itertools.chain([900, 500], itertools.repeat(10)))
    result = cu.benchmark({"a": cold, "b": machine.job("b", itertools.repeat(40))}, items={"b": 2})
    assert isinstance(result["a"].median_ms, float)
    assert result["a"].samples_ms.max() == pytest.approx(10)
    assert result["b"].per_second == pytest.approx(50)
    assert "a is 2.00 times as fast as b, round by round." in str(result)
    assert min(len(list(block)) for _, block in itertools.groupby(machine.calls)) >= 3


def test_a_warm_up_of_a_dozen_calls_stays_out_of_the_tail(machine):
    job = machine.job("a", itertools.chain([15] * 13, itertools.repeat(10)))
    assert cu.benchmark({"a": job})["a"].samples_ms.max() == pytest.approx(10)


def test_p95_is_the_slow_tail():
    one_in_ten_slow = cu.Timing([[10.0] * 9 + [80.0]] * 10)
    assert (one_in_ten_slow.median_ms, one_in_ten_slow.p95_ms) == (10, 80)
    assert cu.Timing([list(range(101))]).p95_ms == 95


def test_waits_until_the_last_candidates_threads_have_stopped_spinning(machine):
    spinner = machine.job("spinner", itertools.repeat(10), spins=0.3)
    result = cu.benchmark({"spinner": spinner, "next": machine.job("next", itertools.repeat(10))})
    assert result["next"].samples_ms.max() == pytest.approx(10)


def test_every_candidate_goes_first_equally_often(machine):
    cu.benchmark({name: machine.job(name, itertools.repeat(10)) for name in "abc"}, block_seconds=0)
    timed = machine.calls[-9 * 3 * 2 :: 2]  # 9 rounds of 3 blocks, each of 2 calls
    assert sorted(timed[::3]) == sorted("abc" * 3)


def test_our_own_work_does_not_count_as_a_busy_machine(machine):
    machine.others = 0
    assert cu.benchmark({"a": machine.job("a", itertools.repeat(100))}).warning == ""
    assert machine.ours > machine.now


def test_warns_only_on_a_busy_machine(machine):
    job = {"a": machine.job("a", itertools.repeat(10))}
    assert cu.benchmark(job).warning == ""
    machine.others = 1
    with pytest.warns(RuntimeWarning, match="took 50% of its cores"):
        assert "The machine was busy" in str(cu.benchmark(job))


def test_says_when_a_gap_is_noise(machine):
    noisy = iter(np.random.default_rng(0).uniform(8, 12, 10_000))
    result = cu.benchmark({"a": machine.job("a", noisy), "b": machine.job("b", noisy)})
    assert result["a"].median_ms != result["b"].median_ms
    assert "within noise" in str(result)


def drifting(runs, rounds, *, correlation, seed=0):
    """The logarithm of the machine's speed in each round of many runs."""
    mood = np.random.default_rng(seed).normal(size=(runs, rounds))
    for n in range(1, rounds):
        mood[:, n] = correlation * mood[:, n - 1] + (1 - correlation**2) ** 0.5 * mood[:, n]
    return mood


@pytest.mark.parametrize(("rounds", "correlation"), [(6, 0), (9, 0.5), (20, 0.5)])
def test_the_interval_holds_the_true_median_95_times_in_100(rounds, correlation):
    runs = np.exp(drifting(2000, rounds, correlation=correlation))[..., None]
    intervals = [cu.Timing(run.tolist()).interval_ms for run in runs]
    assert np.mean([low <= 1 <= high for low, high in intervals]) > 0.935


@pytest.mark.parametrize("rounds", [6, 9])
@pytest.mark.parametrize(("gap", "least", "most"), [(1, 0, 0.05), (1.2, 0.95, 1)])
def test_shared_drift_neither_hides_a_gap_nor_makes_one(rounds, gap, least, most):
    shared = np.exp(0.1 * drifting(500, rounds, correlation=0.5))
    a, b = (shared * np.exp(0.03 * drifting(500, rounds, correlation=0, seed=n)) for n in (1, 2))
    results = [
        cu.Benchmark({"a": cu.Timing(x[:, None].tolist()), "b": cu.Timing(y[:, None].tolist())})
        for x, y in zip(a, gap * b, strict=True)
    ]
    assert least <= np.mean([not result.within_noise("a", "b") for result in results]) <= most


def test_two_slow_rounds_of_nine_are_in_the_tail():
    assert cu.Timing([[1.0] * 100] * 7 + [[10.0] * 10] * 2).p95_ms == 10


def test_names_bad_arguments():
    with pytest.raises(TypeError, match="lambda"):
        cu.benchmark({"model": np.zeros(3)})
    with pytest.raises(ValueError, match="Nothing to time"):
        cu.benchmark({})
    with pytest.raises(ValueError, match="at least 6 rounds"):
        cu.benchmark({"a": list}, rounds=2)
    with pytest.raises(ValueError, match="'typo'"):
        cu.benchmark({"a": list}, items={"typo": 4})


def test_the_verdict_is_for_one_item_and_needs_six_rounds():
    rounds = [[10.0], [11.0], [12.0], [13.0], [14.0], [20.0]]
    doubled = [[2 * ms for ms in block] for block in rounds]
    timings = {"one": cu.Timing(rounds), "two": cu.Timing(doubled, 2), "slow": cu.Timing(doubled)}
    result = cu.Benchmark(timings | {"short": cu.Timing(doubled[:5])})
    assert result.within_noise("one", "two") and result.within_noise("one", "short")
    assert result.verdict("slow", "one") == "one is 2.00 times as fast as slow, round by round."
