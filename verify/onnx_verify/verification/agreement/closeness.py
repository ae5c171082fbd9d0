"""With the setting `lossy`, subject is meant to be only close to original.

The user's quality judges all of other_inputs together, as one sample may well get another label.
That shows how large a good enough error is. Any single case, such as a probe of another size,
differs only if its error is far larger than that, and its own quality is too low.
"""

import math
from contextlib import suppress

import numpy as np

from ...common.findings import WrongCall
from ..given.cases import Case
from ..job import Job
from ..verdict.ledger import Agreed, Outcome
from .quality import CallOutputs, judged, score_of
from .wrong_values import difference

_FAR_LARGER = 3
_TOO_LOW = "Bring it closer to original, or lower min_quality if your task allows that."


def _error(job: Job, case: Case, outputs: CallOutputs) -> float:
    """Of the worst output: the typical error as a share of its range, or the share that differs."""
    errors = [0.0]
    for ours, (name, right) in zip(outputs, case.truth.items(), strict=True):
        if ours.shape != right.shape:
            return math.inf
        if (is_unequal := (ours != right) & ~np.isnan(right)).any():
            gaps = ours[is_unequal].astype(float) - right[is_unequal]
            spread = job.spreads.get(name)
            typical = math.sqrt(np.square(gaps).sum() / right.size)
            errors.append(typical / spread if spread else is_unequal.mean())
    return float(np.nan_to_num(errors, nan=math.inf, posinf=math.inf).max())


def is_close_enough(job: Job, name: str, ours: list[CallOutputs]) -> Outcome:
    """`ours` has the outputs for each of other_inputs."""
    outcome = judged(job, name, score_of(job, job.others, ours), _TOO_LOW)
    if isinstance(outcome, Agreed):
        errors = (_error(job, *pair) for pair in zip(job.others, ours, strict=True))
        job.losses.append(max(filter(math.isfinite, errors), default=0))
    return outcome


def far_beyond_the_loss(job: Job, case: Case, outputs: CallOutputs) -> str:
    """Sentences about the difference. Empty if it is acceptable, or cannot be judged yet."""
    if len(outputs) != len(case.truth):
        return difference(outputs, case.truth, 0, case.feed)
    if not job.losses or _error(job, case, outputs) <= _FAR_LARGER * max(job.losses):
        return ""
    with suppress(WrongCall):  # a measure may fit only the given inputs, as with their labels
        if score_of(job, [case], [outputs]) >= (job.settings.min_quality or 0):
            return ""
    return (
        f"The error is over {_FAR_LARGER} times as large as on other_inputs, and the quality is "
        f"not reached. {difference(outputs, case.truth, 0, case.feed)}"
    )
