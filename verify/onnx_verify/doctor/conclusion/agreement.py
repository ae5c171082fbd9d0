"""Are the outputs finite, and do the runtimes and the expected outputs agree?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...common.findings import Finding
from ...common.lessons import ARITHMETIC, BAD_CALIBRATION, FIRST_WRONG_NODE, STAY_FLOAT
from ...common.runtimes import OV
from ..causes import for_inputs
from ..causes.not_finite import UNKNOWN, explain_not_finite
from ..causes.unexpected import UnexpectedOutput, explain_mismatch
from ..patient import Patient, Trial
from ..probes.bodies import innermost
from ..probes.locate import CouldNotRun, NodeSearch, Suspect
from ..tolerance import NEAR, agree, difference_text, tolerances_apart, worst_value_text
from .answers import changes, is_beyond_quantization, small_values_became_zero
from .disagreement import explain_disagreement, float16_can_move, optimiser_changes_result

MOST_EXPLAINED = 3  # outputs of one model usually share a cause, and each search takes time
_WHY_NEAR = {
    "float32": "That is more than float32 rounding usually does. Expected outputs from a GPU, or "
    "stored with fewer digits, would explain it. So would slightly different weights.",
    "float16": "That is within the doctor's limit for a model with float16 numbers.",
}


def _not_finite(patient: Patient, trial: Trial, index: int, runtime: str) -> Finding:
    def origin(search: NodeSearch) -> Suspect | None:
        return search.origin_of_not_finite(runtime)

    name = patient.outputs[index].name
    where, symptom = f"output '{name}'", f"In {runtime}, the output '{name}' holds NaN or infinity."
    if cause := optimiser_changes_result(patient, trial, index, None):
        return cause.at(where, symptom=symptom)

    cause = UNKNOWN
    if patient.model is None:
        where = patient.runner.ask("first_not_finite", patient.path, trial.feed).value or where
    elif outer := origin(NodeSearch.of(patient, trial.feed, name)):
        suspect = innermost(outer, origin)
        cause = explain_not_finite(suspect)
        where = suspect.where
        symptom += " This is the first node whose result is not finite."
    return for_inputs(cause, made_up=trial.made_up).at(where, symptom=symptom)


def _is_too_far(patient: Patient, trial: Trial, index: int, expected: np.ndarray) -> bool:
    actual = trial.outputs[patient.runtimes[0]][index]
    if patient.precision == "int8":
        return is_beyond_quantization(patient.outputs[index], actual, expected)
    distance = tolerances_apart(actual, expected, patient.precision)
    if patient.precision == "float16":
        return distance > 1 and not float16_can_move(patient, trial, index, distance)
    return distance > NEAR


def _differs(patient: Patient, trial: Trial, index: int, expected: np.ndarray) -> Finding:
    actual = trial.outputs[patient.runtimes[0]][index]
    where = f"output '{patient.outputs[index].name}'"
    worst = worst_value_text(actual, expected, patient.precision)
    message = f"It differs from the expected output ({worst})."
    if cause := optimiser_changes_result(patient, trial, index, expected):
        return cause.at(where, symptom=message)
    if patient.precision == "int8":
        message += (
            f" That is too far even for a quantized model: {'; '.join(changes(actual, expected))}."
        )
        fix = (
            "Next experiment: examine the float model with the same inputs. If it is right, look "
            "at the calibration data, and then for layers that must stay in float."
        )
        return Finding("fault", where, message, fix, BAD_CALIBRATION)
    mismatch = UnexpectedOutput(patient, trial, patient.outputs[index].name, actual, expected)
    return explain_mismatch(mismatch).at(where, symptom=message)


def _unexpected(patient: Patient, trial: Trial, index: int) -> list[Finding]:
    """What is neither too far nor near, `answers` describes."""
    if not trial.expected:
        return []
    actual, expected = trial.outputs[patient.runtimes[0]][index], trial.expected[index]
    where = f"output '{patient.outputs[index].name}'"
    precision = patient.precision
    gap = difference_text(actual, expected)
    if precision == "int8" and small_values_became_zero(actual, expected):
        message = f"Small expected values were rounded to zero ({gap}): they share an 8-bit scale."
        return [Finding("fault", where, message, "Leave this tensor unquantized.", STAY_FLOAT)]
    if _is_too_far(patient, trial, index, expected):
        return [_differs(patient, trial, index, expected)]

    is_near = precision == "float32" or (
        precision == "float16" and agree(actual, expected, precision)
    )
    if not is_near or agree(actual, expected, "float32"):
        return []
    message = f"It is near the expected output ({gap}). {_WHY_NEAR[precision]}"
    return [Finding("note", where, message, "Judge it by accuracy on your own data.", ARITHMETIC)]


def _matching(patient: Patient, trial: Trial, index: int) -> list[str]:
    """The runtimes that give the expected output."""
    return [
        runtime
        for runtime, outputs in trial.outputs.items()
        if trial.expected and agree(outputs[index], trial.expected[index], patient.precision)
    ]


def _search_output(patient: Patient, trial: Trial, index: int) -> Callable[[], Finding] | None:
    """The search through the graph that this output calls for, if any."""
    values = {runtime: outputs[index] for runtime, outputs in trial.outputs.items()}
    judge = patient.runtimes[0]
    right = _matching(patient, trial, index)

    def expected_nan() -> Finding:
        finding = _not_finite(patient, trial, index, judge)
        message = f"{finding.message} The expected output holds the same NaN."
        return replace(finding, message=message, severity="note")

    # An infinity that is expected is meant, as in a mask. An expected NaN still deserves a note.
    if not np.isfinite(values[judge]).all() and judge not in right:
        return partial(_not_finite, patient, trial, index, judge)
    if np.isnan(values[judge]).any() and len(right) == len(values):
        return expected_nan
    if len(values) > max(len(right), 1) and not agree(values[OV], values[judge], patient.precision):
        return partial(explain_disagreement, patient, trial, index)
    return None


def _distance(patient: Patient, trial: Trial, index: int) -> float:
    """How far this output is from being in order, in tolerances."""
    first, *others = (outputs[index] for outputs in trial.outputs.values())
    if not np.isfinite(first).all():
        return np.inf
    others += [trial.expected[index]] if trial.expected else []
    return max((tolerances_apart(first, other, patient.precision) for other in others), default=0)


def _unfinished(patient: Patient, trial: Trial, index: int, error: CouldNotRun) -> Finding:
    """Without the search, only a gross symptom on the user's own inputs is surely a fault."""
    first, *others = (outputs[index] for outputs in trial.outputs.values())
    symptom = "It holds NaN or infinity."
    if others and np.isfinite(first).all():
        symptom = f"The runtimes disagree on it ({difference_text(others[0], first)})."
    is_gross = _distance(patient, trial, index) > NEAR and not trial.made_up
    message = f"{symptom} The search for the cause could not be finished. {error}"
    fix = "Raise --timeout if time ran out. Otherwise search by hand, from the outputs backwards."
    where = f"output '{patient.outputs[index].name}'"
    return Finding("fault" if is_gross else "note", where, message, fix, FIRST_WRONG_NODE)


def check_outputs(patient: Patient, trial: Trial) -> tuple[list[Finding], list[str]]:
    """The findings, the worst output first, and the outputs that differ but were not explained.

    Only a fault ends it early. Of the notes, the first few are kept.
    """
    indices = range(len(patient.outputs))
    notes: list[Finding] = []
    unexplained = []
    searches = 0
    for index in sorted(indices, key=lambda index: -_distance(patient, trial, index)):
        found = []
        if search := _search_output(patient, trial, index):
            searches += 1
            if searches <= MOST_EXPLAINED:
                try:
                    found.append(search())
                except CouldNotRun as error:
                    found.append(_unfinished(patient, trial, index, error))
                    unexplained.append(patient.outputs[index].name)
            else:
                unexplained.append(patient.outputs[index].name)
        is_explained = search and _matching(patient, trial, index)
        if not (is_explained or any(finding.severity == "fault" for finding in found)):
            found += _unexpected(patient, trial, index)
        if any(finding.severity == "fault" for finding in found):
            return notes[:MOST_EXPLAINED] + found, []
        notes += found
    return notes[:MOST_EXPLAINED], unexplained
