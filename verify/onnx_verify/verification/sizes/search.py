"""Find sizes that break one condition, and that keep the conditions which lead to it."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import sympy

from ...common.experiments import boundary
from ...run_model import Sizes
from ..given.conditions import Axis, Condition
from .resizing import count_values

_DENSE = 300  # every size up to this one is tried, and as many behind each boundary
_POWERS = [2**power for power in range(8, 32)]
_MOST_RANKED = 300
Move = list[Axis]  # axes that get one size together


@dataclass(frozen=True)
class SizeSearch:
    start: Sizes
    groups: list[Move]  # axes that were equal in all the given inputs
    target: Condition  # to break
    path: Sequence[Condition]  # to keep
    is_allowed: Callable[[Sizes], bool]

    def fits(self, sizes: Sizes) -> bool:
        is_reached = not self.target.holds(sizes) and all(one.holds(sizes) for one in self.path)
        return is_reached and self.is_allowed(sizes)

    def _moved(self, move: Move, size: int) -> Sizes:
        return self.start | dict.fromkeys(move, size)

    def _boundaries(self, move: Move, landmarks: list[int]) -> Iterator[int]:
        """Where the target changes between two landmarks, found by bisection."""
        target = (
            Condition(self.target.order, self.target.axes) if self.target.order else self.target
        )

        def holds(size: int) -> bool:
            return target.holds(self._moved(move, size))

        for low, high in itertools.pairwise(landmarks):
            if holds(low) != holds(high):
                inside, outside = (low, high) if holds(low) else (high, low)
                yield max(boundary(holds, inside, outside))

    def _landmarks(self) -> list[int]:
        numbers = {number for one in (self.target, *self.path) for number in one.numbers}
        near = {number + step for number in numbers | {*self.start.values()} for step in (-1, 0, 1)}
        return sorted(size for size in near | {1, 2, *_POWERS} if 0 < size < 2**62)

    def _along_one_move(self, moves: list[Move]) -> Iterator[Sizes]:
        landmarks = self._landmarks()
        for move in moves:
            sizes = {*range(1, _DENSE), *landmarks}
            for edge in self._boundaries(move, landmarks):
                sizes |= {*range(max(edge - _DENSE, 1), edge + _DENSE)}
                sizes |= {times * edge for times in (2, 4, 8)}
            yield from (self._moved(move, size) for size in sizes)

    def _along_two_moves(self, moves: list[Move]) -> Iterator[Sizes]:
        numbers = [number for number in self.target.numbers if number < 2**31]
        divisors = {divisor for number in numbers for divisor in sympy.divisors(number)[:24]}
        sizes = {*range(1, 17), *divisors, *(size for size in self._landmarks() if size < 2**16)}
        for one, other in itertools.combinations(moves, 2):
            for first, second in itertools.product(sizes, repeat=2):
                yield self._moved(one, first) | dict.fromkeys(other, second)

    def _distance(self, sizes: Sizes) -> float:
        return sum(abs(math.log(size / self.start[axis])) for axis, size in sizes.items() if size)

    def found(self, rather_keep: Sequence[Condition]) -> list[Sizes]:
        """The best come first: near the start, and with few other conditions broken."""
        on_path = frozenset().union(*(one.axes for one in self.path))
        groups = [group for group in self.groups if self.target.axes & {*group}]
        linked = [group for group in self.groups if (on_path | self.target.axes) & {*group}]
        together = [[axis for group in some for axis in group] for some in (groups, linked)]
        apart = [[axis] for group in groups for axis in group if len(group) > 1]
        for candidates in (
            self._along_one_move(groups + together),
            self._along_one_move(apart),
            self._along_two_moves(linked[:6]),
        ):
            unique = {tuple(sizes.values()): sizes for sizes in candidates if self.fits(sizes)}
            if unique:
                ranked = sorted(unique.values(), key=self._distance)
                near, far = ranked[:_MOST_RANKED], ranked[_MOST_RANKED:]
                near.sort(key=lambda sizes: sum(not one.holds(sizes) for one in rather_keep))
                return near + far
        return []


def spread(found: list[Sizes], first: Sizes, rather_keep: Sequence[Condition]) -> list[Sizes]:
    """A few of the sizes far from the first, as a branch may show its effect only there."""
    chosen = []
    for times in (2, 7):
        larger = [one for one in found if count_values(one) >= times * count_values(first)]
        larger.sort(key=count_values)
        broken = [sum(not one.holds(sizes) for one in rather_keep) for sizes in larger[:64]]
        chosen += [larger[broken.index(min(broken))]] if larger else []
    return chosen
