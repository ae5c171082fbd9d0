"""Why does a runtime that has loaded the model fail to run it?"""

from dataclasses import dataclass

from ...common.child import Reply
from ...common.findings import Cause, Finding
from ...common.lessons import INDICES, NODE_ALONE, TRIAL, WHOSE_FAULT
from ...common.runtimes import ORT
from ..patient import Patient, Trial
from ..probes.inputs import check_shared_axes
from ..probes.made_up import made_up_values
from ..probes.sizes import dynamic_axes
from . import first_cause, machine
from .optimiser import level_that_cures, optimiser_is_at_fault
from .wrong_sizes import explain_sizes


@dataclass(frozen=True)
class Failure:
    patient: Patient
    runtime: str
    trial: Trial
    reply: Reply

    @property
    def inputs_may_be_wrong(self) -> bool:
        """They are the user's, and no runtime has accepted them so far."""
        return not (self.trial.made_up or self.trial.outputs)


def endless_loop(failure: Failure) -> Cause | None:
    return machine.endless_loop(failure.patient, failure.runtime, failure.reply, failure.trial.feed)


def limit_of_the_machine(failure: Failure) -> Cause | None:
    return machine.limit_of_the_machine(failure.reply)


def optimiser(failure: Failure) -> Cause | None:
    def runs(runtime: str) -> bool:
        return bool(failure.patient.run(failure.trial.feed, runtime))

    cured = level_that_cures(runs) if failure.runtime == ORT else None
    return optimiser_is_at_fault(cured) if cured else None


def inputs_disagree(failure: Failure) -> Cause | None:
    if failure.inputs_may_be_wrong:
        for note in check_shared_axes(failure.patient, failure.trial.feed):
            return Cause(note.message, note.fix, note.lesson, note.where)
    return None


def values_of_an_input(failure: Failure) -> Cause | None:
    """Keep the sizes, and replace the values: first of all inputs, then of one at a time."""
    patient, feed = failure.patient, failure.trial.feed
    if not failure.inputs_may_be_wrong:
        return None
    safe = made_up_values(patient, {name: array.shape for name, array in feed.items()})
    if not patient.run(safe):
        return None
    name = next((name for name in feed if patient.run(feed | {name: safe[name]})), None)
    if name is None:
        explanation = "The cause is in the values, not in the sizes: with other values it runs."
    else:
        explanation = (
            f"The cause is in the values of the input '{name}', not in sizes: with other values "
            f"it runs. The given ones go from {feed[name].min()} to {feed[name].max()}."
        )
    fix = (
        "Keep indices and lengths within what they refer to. If the values are right, the graph "
        "does not handle this case, such as a result that is empty."
    )
    return Cause(explanation, fix, INDICES)


def sizes_of_the_inputs(failure: Failure) -> Cause | None:
    if not failure.inputs_may_be_wrong:
        return None
    return explain_sizes(failure.patient, failure.trial.feed, failure.reply.error)


CAUSES = [
    endless_loop,
    limit_of_the_machine,
    optimiser,
    inputs_disagree,
    values_of_an_input,
    sizes_of_the_inputs,
]


def _unknown(failure: Failure) -> Cause:
    explanation, patient = "The doctor does not know the cause.", failure.patient
    had_choice = dynamic_axes(patient) or any(
        port.shape is None or "float" not in port.dtype for port in patient.inputs
    )
    if (ran := next(iter(failure.trial.outputs), None)) or not had_choice:
        seen = f"{ran} runs the same inputs." if ran else "These are the only shapes that it takes."
        return Cause(f"{seen} {explanation}", "Cut the node out, and run it alone.", NODE_ALONE)
    if failure.trial.made_up and not failure.reply.died:
        explanation = "The inputs were made up, and none that the doctor tried fit the model."
        return Cause(explanation, "Give real inputs with --inputs.", TRIAL, severity="note")
    fix = (
        "Next experiment: run the example that the model was exported with. If that works, change "
        "it step by step into these inputs."
    )
    return Cause(explanation, fix, WHOSE_FAULT)


def explain_failure(failure: Failure) -> Finding:
    cause = first_cause(CAUSES, failure) or _unknown(failure)
    symptom = failure.trial.told(f"{failure.runtime} fails to run it.")
    error = failure.reply.error
    return cause.at(failure.patient.where(error), symptom=symptom, evidence=f"It says: “{error}”")
