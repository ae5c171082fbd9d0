"""Given a size that works and one that fails, find the rule behind them by experiment."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ...common.experiments import boundary
from .sizes import GaveUp

_LARGEST_STEP = 128


@dataclass(frozen=True)
class Rule:
    text: str  # completes the sentence "The size must be ..."
    fix: str
    only_size: int | None = None  # set if no other size works


class _Experiments:
    def __init__(self, works: Callable[[int], bool], good: int, bad: int) -> None:
        self._works = works
        self.results = {good: True, bad: False}

    def works(self, size: int) -> bool:
        if size not in self.results:
            self.results[size] = self._works(size)
        return self.results[size]

    @property
    def good(self) -> list[int]:
        return sorted(size for size, works in self.results.items() if works)

    @property
    def bad(self) -> list[int]:
        return sorted(size for size, works in self.results.items() if not works)

    @property
    def gaps(self) -> list[int]:
        """The sizes that fail, although a smaller one and a larger one work."""
        return [size for size in self.bad if self.good[0] < size < self.good[-1]]

    def last_that_works(self, good: int, bad: int) -> int:
        return boundary(self.works, good, bad)[0]


def _survey(good: int, bad: int) -> list[int]:
    """Sizes that tell a limit from a step: neighbours, and round numbers on both sides."""
    sizes = [good + 1, good - 1, good + 2, good + 3, 2 * good, 2 * good - 1, 3 * good]
    sizes += [good + distance for distance in (16, 32, 64)]
    for step in (2, 4, 8, 16, 32, 64):
        sizes += [bad - bad % step, bad - bad % step + step]
    return [size for size in sizes if size > 1]  # a size of 1 may work only by broadcasting


def _range_rule(tried: _Experiments) -> Rule | None:
    if tried.gaps:
        return None
    smaller = [size for size in tried.bad if size < tried.good[0]]
    larger = [size for size in tried.bad if size > tried.good[-1]]
    least = tried.last_that_works(tried.good[0], smaller[-1]) if smaller else None
    most = tried.last_that_works(tried.good[-1], larger[0]) if larger else None

    if tried.good[0] == tried.good[-1]:
        only = tried.good[0]
        return Rule(f"exactly {only}", f"Give it the size {only}.", only)
    if least is None:
        return Rule(
            f"at most {most}", f"Truncate a longer input to {most}, or split it into parts."
        )
    if most is None:
        return Rule(f"at least {least}", f"Pad a shorter input to {least}.")
    return Rule(f"at least {least} and at most {most}", "Resize the input to a size in that range.")


def _step_rule(tried: _Experiments, good: int, bad: int) -> Rule | None:
    def holds(step: int, remainder: int) -> bool:
        if any(size % step == remainder for size in tried.gaps):
            return False
        sizes = [n for n in range(tried.good[0], tried.good[-1] + 1) if n % step == remainder]
        nearest = sorted(sizes, key=lambda size: abs(size - bad))[:4]
        return len(nearest) > 2 and bad % step != remainder and all(map(tried.works, nearest))

    steps = range(2, _LARGEST_STEP + 1)
    for step, remainder in [(s, 0) for s in steps] + [(s, good % s) for s in steps]:
        if holds(step, remainder):
            text = f"a multiple of {step}" + (f", plus {remainder}" if remainder else "")
            nearest = min(tried.good, key=lambda n: (n % step != remainder, n < bad, abs(n - bad)))
            fix = f"Pad or resize the input to such a size, for example {nearest}."
            return Rule(text, fix)
    return None


def find_rule(works: Callable[[int], bool], good: int, bad: int) -> Rule:
    """Where no simple rule fits, or the search gives up, the rule lists what was tried."""
    tried = _Experiments(works, good, bad)
    with suppress(GaveUp):
        for size in _survey(good, bad):
            tried.works(size)
        if rule := _range_rule(tried) or _step_rule(tried, good, bad):
            return rule
    text = f"one that works, such as {tried.good[:6]}; these fail: {tried.bad[:6]}"
    return Rule(text, "Pad or resize the input to a size that works.")
