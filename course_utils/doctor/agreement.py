"""Examination 5: are the outputs finite, and do the runtimes and the expected outputs agree?"""

import numpy as np
import onnx

from ..graphs import names_read
from .locate import Search
from .patient import Patient
from .report import INT8, OPENVINO, OPERATORS, PITFALLS, WRONG_NODE, Finding
from .runner import ORT, OV, Feed
from .structure import label
from .tolerance import crushed, difference_text, excess

Results = dict[str, list[np.ndarray]]  # each runtime's outputs
NEAR = 5  # up to this many tolerances, rounding along a deep graph is a possible cause


def _has_nan_weights(search: Search, node: onnx.NodeProto) -> bool:
    weights = (search.weights[name] for name in names_read(node) & search.weights.keys())
    arrays = (onnx.numpy_helper.to_array(w, str(search.patient.runner.folder)) for w in weights)
    return any(array.dtype.kind == "f" and np.isnan(array).any() for array in arrays)


def _not_finite(patient: Patient, feed: Feed, index: int, runtime: str, made_up: bool) -> Finding:
    name = patient.outputs[index].name
    where, message = f"output '{name}'", f"In {runtime}, the output '{name}' holds NaN or infinity."
    fix = "Look for an overflow (float16 ends at 65504), a division by zero, or an empty tensor."
    fix += " If the infinity is meant, as in a mask, give --expected."
    if patient.model is None:
        where = patient.runner.ask("not finite", patient.path, OV, feed).value or where
    elif node := (search := Search(patient, feed, name)).origin_of_not_finite(runtime):
        where, message = label(node), f"{message} The numbers stop being finite at this node."
        if _has_nan_weights(search, node):
            fix = "Its weights hold NaN. Export from a sound checkpoint."
            return Finding("fault", where, message, fix, OPERATORS)
    if made_up:
        message += " The inputs were made up, and may be the cause."
        return Finding("note", where, message, "Give real inputs with --inputs.", OPERATORS)
    return Finding("fault", where, message, fix, OPERATORS)


def _is_touchy(patient: Patient, feed: Feed, index: int, result: np.ndarray) -> bool:
    """Does the output jump within one runtime, when the input moves by its last digit?"""
    nudged = {
        n: np.asarray(np.nextafter(a, a + 1)) if a.dtype.kind == "f" else a for n, a in feed.items()
    }
    reply = patient.run(nudged, ORT)
    return bool(reply) and excess(reply.value[index], result, patient.precision) > 1


def _disagreement(
    patient: Patient, feed: Feed, index: int, results: Results, right: str
) -> Finding:
    name, ours, theirs = patient.outputs[index].name, results[OV][index], results[ORT][index]
    message = f"{OV} and {ORT} disagree on the output '{name}' ({difference_text(ours, theirs)})."
    search = Search(patient, feed, name)
    culprit = search.first_disagreement(theirs)
    near = excess(ours, theirs, patient.precision) < NEAR or patient.precision == "int8"
    if culprit is None and (near or search.amplifier or _is_touchy(patient, feed, index, theirs)):
        message += " No node differs on its own: rounding adds up, or tips a close decision."
        where = label(search.amplifier) if search.amplifier else f"output '{name}'"
        return Finding("note", where, message, "Judge it by accuracy on your own data.", WRONG_NODE)

    culprit = culprit or search.first_unwatched_disagreement()
    if culprit is None:
        message += " The difference vanishes when the graph is cut up, so no node can be named."
    elif culprit.alone:
        message += " They first part at this node, which also differs when run on its own."
        rest = "agrees." if culprit.sole else "still differs, so there is more to find."
        message += f" With its result put right, the rest of the graph {rest}"
    else:
        message += (
            " Each node agrees on its own, so a fusion that ends at this node is the suspect."
        )
    if right:
        message += f" {right} matches the expected output."
    elif culprit and culprit.reference_sides_with:
        side = culprit.reference_sides_with
        message += f" ONNX's reference implementation sides with {side}, but it can be wrong too."
    else:
        message += (
            " Without expected outputs that one of them matches, we cannot tell which is right."
        )
    fix = "Rewrite the step with other operators or attributes, or move it out of the model."
    if culprit and (switches := [a.name for a in culprit.node.attribute if a.i == 1]):
        fix += f" Suspect its settings that are 1: {', '.join(switches)}."
    if (
        any(port.dtype.endswith("64") for port in patient.outputs)
        and culprit
        and ours.shape == theirs.shape
    ):
        fix += " OpenVINO computes int64 and float64 in 32 bits."
    where = label(culprit.node) if culprit else f"output '{name}'"
    return Finding("fault", where, message, fix, WRONG_NODE)


def _unexpected(
    patient: Patient, index: int, actual: np.ndarray, expected: np.ndarray
) -> list[Finding]:
    where, gap = f"output '{patient.outputs[index].name}'", difference_text(actual, expected)
    amount, coarse = excess(actual, expected, patient.precision), patient.precision != "float32"
    if patient.precision == "int8" and crushed(actual, expected):
        message = f"Small expected values were rounded to zero ({gap}): they share an 8-bit scale."
        return [Finding("fault", where, message, "Leave this tensor unquantized.", INT8)]
    if amount > (1 if coarse else NEAR):
        message = f"It differs from the expected output ({gap})."
        if len(patient.runtimes) > 1:
            message += " The runtimes agree, so the file does not compute what the original did."
        fix = (
            "Look for a frozen if or loop, an attribute that was lost or changed, other "
            "preprocessing, or expected outputs from a model in training mode."
        )
        return [Finding("fault", where, message, fix, PITFALLS)]
    if excess(actual, expected, "float32") > 1:
        message = f"It is near the expected output ({gap}), as {patient.precision} rounding allows."
        chapter = INT8 if patient.precision == "int8" else OPENVINO
        return [Finding("note", where, message, "Judge it by accuracy on your own data.", chapter)]
    return []


def check_outputs(
    patient: Patient, feed: Feed, results: Results, expected: list[np.ndarray] | None, made_up: bool
) -> list[Finding]:
    """Stops at the first output with a fault, because the others usually share its cause."""
    findings = []
    if expected is not None and len(expected) != len(patient.outputs):
        message = (
            f"The model has {len(patient.outputs)} outputs, and {len(expected)} were expected."
        )
        findings.append(
            Finding("fault", patient.name, message, "Give one for each, in order.", PITFALLS)
        )
        expected = None
    for index in range(len(patient.outputs)):
        values = {runtime: outputs[index] for runtime, outputs in results.items()}
        target = expected[index] if expected else None
        right = [
            r
            for r in values
            if target is not None and excess(values[r], target, patient.precision) <= 1
        ]
        bad = [r for r in values if not np.isfinite(values[r]).all() and r not in right]
        if bad and not (len(values) > len(bad) and bad == [OV]):
            findings.append(_not_finite(patient, feed, index, bad[0], made_up))
        elif (
            len(values) > 1
            and len(right) < 2
            and excess(values[OV], values[ORT], patient.precision) > 1
        ):
            findings.append(_disagreement(patient, feed, index, results, "".join(right)))
            if target is not None and not right and findings[-1].severity == "note":
                findings += _unexpected(patient, index, values[ORT], target)
        elif target is not None:
            findings += _unexpected(patient, index, next(iter(values.values())), target)
        if len(findings) >= 3 or any(finding.severity == "fault" for finding in findings):
            break
    return findings
