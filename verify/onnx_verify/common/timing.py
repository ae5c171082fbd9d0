"""Time several ways of doing one job, fairly. The course's chapter 08 explains each precaution."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter, process_time, sleep
from typing import TypeVar

import numpy as np
import psutil

from .processes import total

MIN_ROUNDS = 6  # with fewer, not even the range of all rounds is a 95% interval
SMALLEST_GAP = 1.02  # two copies of one model can differ this much, by their place in memory
_IDLE_SECONDS = 0.02  # longer than a tick of the clock that counts processor time, on any system
BUSY_SHARE = 0.2
BUSY = "The machine was busy"


Measured = TypeVar("Measured")


def median_interval(values: Sequence[float], *, alike: int = 1) -> tuple[float, float]:
    """A 95% confidence interval for the median, if `alike` neighbours count as one observation.

    Each observation falls above or below the true median like a coin toss (the sign test), which
    says how many of the extreme ones may be dropped from each end.
    """
    count = len(values) // alike
    tails = itertools.accumulate(math.comb(count, k) / 2**count for k in range(count))
    drop = alike * max(sum(tail <= 0.025 for tail in tails) - 1, 0)
    return sorted(values)[drop], sorted(values)[-1 - drop]


@dataclass(frozen=True, repr=False)
class Timing:
    """The measurements of one candidate: a list of call times, in ms, for each round.

    A slow round has fewer calls than a fast one, but in each figure it counts just as much.
    """

    rounds: list[list[float]]
    items: int = 1  # handled by one call, such as the images in a batch

    @property
    def samples_ms(self) -> np.ndarray:
        return np.concatenate(self.rounds)

    @property
    def medians_ms(self) -> list[float]:
        return [float(np.median(block)) for block in self.rounds]

    @property
    def median_ms(self) -> float:
        return float(np.median(self.medians_ms))

    @property
    def p95_ms(self) -> float:
        """Each round has the same weight, which its calls share."""
        weights = np.array([1 / len(block) for block in self.rounds for _ in block])
        order = self.samples_ms.argsort()
        share_up_to_here = weights[order].cumsum() / weights.sum()
        return float(self.samples_ms[order[share_up_to_here.searchsorted(0.95 - 1e-9)]])

    @property
    def per_second(self) -> float:
        """Items a second, at the median time."""
        return 1000 * self.items / self.median_ms

    @property
    def interval_ms(self) -> tuple[float, float]:
        """For the median. A slow spell of the machine often lasts into the next round."""
        return median_interval(self.medians_ms, alike=2)

    def __repr__(self) -> str:
        low, high = self.interval_ms
        return f"median {self.median_ms:.3g} ms ({low:.3g} to {high:.3g}), p95 {self.p95_ms:.3g} ms"


class Benchmark(Mapping[str, Timing]):
    """A Timing for each candidate's name. Prints as a table, with a verdict on each gap."""

    def __init__(self, timings: Mapping[str, Timing], warning: str = "") -> None:
        self._timings = dict(timings)
        self.warning = warning

    def __getitem__(self, name: str) -> Timing:
        return self._timings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._timings)

    def __len__(self) -> int:
        return len(self._timings)

    def ratios(self, first: str, second: str) -> list[float]:
        """How many times as fast `first` was as `second`, per item, in each round."""
        one, other = (np.divide(self[n].medians_ms, self[n].items) for n in (first, second))
        return [float(theirs / ours) for ours, theirs in zip(one, other, strict=False)]

    def within_noise(self, first: str, second: str) -> bool:
        """Could the true ratio be 1, or as good as 1? Then this run cannot say which is faster."""
        ratios = self.ratios(first, second)
        low, high = median_interval(ratios)
        return len(ratios) < MIN_ROUNDS or (low <= SMALLEST_GAP and high >= 1 / SMALLEST_GAP)

    def verdict(self, first: str, second: str) -> str:
        if self.within_noise(first, second):
            return f"{first} and {second} are within noise of each other."
        if (ratio := np.median(self.ratios(first, second))) < 1:
            return self.verdict(second, first)
        return f"{first} is {ratio:.2f} times as fast as {second}, round by round."

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        lines = [f"{'':{width}}  median ms       95% interval    p95 ms    items/s   calls"]
        for name, timing in self.items():
            low, high = map(figure, timing.interval_ms)
            lines.append(
                f"{name:{width}}  {figure(timing.median_ms):>9}  {f'{low} to {high}':>17}"
                f"  {figure(timing.p95_ms):>8}  {figure(timing.per_second):>9}"
                f"  {timing.samples_ms.size:6}"
            )
        ranked = sorted(self, key=lambda name: -self[name].per_second)
        verdicts = [self.verdict(*pair) for pair in itertools.pairwise(ranked)]
        return "\n".join([*lines, "", *verdicts, self.warning]).rstrip()


def figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def wait_until_idle() -> None:
    """A runtime's threads spin for a while after a call. Wait up to a second for them to stop."""
    end = perf_counter() + 1
    while perf_counter() < end:
        used = process_time()
        sleep(_IDLE_SECONDS)
        if process_time() - used < 0.2 * _IDLE_SECONDS:
            return


def _others_cpu_seconds(helpers: Sequence[psutil.Process]) -> tuple[float, int]:
    """The processor time that other programs have had on our cores, and the number of cores."""
    process = psutil.Process()
    times = psutil.cpu_times(percpu=True)
    allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(len(times))
    cores = [times[number] for number in allowed if number < len(times)] or times
    used = sum(getattr(t, kind, 0) for t in cores for kind in ("user", "nice", "system", "steal"))
    return used - total([process, *helpers], lambda one: sum(one.cpu_times()[:4])), len(cores)


@contextmanager
def warn_if_busy(
    *, helpers: Sequence[psutil.Process] = (), stacklevel: int = 1
) -> Iterator[list[str]]:
    """Warn if other programs than this one and its `helpers` take a large share of the cores.

    Yields a list, which holds the warning's text afterwards if there was one.
    """
    found: list[str] = []
    start = perf_counter()
    before, cores = _others_cpu_seconds(helpers)
    yield found
    seconds = perf_counter() - start
    used = _others_cpu_seconds(helpers)[0] - before
    # For less than a second, the system's counters are too coarse.
    if seconds >= 1 and (share := used / (cores * seconds)) >= BUSY_SHARE:
        warning = f"{BUSY}: other programs took {share:.0%} of its cores."
        found.append(f"{warning} Do not trust these timings.")
        warnings.warn(found[0], RuntimeWarning, stacklevel=stacklevel + 2)  # past contextlib


def take_turns(
    turns: Mapping[str, Callable[[], Measured]], rounds: int, *, wait: bool = True
) -> dict[str, list[Measured]]:
    """Call each function once in every round. With `wait`, the process is idle before each call."""
    names = list(turns)
    results: dict[str, list[Measured]] = {name: [] for name in names}
    for _ in range(rounds):
        for name in names:
            if wait:
                wait_until_idle()
            results[name].append(turns[name]())
        names.append(names.pop(0))  # nobody always goes first
    return results


def time_block(
    run: Callable[[], object], seconds: float, most_calls: float = math.inf
) -> list[float]:
    run()  # wakes this candidate's threads and refills the CPU's caches
    samples: list[float] = []
    end = perf_counter() + seconds
    while not samples or (perf_counter() < end and len(samples) < most_calls):
        start = perf_counter()
        run()
        samples.append(max(1000 * (perf_counter() - start), 1e-6))  # clocks tick, and can read 0
    return samples


def time_short_block(run: Callable[[], object]) -> list[float]:
    """Enough for one round's median: a tenth of a second, or less if calls are very quick."""
    return time_block(run, 0.1, most_calls=200)
