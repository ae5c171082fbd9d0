"""Dynamic axes, and running the model with other sizes for them."""

import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ...common.child import Feed
from ...common.experiments import with_shape
from ..limits import MAX_ATTEMPTS, MAX_INPUT_BYTES
from ..patient import Patient


@dataclass(frozen=True)
class DynamicAxis:
    """A dynamic axis. Inputs that give it the same name share it."""

    name: str
    places: tuple[tuple[str, int], ...]  # each is an input's name, and an axis of that input

    @property
    def input(self) -> str:
        return self.places[0][0]

    @property
    def position(self) -> int:
        return self.places[0][1]

    @property
    def is_named_as_batch(self) -> bool:
        return bool(re.search(r"batch|^(b|bs|bsz)$", self.name, re.IGNORECASE))

    def __str__(self) -> str:
        return f"axis '{self.name}' of input '{self.input}'"


AxisSizes = dict[DynamicAxis, int]


def dynamic_axes(patient: Patient, feed: Feed | None = None) -> list[DynamicAxis]:
    """Places that share a name count as separate axes if `feed` gives them different sizes."""
    places: dict[tuple[str, int], list[tuple[str, int]]] = {}
    for port in patient.inputs:
        for position, name in enumerate(port.shape or []):
            if not isinstance(name, int):
                size = feed[port.name].shape[position] if feed else 0
                key = name or f"{port.name}[{position}]", size
                places.setdefault(key, []).append((port.name, position))
    return [DynamicAxis(name, tuple(found)) for (name, _), found in places.items()]


def sizes_in(patient: Patient, feed: Feed) -> AxisSizes:
    return {axis: feed[axis.input].shape[axis.position] for axis in dynamic_axes(patient, feed)}


def feed_at(feed: Feed, sizes: AxisSizes) -> Feed | None:
    """None if the arrays would be too large."""
    shapes = {name: list(array.shape) for name, array in feed.items()}
    for axis, size in sizes.items():
        for name, position in axis.places:
            shapes[name][position] = size
    if sum(math.prod(shapes[name]) * feed[name].itemsize for name in feed) > MAX_INPUT_BYTES:
        return None

    return {name: with_shape(array, shapes[name]) for name, array in feed.items()}


def twins(sizes: AxisSizes, axis: DynamicAxis) -> list[DynamicAxis]:
    """This axis, and others that may be the same axis under another name or without one."""
    return [
        other
        for other in sizes
        if sizes[other] == sizes[axis] and (other.position == 0) == (axis.position == 0)
    ]


def joint_changes(sizes: AxisSizes, axis: DynamicAxis) -> Iterator[AxisSizes]:
    """Ways to enlarge an axis together with others: a mask grows as much as the cache does."""
    step = max(sizes[axis], 1)

    def grown(axes: list[DynamicAxis]) -> AxisSizes:
        return sizes | {one: sizes[one] + step for one in axes}

    yield grown(twins(sizes, axis))
    for other in sizes:
        yield grown([*twins(sizes, axis), *twins(sizes, other)])
        yield grown([axis, *twins(sizes, other)])
        yield grown([axis, other])
    yield {one: 2 * max(size, 1) for one, size in sizes.items()}


class GaveUp(Exception):
    """A search has used up its runs, its time or the memory."""


@dataclass(frozen=True)
class Attempt:
    sizes: AxisSizes
    error: str
    output_shapes: list[tuple[int, ...]]

    def __bool__(self) -> bool:
        return not self.error


class SizeTrials:
    """Runs the model at one set of sizes after another, and remembers what happened."""

    def __init__(self, patient: Patient, make_feed: Callable[[AxisSizes], Feed | None]) -> None:
        self.patient, self.make_feed = patient, make_feed
        self.attempts: dict[frozenset[tuple[DynamicAxis, int]], Attempt] = {}
        self._seconds_left = patient.runner.timeout

    def attempt(self, sizes: AxisSizes) -> Attempt:
        key = frozenset(sizes.items())
        if key not in self.attempts:
            self.attempts[key] = self._run(sizes)
        return self.attempts[key]

    def _run(self, sizes: AxisSizes) -> Attempt:
        if len(self.attempts) >= MAX_ATTEMPTS or self._seconds_left < 0:
            raise GaveUp
        if (feed := self.make_feed(sizes)) is None:
            raise GaveUp
        start = time.monotonic()
        reply = self.patient.run(feed)
        self._seconds_left -= time.monotonic() - start
        if reply.reached_limit:
            raise GaveUp
        return Attempt(sizes, reply.error, [output.shape for output in reply.value or []])
