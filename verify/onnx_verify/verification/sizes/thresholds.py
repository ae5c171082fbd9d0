"""Find by experiment from which size on the module refuses its inputs.

A trace does not show every refusal: some are checked only by the code that really computes, such as
a convolution whose kernel is larger than its input.
"""

import torch

from ...common.experiments import boundary
from ...run_model import Sizes
from ..given.cases import Case
from ..given.conditions import Axis, Condition
from ..job import Job
from .resizing import case_at


def is_refused(job: Job, case: Case) -> bool:
    try:
        job.give_truth(case)
    except Exception:
        return True
    return False


def is_due_to_sizes(job: Job, start: Case, refused: Case) -> bool:
    """Or is it the values that do not fit, such as a position beyond the end of a short row?"""

    def refuses(case: Case, value: int) -> bool:
        tensors = {name: torch.full_like(tensor, value) for name, tensor in case.tensors.items()}
        return is_refused(job, Case(case.title, tensors))

    harmless = [value for value in (0, 1) if not refuses(start, value)]
    return bool(harmless) and all(refuses(refused, value) for value in harmless)


def _along(job: Job, start: Case, group: list[Axis], refused: Sizes, doubled: Sizes) -> str:
    """Such as "< 3". Empty if any experiment speaks against a threshold on these axes."""

    def refuses(size: int, others: Sizes = refused) -> bool:
        return is_refused(job, case_at(job.cases, start, others | dict.fromkeys(group, size)))

    good, bad = start.sizes[group[0]], refused[group[0]]
    if good == bad or len({refused[axis] for axis in group}) > 1 or refuses(good):
        return ""
    bad, good = boundary(refuses, bad, good)
    if bad < good:
        beyond = {*range(max(bad - 16, 1), bad), *(bad >> shift for shift in range(1, 6)), 1} - {0}
    else:
        beyond = {*range(bad + 1, bad + 9), 2 * good, 2 * bad, 1 << bad.bit_length()}
    is_threshold = all(map(refuses, sorted(beyond))) and refuses(bad, doubled)
    return f"{'<' if bad < good else '>'} {good}" if is_threshold else ""


def threshold(job: Job, start: Case, groups: list[list[Axis]], refused: Case) -> Condition | None:
    """If one axis alone decides it."""
    doubled = start.sizes | {axis: 2 * start.sizes[axis] for group in groups for axis in group}
    for group in groups if is_due_to_sizes(job, start, refused) else []:
        if bound := _along(job, start, group, refused.sizes, doubled):
            return Condition.on(group[0], bound)
    return None
