"""Checks for 08_cpu_benchmarking. None uses the real clock."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from numbers import Real
from statistics import mean, median
from typing import Any
from unittest import mock

from onnx_verify.common.runtimes import F32

import numpy as np
import openvino as ov
import torch
from torch.utils.flop_counter import FlopCounterMode

from ..mistakes import Answer, CannotJudge, Mistake, require_close, require_equal, trying
from ._clock import SimulatedClock
from ._models import noise, parse

TRIES = 3  # a sound method is misled by noise now and then
MIN_CALLS = 6
SAME = "no difference"


class _SimulatedModel:
    def __init__(self, milliseconds: list[int]) -> None:
        self.milliseconds = milliseconds
        self.calls = 0
        self.now = 100.0

    def run(self) -> None:
        self.now += self.milliseconds[self.calls % len(self.milliseconds)] / 1000
        self.calls += 1

    def clock(self) -> float:
        return self.now


def median_latency(answer: Answer) -> None:
    for cold, warm in (([300, 90, 60], [12, 10, 95, 14, 11]), ([80], [9, 40, 4, 6, 3, 5, 8])):
        model = _SimulatedModel(cold + warm)
        case = f"warm_up={len(cold)}, repeats={len(warm)}; the calls take {cold + warm} ms"
        with trying(case):
            result = answer(model.run, model.clock, len(cold), len(warm))
        slips = {
            min(warm): "That is the fastest call. Return the median, which is the typical call.",
            mean(warm): "That is the mean. Time each call on its own, and take the median.",
            median(warm) / 1000: "That is in seconds. Multiply by 1000.",
            median(cold + warm): "The warm-up calls must not be among the samples.",
            median((cold + warm)[: len(warm)]): "Make the warm-up calls first, without timing.",
        }
        near = (
            hint
            for value, hint in slips.items()
            if isinstance(result, Real) and math.isclose(result, value, rel_tol=1e-6)
        )
        hint = next(near, "Take the median of the differences of `clock()` around each call.")
        require_close(case, result, median(warm), hint, atol=1e-6)
        hint = "Call `run` exactly `warm_up + repeats` times."
        require_equal(f"{case}: the number of calls", model.calls, len(cold + warm), hint)


class _NoisyMachine:
    """Its calls take simulated time: with noise, with an outlier now and then, and a slow first."""

    def __init__(self, seed: int, drifts: bool) -> None:
        self.clock = SimulatedClock()
        self.random = random.Random(seed)
        self.drifts = drifts
        self.calls = 0

    def model(self, milliseconds: float) -> mock.Mock:
        def run() -> None:
            self.calls += 1
            factor = self.random.lognormvariate(0, 0.04) * (3 if self.random.random() < 0.03 else 1)
            factor *= math.sqrt(self.calls) if self.drifts else 1  # like a CPU that heats up
            loading = 50 if counted.call_count == 1 else 0
            self.clock.advance((factor * milliseconds + loading) / 1000)

        counted = mock.Mock(side_effect=run)
        return counted


def _race(answer: Answer, case: str, machine: _NoisyMachine, sizes: Sequence[float]) -> object:
    """The answer's verdict on two models, provided that it called both often enough."""
    runs = [machine.model(milliseconds) for milliseconds in sizes]
    with trying(case), machine.clock.seen_by(answer):
        verdict = answer(*runs)
    if (calls := min(run.call_count for run in runs)) < MIN_CALLS:
        hint = "So few calls cannot show the noise. Warm up, then take many samples."
        raise Mistake(f"{case}: how often you called each", calls, f"{MIN_CALLS} or more", hint)
    if not machine.clock.was_read:
        raise CannotJudge("The check simulates only the clocks of `time`, `timeit` and the course.")
    return verdict


def faster(answer: Answer) -> None:
    large_gap = "This gap is far larger than the noise. The faster one has the lower median time."
    no_gap = "Two medians always differ a little. Name a winner only if the gap is beyond noise."
    drift = "The model that is timed last looks slower. Time both in turn, for several rounds."
    cases = [  # with the milliseconds of a and b, and whether the machine drifts
        ("a is a small model, b a large one", (1, 20), False, "a", large_gap),
        ("a is a large model, b a small one", (20, 1), False, "b", large_gap),
        ("a and b are the same model", (2, 2), False, SAME, no_gap),
        ("the same model, on a machine that slows down", (0.5, 0.5), True, SAME, drift),
    ]
    for case, sizes, drifts, target, hint in cases:
        for seed in range(TRIES):
            if (verdict := _race(answer, case, _NoisyMachine(seed, drifts), sizes)) == target:
                break
        require_equal(case, verdict, target, hint)


def conv_flop(answer: Answer) -> None:
    cases = [  # input shape, weight shape, groups
        ((1, 3, 12, 12), (8, 3, 3, 3), 1),
        ((4, 6, 9, 14), (5, 6, 1, 7), 1),
        ((3, 6, 8, 8), (6, 1, 3, 3), 6),
    ]
    for image, weight, groups in cases:
        with FlopCounterMode(display=False) as counter:
            output = torch.conv2d(torch.zeros(image), torch.zeros(weight), groups=groups)
        target = counter.get_total_flops()
        case = f"weight_shape={weight}, output_shape={tuple(output.shape)}"
        with trying(case):
            flop = answer(weight, tuple(output.shape))
        slips = {
            target // 2: "Each product is two operations: a multiplication and an addition.",
            target * weight[0]: "You counted the filters twice: they are in both shapes.",
            target // image[0]: "Every picture of the batch needs the same work again.",
        }
        general = "Multiply 2, the size of the output, and the size of one filter."
        hint = slips.get(flop, general) if isinstance(flop, Real) else general
        require_equal(case, flop, target, hint)


def pick_setup(answer: Answer) -> None:
    columns = ("name", "photos_per_s", "median_ms", "p95_ms")
    table = [("B", 70, 28, 35), ("D", 95, 44, 80), ("A", 50, 19, 22), ("C", 60, 36, 48)]
    listed = "\n".join(f"{n}: {s} photos/s, median {m} ms, p95 {p} ms" for n, s, m, p in table)
    for budget, best in ((50, "B"), (100, "D"), (25, "A"), (35, "B"), (20, None)):
        case = f"budget_ms={budget}, with\n{listed}"
        with trying(case, {"empty": "Return None when no set-up fits the budget."}):
            name = answer([dict(zip(columns, row, strict=True)) for row in table], budget)
        if name == best:
            continue
        tail = next((row[3] for row in table if row[0] == name), None)
        if tail is None:
            hint = "Return the name of the best set-up that fits, or None if no set-up fits."
        elif tail > budget:
            hint = "That set-up breaks the promise. Compare `p95_ms` with the budget."
        elif any(row[3] == budget for row in table):
            hint = "A p95 that equals the budget is still within the budget."
        else:
            hint = "That set-up fits the budget, but another one fits too and has more throughput."
        raise Mistake(case, repr(name), repr(best), hint)


class _RecordedModel:
    """A real compiled model that records its calls. Each call advances a simulated clock."""

    COLD_CALLS, MOST_CALLS = 10, 22
    NOISE = (1, 1, 5, 1, 0.7, 1, 1, 1, 4, 1)  # a factor on each warm call's time, in turn
    LOAD_SECONDS = 0.05

    def __init__(self, seconds_a_photo: float) -> None:
        graph = "g (float[N, 3, 8, 8] x) => (float[N, 4, 6, 6] y) { y = Conv(x, w) }"
        model = ov.Core().read_model(parse(graph, w=noise(4, 3, 3, 3)).SerializeToString())
        self.compiled = ov.compile_model(model, "CPU", F32)
        self.seconds_a_photo = seconds_a_photo
        self.now = 100.0
        self.calls: Counter[int] = Counter()
        self.warm_sizes: list[int] = []  # the batch size of each call after the warm-up

    def typical_seconds(self, size: int) -> float:
        return 0.004 + size * self.seconds_a_photo

    def __call__(self, inputs: Any) -> Any:
        result = self.compiled(inputs)
        size = len(result[0])
        self.calls[size] += 1
        if self.calls[size] > self.MOST_CALLS:
            case = f"your calls with a batch of {size}"
            hint = "Count the warm-up calls too, and make fewer timed calls."
            raise Mistake(case, "more", f"at most {self.MOST_CALLS}", hint)
        factor = 30.0
        if self.calls[size] > self.COLD_CALLS:
            factor = self.NOISE[self.warm_sizes.count(size) % len(self.NOISE)]
            self.warm_sizes.append(size)
        self.now += factor * self.typical_seconds(size)
        return result

    def load_batch(self, size: int) -> np.ndarray:
        self.now += self.LOAD_SECONDS
        return noise(size, 3, 8, 8)

    def clock(self) -> float:
        return self.now


def _count_rounds(calls: list[int]) -> int:
    """A round ends when each size has had its turn, in whatever order."""
    rounds, seen = 0, set()
    for size in calls:
        seen.add(size)
        if seen == set(calls):
            rounds, seen = rounds + 1, set()
    return rounds


def throughput_by_batch(answer: Answer) -> None:
    for sizes, seconds_a_photo in (([4, 1], 0.001), ([2, 8, 3], 0.003)):
        model = _RecordedModel(seconds_a_photo)
        case = f"sizes={sizes}"
        with trying(case):
            result = answer(model, model.load_batch, list(sizes), model.clock)
        if not isinstance(result, dict) or set(result) != set(sizes):
            hint = "Return a dict with one entry for each batch size."
            raise Mistake(case, result, f"a dict with the keys {sizes}", hint)

        for size in sizes:
            if (count := model.warm_sizes.count(size)) < MIN_CALLS:
                hint = "Warm up each batch size with 10 calls, and then take several samples."
                where = f"{case}: calls with a batch of {size}, after its first 10"
                raise Mistake(where, count, f"{MIN_CALLS} or more", hint)
            seconds = model.typical_seconds(size)
            slips = {
                size / (seconds + model.LOAD_SECONDS): "Load the batch before you read the clock.",
                1 / seconds: "That is calls a second. Each call finishes a whole batch of photos.",
            }
            hint = "Divide the size by the median seconds of one call. Leave the warm-up calls out."
            for value, slip_hint in slips.items():
                if isinstance(result[size], Real) and math.isclose(result[size], value):
                    hint = slip_hint
            where = f"{case}: photos a second with a batch of {size}"
            require_close(where, result[size], size / seconds, hint, atol=0.01)

        if (rounds := _count_rounds(model.warm_sizes)) < 3:
            hint = "Drift would favour one size. Time all sizes in turn, and repeat that in rounds."
            raise Mistake(f"{case}: rounds after the warm-up", rounds, "3 or more", hint)
