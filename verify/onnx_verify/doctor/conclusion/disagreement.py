"""The runtimes disagree on an output. Is it the optimiser, a node, a fusion, or only rounding?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...common.child import Feed
from ...common.findings import Cause, Finding
from ...common.lessons import BOTH_RIGHT, FIRST_WRONG_NODE, FUSIONS, ONLY_ROUNDING
from ...common.runtimes import ORT, ORT_UNOPTIMIZED, OV
from ..causes import for_inputs
from ..causes.differences import explain_difference
from ..causes.optimiser import level_that_cures, optimiser_is_at_fault
from ..naming import label
from ..patient import Patient, Trial
from ..probes.bodies import innermost
from ..probes.locate import CouldNotRun, NodeSearch, Suspect
from ..probes.sizes import dynamic_axes
from ..tolerance import NEAR, agree, difference_text, tolerances_apart

_JUDGE_BY_ACCURACY = "Judge the model by its accuracy on your own data."
_ROUNDING_ADDS_UP = Cause(
    "No node differs on its own, so rounding adds up along the graph.",
    _JUDGE_BY_ACCURACY,
    ONLY_ROUNDING,
    severity="note",
)
_LAST_DIGITS = 8  # how many of a float's smallest steps rounding may account for


def _nudged(arrays: Feed, step: float = 0) -> Feed:
    """The floats among these arrays, with other last digits. The default step is their type's."""
    random = np.random.default_rng(0)
    nudged = {}
    for name, array in arrays.items():
        if array.dtype.kind == "f":
            steps = random.integers(-_LAST_DIGITS, _LAST_DIGITS + 1, array.shape)
            factors = 1 + steps * (step or np.finfo(array.dtype).eps)
            nudged[name] = np.asarray(array * factors, array.dtype)
    return nudged


def _magnifies_rounding(suspect: Suspect) -> bool:
    """Does the node's result jump within one runtime, when its inputs move by their last digits?"""
    search, node = suspect.search, suspect.node
    computed = {
        n: suspect.known[n] for n in node.input if n in search.varying and n in suspect.known
    }
    nudged = suspect.run(search.judge, other=_nudged(computed))
    return search.differ(nudged, suspect.run(search.judge), node)


def _is_sensitive(search: NodeSearch, result: np.ndarray) -> bool:
    """The same question for the whole graph, in which many steps may each magnify a little."""
    (output,) = search.outputs
    nudged = search.run(search.judge, search.nodes, search.feed | _nudged(search.feed), [output])
    return not agree(nudged[output], result, search.patient.precision)


def float16_can_move(patient: Patient, trial: Trial, index: int, distance: float) -> bool:
    """Do the inputs' last float16 digits alone move this output by about so many tolerances?"""
    reply = patient.run(trial.feed | _nudged(trial.feed, float(np.finfo(np.float16).eps)))
    result = trial.outputs[patient.runtimes[0]][index]
    moved = tolerances_apart(reply.value[index], result, "float16") if reply else 0
    return moved > 1 and moved >= distance / NEAR


def _rounding_is_magnified(where: str) -> Cause:
    explanation = (
        "Up to this step the runtimes agree, apart from rounding in the last digits. This step "
        "magnifies that rounding, or turns it into another decision. No runtime is at fault."
    )
    fix = f"{_JUDGE_BY_ACCURACY} If the values before this step are huge, check the input's scale."
    return Cause(explanation, fix, BOTH_RIGHT, where, "note")


def optimiser_changes_result(
    patient: Patient, trial: Trial, index: int, target: np.ndarray | None
) -> Cause | None:
    """Is ONNX Runtime's output right without its optimiser? With no target, is it finite?"""
    if ORT not in trial.outputs:
        return None

    def is_right(runtime: str) -> bool:
        reply = patient.run(trial.feed, runtime)
        if not reply or agree(reply.value[index], trial.outputs[ORT][index], patient.precision):
            return False
        if target is None:
            return bool(np.isfinite(reply.value[index]).all())
        return agree(reply.value[index], target, patient.precision)

    if (cured := level_that_cures(is_right)) is None:
        return None
    search = NodeSearch.of(patient, trial.feed, patient.outputs[index].name)
    suspect = None
    with suppress(CouldNotRun):  # the cure was seen, even if the node is not found
        suspect = search.first_unwatched_difference(ORT, ORT_UNOPTIMIZED)
        if suspect and _magnifies_rounding(suspect):
            return _rounding_is_magnified(suspect.where)
    return optimiser_is_at_fault(cured, suspect.where if suspect else "")


def _who_is_right(patient: Patient, trial: Trial, index: int) -> str:
    if not trial.expected:
        return ""
    for runtime, outputs in trial.outputs.items():
        if agree(outputs[index], trial.expected[index], patient.precision):
            return f"{runtime} matches the expected output."
    return "Neither runtime matches the expected output."


def _wrong_node(search: NodeSearch, outer: Suspect, inner: Suspect, target: np.ndarray) -> Cause:
    cause = explain_difference(inner)
    try:
        is_alone = search.is_only_cause(outer, target)
        rest = "agrees" if is_alone else "still differs, so there is another cause too"
    except CouldNotRun:
        rest = "could not be run, so there may be another cause too"
    explanation = (
        "Their results first differ at this node. They also differ when the node runs on its own. "
        f"{cause.explanation} When both continue from the same result of this node, the rest of "
        f"the graph {rest}."
    )
    return replace(cause, explanation=explanation, where=inner.where)


def _no_wrong_node(search: NodeSearch, ours: np.ndarray, theirs: np.ndarray) -> Cause:
    """No node differs on its own. Then it is rounding, or nodes that OpenVINO fuses."""
    if search.unseen:
        raise search.unseen
    precision = search.patient.precision
    if search.amplifier:
        return _rounding_is_magnified(label(search.amplifier))
    is_small = tolerances_apart(ours, theirs, precision) < NEAR or precision == "int8"
    if is_small:
        return _ROUNDING_ADDS_UP

    suspect = search.first_unwatched_difference(OV, search.judge)
    if suspect and _magnifies_rounding(suspect):
        return _rounding_is_magnified(suspect.where)
    if _is_sensitive(search, theirs):
        return _ROUNDING_ADDS_UP
    if suspect is None:
        explanation = "No part of the graph shows the difference, so the cause is not known."
        fix = "Next experiment: export with fixed shapes, and compare again."
        return Cause(explanation, fix, FIRST_WRONG_NODE)
    if search.differ(suspect.run(OV), suspect.known, suspect.node):
        return replace(explain_difference(suspect), where=suspect.where)
    explanation = (
        "This node was seen to differ only when it is run after the nodes before it. So a fusion "
        "that ends at this node is the suspect."
    )
    fix = (
        "Next experiment: make the tensor that this node reads an output of the model, which "
        "prevents the fusion. If the runtimes then agree, keep it so, and try a newer OpenVINO."
    )
    return Cause(explanation, fix, FUSIONS, suspect.where)


def explain_disagreement(patient: Patient, trial: Trial, index: int) -> Finding:
    judge = patient.runtimes[0]
    name = patient.outputs[index].name
    ours, theirs = trial.outputs[OV][index], trial.outputs[judge][index]
    symptom = f"{OV} and {judge} disagree on the output '{name}' ({difference_text(ours, theirs)})."
    if cause := optimiser_changes_result(patient, trial, index, ours):
        return cause.at(f"output '{name}'", symptom=symptom)

    search = NodeSearch.of(patient, trial.feed, name)
    outer = search.first_wrong_node()
    if outer is None and dynamic_axes(patient):
        search.keeps_dynamic_axes = True
        outer = search.first_wrong_node()
    if outer:
        inner = innermost(outer, NodeSearch.first_wrong_node)
        cause = for_inputs(_wrong_node(search, outer, inner, theirs), made_up=trial.made_up)
    else:
        cause = _no_wrong_node(search, ours, theirs)
    evidence = _who_is_right(patient, trial, index)
    return cause.at(f"output '{name}'", symptom=symptom, evidence=evidence)
