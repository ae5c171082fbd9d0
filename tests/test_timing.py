"""The benchmark's arithmetic and order of calls, on a simulated clock."""

import itertools

import course_utils as cu
from course_utils import timing

import numpy as np
import pytest


class Machine:
    def __init__(self):
        self.now, self.calls, self.others = 0.0, [], 0.1  # others: cores that other programs use

    def sleep(self, seconds):
        self.now += seconds

    def job(self, name, milliseconds):
        def run():
            self.calls.append(name)
            self.now += next(milliseconds) / 1000

        return run


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(timing, "perf_counter", lambda: machine.now)
    monkeypatch.setattr(timing, "process_time", lambda: 0.0)
    monkeypatch.setattr(timing, "_others_cpu_seconds", lambda: (machine.others * machine.now, 2))
    monkeypatch.setattr(timing, "sleep", machine.sleep)
    return machine


def test_ignores_cold_calls_and_times_in_blocks(machine):
    cold = machine.job("a", itertools.chain([900, 500], itertools.repeat(10)))
    result = cu.benchmark({"a": cold, "b": machine.job("b", itertools.repeat(40))}, items={"b": 2})
    assert isinstance(result["a"].median_ms, float)
    assert result["a"].samples_ms.max() == pytest.approx(10)
    assert result["b"].per_second == pytest.approx(50)
    assert "a is 2.00 times as fast as b." in str(result)
    assert min(len(list(block)) for _, block in itertools.groupby(machine.calls)) >= 3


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


@pytest.mark.parametrize("rounds", [6, 9, 20])
def test_the_interval_holds_the_true_median_95_times_in_100(rounds):
    runs = np.random.default_rng(0).lognormal(size=(2000, rounds, 1))
    intervals = [cu.Timing(run.tolist()).interval_ms for run in runs]
    assert 0.945 < np.mean([low <= 1 <= high for low, high in intervals]) < 0.98


def test_names_bad_arguments():
    with pytest.raises(TypeError, match="lambda"):
        cu.benchmark({"model": np.zeros(3)})
    with pytest.raises(ValueError, match="Nothing to time"):
        cu.benchmark({})
    with pytest.raises(ValueError, match="at least 6 rounds"):
        cu.benchmark({"a": list}, rounds=2)
    with pytest.raises(ValueError, match="'typo'"):
        cu.benchmark({"a": list}, items={"typo": 4})
