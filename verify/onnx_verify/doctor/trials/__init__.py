"""Choose the inputs on which the runtimes are compared, and examine the model as they are run."""

import numpy as np

from ...common.child import Feed, Reply
from ...common.findings import Finding
from ...common.lessons import PORTS, TRIAL
from ..causes.failures import Failure, explain_failure
from ..patient import Patient, Trial
from ..probes.baked import check_sequence_lengths
from ..probes.inputs import check_inputs, check_shared_axes
from ..probes.made_up import make_up_inputs
from ..probes.sizes import Attempt, feed_at
from ..queries import random_nodes, training_nodes
from ..report import DoctorReport
from .axes import check_axes
from .batches import batch_axis, check_batch, outputs_that_may_keep_a_batch
from .output_shapes import check_output_shapes


def is_repeatable(patient: Patient) -> bool:
    """Do the same inputs give the same outputs every time?"""
    model = patient.model
    return model is None or not (random_nodes(model) or training_nodes(model))


def _record(
    patient: Patient, trial: Trial, runtime: str, reply: Reply, report: DoctorReport
) -> bool:
    if reply:
        trial.outputs[runtime] = reply.value
        report.ran = True
    else:
        report.add([explain_failure(Failure(patient, runtime, trial, reply))])
    return bool(reply)


def run_trial(patient: Patient, trial: Trial, runtime: str, report: DoctorReport) -> bool:
    patient.runner.say(f"running it in {runtime}")
    return _record(patient, trial, runtime, patient.run(trial.feed, runtime), report)


def _in_order(patient: Patient, expected: Feed, report: DoctorReport) -> list[np.ndarray] | None:
    names = [port.name for port in patient.outputs]
    if len(expected) != len(names):
        message = f"The model has {len(names)} outputs, and {len(expected)} were expected."
        fix = "Give one expected array for each output, in the model's order."
        report.add([Finding("fault", patient.name, message, fix, TRIAL)])
        return None
    return [expected[name] for name in (names if {*names} == {*expected} else expected)]


def _made_up_trial(patient: Patient, report: DoctorReport) -> Trial | None:
    feed, reply = make_up_inputs(patient)
    trial = Trial(feed, made_up=True)
    return trial if _record(patient, trial, patient.runtimes[0], reply, report) else None


def _first_trial(
    patient: Patient, given: Feed | None, expected: Feed | None, report: DoctorReport
) -> Trial | None:
    """The given inputs if they fit, and otherwise made-up ones. None if the model does not run."""
    if odd := [port for port in (*patient.inputs, *patient.outputs) if not port.is_plain]:
        message = "The doctor cannot run it: this is not an array of one of NumPy's number types."
        report.add([Finding("note", f"'{odd[0].name}'", message, "Compare it by hand.", PORTS)])
        return None
    if given is None or not report.add(check_inputs(patient, given)):
        return _made_up_trial(patient, report)

    feed = {port.name: given[port.name] for port in patient.inputs}
    targets = None if expected is None else _in_order(patient, expected, report)
    trial = Trial(feed, made_up=False, expected=targets)
    if not run_trial(patient, trial, patient.runtimes[0], report):
        return None
    report.add(check_shared_axes(patient, feed), "the inputs fit")
    return trial


def _examine_sizes(patient: Patient, trial: Trial, report: DoctorReport) -> list[Attempt]:
    """Returns the runs that worked, or none if there is a fault."""
    if check_shared_axes(patient, trial.feed):
        report.not_examined.append("other sizes, because the inputs disagree on a shared axis")
        return []
    axes = check_axes(patient, trial)
    findings = axes.findings + check_output_shapes(patient, axes.runs)
    all_changed = len(axes.runs) > 1 and not axes.undecided
    holds = report.add(findings, "each dynamic axis takes a second size" if all_changed else "")
    report.not_examined += [f"other sizes of the {axis}" for axis in axes.undecided[:3]]
    return axes.runs if holds else []


def _examine_batch(
    patient: Patient, trial: Trial, runs: list[Attempt], report: DoctorReport
) -> None:
    if runs and is_repeatable(patient) and (axis := batch_axis(runs)):
        if doubts := outputs_that_may_keep_a_batch(patient, trial, runs, axis):
            report.add(doubts)
            report.not_examined.append("whether every output is right for another batch size")
            report.has_doubt = True
        findings = check_batch(patient, trial, runs, axis)
        if findings is not None:
            report.add(findings, "a sample's result does not depend on the rest of its batch")
        elif axis.is_named_as_batch:
            report.not_examined.append("whether a sample's result depends on its batch")


def _further_trials(patient: Patient, first: Trial, runs: list[Attempt]) -> list[Trial]:
    """Inputs at a second size, and inputs that take the other branch of an If."""
    trials = []
    if len(runs) > 1 and (feed := feed_at(first.feed, runs[-1].sizes)):
        trials.append(Trial(feed, made_up=True, occasion="at a second size"))
    if any(node.op_type == "If" for node in patient.nodes):
        switches = [n for n, array in first.feed.items() if array.dtype == bool and array.size == 1]
        for name in switches[:3]:
            feed = first.feed | {name: np.asarray(~first.feed[name])}
            trials.append(
                Trial(feed, made_up=True, occasion=f"with the opposite value of '{name}'")
            )

    for trial in trials:
        if reply := patient.run(trial.feed):
            trial.outputs[patient.runtimes[0]] = reply.value
    return [trial for trial in trials if trial.outputs]


def try_out(
    patient: Patient, given: Feed | None, expected: Feed | None, report: DoctorReport
) -> list[Trial]:
    """Do all that needs only one runtime. Returns the trials that a second one should repeat."""
    if not report.add(check_sequence_lengths(patient)):
        return []
    if (first := _first_trial(patient, given, expected, report)) is None:
        return []
    runs = _examine_sizes(patient, first, report)
    _examine_batch(patient, first, runs, report)
    return [first, *_further_trials(patient, first, runs)]
