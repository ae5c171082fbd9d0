"""Does an answer depend on the other rows of its batch, where the exact model's does not?

The experiment keeps one row, and replaces all the others by copies of it. No shape changes, so a
runtime takes the same kernels, and the row's answer has no reason to move.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from ...common.comparison import largest_value
from ..given.cases import Case
from ..job import Job, Version
from ..sizes.resizing import count_values

_BATCH_AXES = (0, 1)  # a recurrent layer has its batch second by default
_NOISE = 1e-5  # of an output's largest value


class Trial(NamedTuple):
    case: Case
    axis: int
    rows: int
    kept: int

    @property
    def with_copies(self) -> Case:
        def copied(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.ndim <= self.axis or tensor.shape[self.axis] != self.rows:
                return tensor
            return tensor.narrow(self.axis, self.kept, 1).expand_as(tensor).contiguous()

        return Case(self.case.title, {n: copied(one) for n, one in self.case.tensors.items()})


def _are_alike(one: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(one, other, rtol=0, atol=_NOISE * largest_value(one), equal_nan=True)


class Batches:
    def __init__(self, job: Job) -> None:
        self.job = job

    def _unmoved(self, version: Version, trial: Trial) -> set[tuple[int, int]]:
        """Each float output and axis on which the kept row's part stays, while the rest moves."""
        before, after = (self.job.run(version, case) for case in (trial.case, trial.with_copies))
        found = set()
        for number, pair in enumerate(zip(before.value or (), after.value or (), strict=False)):
            one, other = pair
            if one.dtype.kind != "f" or one.shape != other.shape or _are_alike(one, other):
                continue
            for axis in (axis for axis, size in enumerate(one.shape) if size % trial.rows == 0):
                if _are_alike(*(np.split(both, trial.rows, axis)[trial.kept] for both in pair)):
                    found.add((number, axis))
        return found

    def _trials(self, axis: int) -> Iterator[Trial]:
        """On the smallest given case whose rows differ."""
        for case in sorted(self.job.cases, key=lambda case: count_values(case.sizes)):
            sizes = {size for (_, place), size in case.sizes.items() if place == axis and size > 1}
            trials = [Trial(case, axis, rows, kept) for rows in sizes for kept in (0, rows - 1)]
            for trial in trials[:]:
                if all(map(torch.equal, case.tensors.values(), trial.with_copies.tensors.values())):
                    trials.remove(trial)
            if trials:
                yield from trials
                return

    @cached_property
    def _of_the_exact_model(self) -> dict[Trial, set[tuple[int, int]]]:
        trials = (trial for axis in _BATCH_AXES for trial in self._trials(axis))
        exact = next(one for one in self.job.exact if one.runtime != self.job.slow_runtime)
        return {trial: self._unmoved(exact, trial) for trial in trials}

    def matter_to(self, version: Version) -> bool:
        trials = self._of_the_exact_model.items()
        return any(right and right - self._unmoved(version, trial) for trial, right in trials)

    @property
    def can_be_tested(self) -> bool:
        """Not if no given case has a batch that the folder takes, or if no output is a float."""
        tested = {trial.axis for trial in self._of_the_exact_model}
        shapes = self.job.rules["shapes"].values()
        wide = {axis for shape in shapes for axis, size in enumerate(shape[:2]) if size != 1}
        has_floats = any(one.dtype.kind == "f" for one in self.job.cases[0].truth.values())
        return not wide or (wide <= tested and has_floats)
