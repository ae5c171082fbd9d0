"""Compare the file's outputs with the truth, and explain a difference."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from ..doctor.report import Finding
from ..doctor.running.runner import Feed
from . import blame
from .advice import SETTINGS, TOLERANCE, WRONG_EXPORT, Cause
from .calling import Model
from .cases import Case, in_order_of
from .differences import difference, with_ties_in_order
from .exporting import Exported
from .job import Job, Version
from .ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic
from .rounding import Rounding
from .trouble import Trouble

_NOTICEABLE = 0.1  # of the range of an output's values
_MAY_BE_ROUNDING = (
    "That is little, so it may be rounding. If your task allows it, set atol. If you do not need "
    "this output, name the others in keep_outputs."
)


@dataclass(frozen=True)
class Mismatch:
    text: str
    outputs: list[np.ndarray] | None = None  # None if there was an error
    is_unclear: bool = False  # it neither agrees nor shows a fault
    is_in_all: bool = True  # versions


class Judge:
    """For one case: by the given atol, or else by what rounding can do."""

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
        fix = _MAY_BE_ROUNDING if self.atol is None else "Remove atol, or lower it."
        note = Cause(mismatch.text, fix, TOLERANCE).at("atol", "note")
        return NotRun("The tolerance cannot tell whether the difference is a fault.", [note])


def holds_nan(case: Case) -> bool:
    return any(np.isnan(right).any() for right in case.truth.values())


def stale(where: str, message: str) -> Finding:
    fix = "Run verify without --check, and ship the new folder."
    return Cause(message, fix, SETTINGS).at(where)


def versions_that_answer(job: Job, case: Case) -> list[Version]:
    return [version for version in job.exact if job.run(version, case)]


def first_mismatch(job: Job, case: Case) -> Mismatch | None:
    """Among the exact versions. One that shows a fault comes before one that is unclear."""
    judge, found = Judge(job, case), []
    for version in job.exact:
        if not (reply := job.run(version, case)):
            found.append(Mismatch(f"{version.name} fails on {case.title}: {reply.error}"))
        elif mismatch := judge.mismatch(reply.value):
            told = f"{version.name} differs from PyTorch on {case.title}. {mismatch.text}"
            found.append(Mismatch(told, mismatch.outputs, mismatch.is_unclear))
    if not found:
        return None
    worst = min(found, key=lambda one: one.is_unclear)
    return Mismatch(worst.text, worst.outputs, worst.is_unclear, len(found) == len(job.exact))


def _without_fast_path(model: Model, case: Case) -> Feed:
    """Without gradients, nn.TransformerEncoder takes a shortcut that the exporter never takes."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        return in_order_of(list(case.truth), model.first_call(case.tensors))
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _is_skipped_padding(job: Job, case: Case, outputs: list[np.ndarray]) -> bool:
    assert job.reference
    with suppress(Exception):
        plain, atol = _without_fast_path(job.reference, case), 1e-4 * max(job.largest.values())
        paths_differ = difference(list(plain.values()), case.truth, atol, {})
        return bool(paths_differ) and not difference(outputs, plain, atol, {})
    return False


def repair_mismatch(job: Job, case: Case) -> Mismatch | None:
    """Does subject differ from original, before any export?"""
    assert job.subject
    outputs = in_order_of(list(case.truth), job.subject.first_call(case.tensors))
    if not (mismatch := Judge(job, case).mismatch(list(outputs.values()))):
        return None
    told = f"Already in PyTorch, subject differs from original on {case.title}. {mismatch.text}"
    return Mismatch(told, mismatch.outputs, mismatch.is_unclear)


def _causes(
    job: Job, exported: Exported, case: Case, right: list[Case], mismatch: Mismatch
) -> list[Finding]:
    assert job.reference
    symptom, outputs = mismatch.text, mismatch.outputs
    if job.subject and job.original:
        with suppress(Exception):  # then subject refuses these inputs, and the file with it
            if (changed := repair_mismatch(job, case)) and not changed.is_unclear:
                return [blame.of_repair(changed.text)]
    if outputs and not Rounding(job.reference, case, job.largest).difference(outputs):
        fix = _MAY_BE_ROUNDING.replace("set atol", "raise atol, or remove it")
        return [Cause(symptom, fix, TOLERANCE).at("atol")]
    broken = blame.broken_decisions(exported, case, right) if right else []
    if not mismatch.is_in_all:  # then a runtime is the suspect
        return blame.ask_the_doctor(exported, case, job.runner.timeout, symptom) or [
            blame.of_decision(one, symptom) for one in broken[:1]
        ]
    if outputs and _is_skipped_padding(job, case, outputs):
        return [blame.of_skipped_padding(symptom, job.reference.setting)]
    if broken and (broken[0].is_number or not broken[0].function):
        return [blame.of_decision(broken[0], symptom)]
    if finding := blame.wrong_translation(job, exported, case, symptom):
        return [finding]
    if broken:
        return [blame.of_decision(broken[0], symptom)]
    return blame.ask_the_doctor(exported, case, job.runner.timeout, symptom)


def explain(
    job: Job, exported: Exported, case: Case, right: list[Case], mismatch: Mismatch
) -> list[Finding]:
    """At least one fault. `right` has the cases on which the file agreed."""
    if job.stored:
        message = "The weights are the same, so the code or the inputs have changed."
        return [stale("subject", f"{message} {mismatch.text}")]
    job.say("looking for the cause")
    findings = []
    with suppress(Trouble):  # the difference stands, even if its cause is out of reach
        findings = _causes(job, exported, case, right, mismatch)
    fix = "Look for code that behaves in another way during an export, or for other weights."
    unknown = Cause(f"{mismatch.text} The cause was not found.", fix, WRONG_EXPORT)
    return findings or [unknown.at(exported.path.name)]


def _on_given_case(job: Job, exported: Exported, number: int) -> Outcome:
    case = job.cases[number]
    if not (mismatch := first_mismatch(job, case)):
        return Agreed()
    if mismatch.is_unclear:
        return Judge(job, case).unclear(mismatch)
    return Differed(explain(job, exported, case, job.cases[:number], mismatch))


def on_given_inputs(job: Job, exported: Exported) -> bool:
    assert job.reference

    def examinations() -> Iterator[tuple[str, Examination]]:
        for number, case in enumerate(job.cases):
            yield f"the file on {case.title}", partial(_on_given_case, job, exported, number)

    atol = job.settings.atol
    tolerance = "rounding" if atol is None else f"atol={atol:g}"
    count = f"all {len(job.cases)} sets of inputs" if job.cases[1:] else "the one set of inputs"
    claim = f"both runtimes agree with {job.reference.setting} within {tolerance}, on {count}"
    return job.ledger.examine_all(Topic.RUNTIMES, examinations(), claim)
