"""Say whether outputs are the right ones, within the user's atol or the default tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...common.findings import Cause, Finding
from ...common.lessons import SETTINGS, TOLERANCE
from ..given.cases import Case, in_order_of
from ..job import Job, Version
from ..verdict.ledger import NotRun
from .closeness import far_beyond_the_loss
from .rounding import Rounding
from .ties import with_ties_in_order
from .wrong_values import difference

_NOTICEABLE = 0.1  # of the range of an output's values


def may_be_rounding(remedy: str) -> str:
    return (
        f"That is little, so it may be rounding. If your task allows it, {remedy}. If you do not "
        "need this output, name the others in keep_outputs."
    )


@dataclass(frozen=True)
class Mismatch:
    text: str
    outputs: list[np.ndarray] | None = None  # None if there was an error
    is_unclear: bool = False  # it neither agrees nor shows a fault
    agreeing: Sequence[Version] = ()  # the versions that are right


class Judge:
    """For one case: by the quality, by the given atol, or else by what rounding can do."""

    def __init__(self, job: Job, case: Case) -> None:
        assert job.reference
        self.atol, self.case, self.job = job.settings.atol, case, job
        self.rounding = Rounding(job.reference, case, job.largest)

    def _hidden_by_atol(self, outputs: list[np.ndarray]) -> str:
        outputs = with_ties_in_order(outputs, list(self.case.truth.values()))
        for actual, (name, right) in zip(outputs, self.case.truth.items(), strict=True):
            if (spread := self.job.spreads.get(name)) is None:
                continue
            finite = np.isfinite(right)
            gap = np.abs(actual[finite] - right[finite]).max(initial=0)
            if gap > _NOTICEABLE * spread and self.rounding.difference(outputs):
                return (
                    f"The values of '{name}' differ by {gap:.2g}. That is within atol, but all "
                    f"its values lie within {spread:.2g} of each other."
                )
        return ""

    def mismatch(self, outputs: list[np.ndarray]) -> Mismatch | None:
        case = self.case
        if self.job.settings.lossy:
            told = far_beyond_the_loss(self.job, case, outputs)
            return Mismatch(told, outputs) if told else None
        if self.atol is None:
            told = self.rounding.difference(outputs)
        elif not (told := difference(outputs, case.truth, self.atol, case.feed)):
            hidden = self._hidden_by_atol(outputs)
            return Mismatch(hidden, outputs, is_unclear=True) if hidden else None
        if not told:
            return None
        if self.atol is not None and case in self.job.cases:  # the user has drawn the line
            return Mismatch(told, outputs)
        is_unclear = not self.rounding.difference(outputs) or self.rounding.may_explain(outputs)
        return Mismatch(told, outputs, is_unclear)

    def unclear(self, mismatch: Mismatch) -> NotRun:
        fix = may_be_rounding("set atol") if self.atol is None else "Remove atol, or lower it."
        note = Cause(mismatch.text, fix, TOLERANCE).at("atol", "note")
        return NotRun("The tolerance cannot tell whether the difference is a fault.", [note])


def holds_nan(case: Case) -> bool:
    return any(np.isnan(right).any() for right in case.truth.values())


def stale(where: str, message: str) -> Finding:
    fix = "Run the same command without --check, and ship the new folder."
    return Cause(message, fix, SETTINGS).at(where)


def versions_that_answer(job: Job, case: Case) -> list[Version]:
    return [version for version in job.exact if job.run(version, case)]


def first_mismatch(job: Job, case: Case) -> Mismatch | None:
    """Among the exact versions. One that shows a fault comes before one that is unclear."""
    judge, found, agreeing = Judge(job, case), [], []
    for version in job.exact:
        if not (reply := job.run(version, case)):
            found.append(Mismatch(f"{version.name} fails on {case.title}: {reply.error}"))
        elif mismatch := judge.mismatch(reply.value):
            told = f"{version.name} differs from PyTorch on {case.title}. {mismatch.text}"
            found.append(replace(mismatch, text=told))
        else:
            agreeing.append(version)
    worst = min(found, key=lambda one: one.is_unclear, default=None)
    return worst and replace(worst, agreeing=agreeing)


def outputs_of_subject(job: Job, case: Case) -> list[np.ndarray]:
    assert job.subject
    outputs = job.subject.first_call(case.tensors, is_repeat=case in job.cases)
    return list(in_order_of(list(case.truth), outputs).values())


def repair_mismatch(job: Job, case: Case) -> Mismatch | None:
    """Does subject differ from original, before any export?"""
    if not (mismatch := Judge(job, case).mismatch(outputs_of_subject(job, case))):
        return None
    told = f"Already in PyTorch, subject differs from original on {case.title}. {mismatch.text}"
    return Mismatch(told, mismatch.outputs, mismatch.is_unclear)
