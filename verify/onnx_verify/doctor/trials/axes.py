"""Is each dynamic axis really dynamic?"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...common.findings import Finding
from ...common.lessons import ANY_LENGTH, BAKED_SIZE, DYNAMIC_AXES
from ..naming import blamed
from ..patient import Patient, Trial
from ..probes.baked import baked_fix, may_follow_values, where_baked
from ..probes.size_rules import find_rule
from ..probes.sizes import (
    Attempt,
    AxisSizes,
    DynamicAxis,
    GaveUp,
    SizeTrials,
    feed_at,
    joint_changes,
    sizes_in,
    twins,
)


@dataclass
class AxesResult:
    runs: list[Attempt]  # every run that worked, the first trial's included
    findings: list[Finding] = field(default_factory=list)
    undecided: list[DynamicAxis] = field(
        default_factory=list
    )  # no other size ran, maybe by our doing


def _changes(start: AxisSizes, axis: DynamicAxis) -> Iterator[AxisSizes]:
    """Other sizes for one axis. Strides want multiples, tables end, and some axes are linked."""
    size = start[axis]
    yield start | {axis: 2 * max(size, 1)}
    yield from joint_changes(start, axis)
    for other in (size + 1, size // 2, size - 1, *start.values(), 1):
        if 0 < other != size:
            yield start | {axis: other}
            yield start | dict.fromkeys(twins(start, axis), other)


def _no_other_size(
    patient: Patient, axis: DynamicAxis, size: int, error: str, result: AxesResult
) -> None:
    failing = blamed(patient.model, error)
    said = f"The {axis} is declared dynamic, but no other size that was tried works."
    if axis.position == 1 and any(node.op_type == "Conv" for node in failing):
        message = f"{said} It counts channels, and the weights fix their number."
        fix = "Declare the axis as fixed."
        result.findings.append(Finding("note", patient.where(error), message, fix, DYNAMIC_AXES))
    elif may_follow_values(patient, error):
        result.undecided.append(axis)
    else:
        where = where_baked(patient, error, axis)
        message = (
            f"{said} A size was baked in: it became a constant during export. "
            f"{patient.runtimes[0]} says: “{error}”"
        )
        fix = baked_fix(patient, axis, size)
        result.findings.append(Finding("fault", where, message, fix, BAKED_SIZE))


def _restriction(trials: SizeTrials, start: AxisSizes, axis: DynamicAxis) -> list[Finding]:
    """A note if the axis takes some other sizes, but not every size."""

    def works(size: int) -> bool:
        return bool(trials.attempt(start | {axis: size}))

    size = start[axis]
    failing = [other for other in (2 * max(size, 1), size + 1) if not works(other)]
    if not failing:
        return []
    rule = find_rule(works, size, failing[-1])
    message = f"It does not take every size. Its size must be {rule.text}."
    return [Finding("note", str(axis), message, rule.fix, ANY_LENGTH)]


def _check_axis(
    trials: SizeTrials, start: AxisSizes, axis: DynamicAxis, result: AxesResult
) -> None:
    attempts = (trials.attempt(sizes) for sizes in _changes(start, axis))
    if (run := next(filter(None, attempts), None)) is None:
        first_error = trials.attempt(next(_changes(start, axis))).error
        _no_other_size(trials.patient, axis, start[axis], first_error, result)
        return
    result.runs.append(run)
    changed_alone = run.sizes == start | {axis: run.sizes[axis]}
    if changed_alone:
        result.findings += _restriction(trials, start, axis)


def check_axes(patient: Patient, trial: Trial) -> AxesResult:
    start = sizes_in(patient, trial.feed)
    shapes = [output.shape for output in trial.outputs[patient.runtimes[0]]]
    result = AxesResult(runs=[Attempt(start, "", shapes)])
    for axis in start:
        if any(run.sizes[axis] != start[axis] for run in result.runs):
            continue  # it has changed already, together with another axis
        patient.runner.say(f"trying another size for {str(axis)!a}")
        try:
            trials = SizeTrials(patient, lambda sizes: feed_at(trial.feed, sizes))
            _check_axis(trials, start, axis, result)
        except GaveUp:
            result.undecided.append(axis)
    return result
