"""Judge the finished trials, and record what they could not show."""

from dataclasses import replace

import numpy as np

from ...common.findings import Finding
from ...common.lessons import TRACING
from ..naming import label
from ..patient import Patient, Trial
from ..queries import random_nodes
from ..report import DoctorReport
from ..trials import is_repeatable
from .agreement import check_outputs
from .answers import changed_answers

_NOTHING_SHOWN = "its results, because these inputs gave empty outputs, NaN or infinity"
_ACCURACY = "whether it is accurate enough for your task"


def _shows_something(trial: Trial) -> bool:
    """Outputs that are empty, NaN or infinite agree whatever the model computes."""
    finite = [np.isfinite(output) for output in next(iter(trial.outputs.values()))]
    if not trial.expected and not all(one.all() for one in finite):
        return False
    return any(one.any() for one in finite)


def _what_passed(trial: Trial) -> str:
    compared = [*trial.outputs, *(["the expected outputs"] if trial.expected else [])]
    if len(compared) == 1:
        text = "the outputs are finite"
    else:
        text = f"{', '.join(compared[:-1])} and {compared[-1]} agree"
    return f"{text}, on made-up inputs" if trial.made_up else text


def _gaps(patient: Patient, trial: Trial) -> list[str]:
    """What even a complete comparison on this trial cannot show."""
    gaps = []
    if trial.made_up:
        gaps.append("real inputs, and the original model's outputs for them")
    elif not trial.expected:
        gaps.append("agreement with the original model, for lack of expected outputs")
    if any(node.op_type == "If" for node in patient.nodes):
        gaps.append("any branch of an If that the inputs did not take")
    return gaps


def _obstacle(trial: Trial, unexplained: list[str], runtimes: int) -> str:
    """What keeps this trial from a verdict, if anything does."""
    if unexplained:
        return f"why {len(unexplained)} of the outputs differ"
    if len(trial.outputs) < runtimes:
        return "agreement of the runtimes, because only one ran it"
    return ""


def _compare_first(patient: Patient, trial: Trial, report: DoctorReport, runtimes: int) -> str:
    """Returns what keeps it from a verdict."""
    findings, unexplained = check_outputs(patient, trial)
    if not _shows_something(trial):
        report.add(findings)
        return _NOTHING_SHOWN

    is_sound = all(finding.severity == "note" for finding in findings)
    doubts = changed_answers(patient, trial) if is_sound else []
    report.add(findings + doubts, _what_passed(trial))
    if doubts:
        return _ACCURACY
    if findings and is_sound and trial.made_up:
        return "its results on real inputs; on made-up ones, the runtimes differ"
    if runtimes == 1 and not trial.expected:
        return "its results, because only OpenVINO runs an IR and no expected outputs were given"
    return _obstacle(trial, unexplained, runtimes)


def _compare_further(patient: Patient, trial: Trial, report: DoctorReport, runtimes: int) -> str:
    """The same for inputs that the doctor derived from the first. A note is not told twice."""
    findings, unexplained = check_outputs(patient, trial)
    told = {finding.where for finding in report.findings}
    faults = [one for one in findings if one.severity == "fault"]
    news = faults or [one for one in findings if one.where not in told and _shows_something(trial)]
    report.add([replace(one, message=trial.told(one.message)) for one in news])
    if not _shows_something(trial):
        report.not_examined.append(f"{trial.occasion}, {_NOTHING_SHOWN}")
    elif findings and patient.precision == "int8":
        return f"{trial.occasion}, {_ACCURACY}"
    obstacle = _obstacle(trial, unexplained, runtimes)
    return obstacle and f"{trial.occasion}, {obstacle}"


def compare(patient: Patient, trials: list[Trial], report: DoctorReport, runtimes: int) -> None:
    """`runtimes` is the number of runtimes that should have run each trial."""
    if not is_repeatable(patient):
        report.not_examined.append("its results, because they are random and were not compared")
        if patient.model and (nodes := random_nodes(patient.model)):
            message = "It draws random numbers, so the outputs were not compared."
            fix = "To test it, make the noise an input."
            report.add([Finding("note", label(nodes[0]), message, fix, TRACING)])
        return

    first, *further = trials
    earlier_faults = report.faults
    obstacles = [_compare_first(patient, first, report, runtimes)]
    for trial in further:
        if report.faults == earlier_faults:
            obstacles.append(_compare_further(patient, trial, report, len(first.outputs)))
    report.compared = not any(obstacles)
    report.not_examined += [*filter(None, obstacles)] or _gaps(patient, first)
