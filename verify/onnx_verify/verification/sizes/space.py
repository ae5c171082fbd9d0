"""The sizes that the folder may be called with, what is known of them, and what is still to try."""

from collections import deque
from typing import NamedTuple

from ...run_model import Sizes
from ..given.cases import Case, axis_text, equal_axes
from ..given.conditions import Axis
from ..job import Job
from ..user_code.calling import Model
from .resizing import case_at, count_values
from .tracing import Assumption, Trace

MOST_VALUES = 2**23  # in the inputs of one probe, unless a given input is larger
FEW_VALUES = 2**21  # for a probe that no assumption asks for
ADD_AN_INPUT = "Add such an input to other_inputs, or remove the branch that you do not need."


class Unsettled(NamedTuple):
    assumption: Assumption
    trace: Trace  # in which it was made


class Untraced(NamedTuple):
    model: Model
    case: Case  # which may take a new path through that model


class Space:
    def __init__(self, job: Job, axes: list[Axis]) -> None:
        self.job, self.axes, self.groups = job, axes, equal_axes(job.cases, axes)
        self.answered = [case.sizes for case in job.cases]  # by the module, and alike by the file
        self.refused: list[Case] = []  # by the module
        self.waiting: deque[Sizes | Unsettled | Untraced] = deque()
        not_empty = [case for case in job.cases if all(case.sizes.values())]
        self.start = min(not_empty or job.cases, key=self._awkwardness)  # probes are made from it

    def _awkwardness(self, case: Case) -> tuple[bool, int]:
        return any(case.sizes[axis] < 2 for axis in self.axes), count_values(case.sizes)

    def case(self, sizes: Sizes) -> Case:
        return case_at(self.job.cases, self.start, sizes)

    def title(self, sizes: Sizes) -> str:
        changed = [axis for axis in self.axes if sizes[axis] != self.start.sizes[axis]]
        return ", ".join(f"{axis_text(axis)} at {sizes[axis]}" for axis in changed or self.axes)

    def is_open(self, sizes: Sizes) -> bool:
        return not any(limit.refuses.holds(sizes) for limit in self.job.limits)

    def is_promised(self, sizes: Sizes) -> bool:
        """What the module refuses may still be probed, to see whether that limit is too wide."""
        return not any(one.refuses.holds(sizes) for one in self.job.limits if one.kind != "module")

    def follow(self, case: Case) -> None:
        self.waiting.extendleft(Untraced(model, case) for model in self.job.models)
