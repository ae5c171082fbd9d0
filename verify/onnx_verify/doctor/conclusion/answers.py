"""Does a model with coarse numbers still give the same answers? A tolerance cannot tell.

Quantization moves every number, and a small move can change a label. The doctor does not know
what an output means. So it counts what changed, and leaves the verdict open if anything did.
"""

import numpy as np

from ...common.findings import Finding
from ...common.lessons import METRIC
from ..patient import Patient, Port, Trial
from ..tolerance import (
    QUANTIZED,
    SMALL_FIELD,
    Precision,
    agree,
    along_other_axes,
    difference_text,
    worst_value_text,
)

_SLIGHT, _GROSS = 0.1, 1.0  # the typical error, as a share of the values' standard deviation
_MOST_TOLD = 3  # outputs
_MEASURE = (
    "Measure the task itself, with this model and with the float model, on a few hundred samples "
    "of your own: accuracy for labels, the best results for a ranking, AP for a detector. If many "
    "answers changed, also check that both models have the same weights and the same label order."
)


def _finite(array: np.ndarray) -> np.ndarray:
    """Infinities are judged elsewhere."""
    return np.where(np.isfinite(array), array, 0).astype(float)


def _error_share(actual: np.ndarray, expected: np.ndarray) -> float:
    error = np.sqrt(np.mean((_finite(actual) - _finite(expected)) ** 2))
    return float(error / (_finite(expected).std() or np.abs(_finite(expected)).max() or 1))


def small_values_became_zero(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Have many values that matter been rounded to zero, beside much larger ones?"""
    if actual.shape != expected.shape or not actual.size or expected.dtype.kind != "f":
        return False
    return bool(((actual == 0) & (np.abs(expected) > 0.05)).mean() > 0.15)


def is_beyond_quantization(port: Port, actual: np.ndarray, expected: np.ndarray) -> bool:
    """Sound quantization changes some labels, some probabilities, and how many boxes are found."""
    if actual.shape != expected.shape:
        return actual.ndim != expected.ndim or not port.fits(expected.shape)
    if expected.dtype.kind != "f" or agree(actual, expected, "int8"):
        return False
    is_finite_alike = np.array_equal(np.isfinite(actual), np.isfinite(expected))
    return not is_finite_alike or _error_share(actual, expected) > _GROSS


def _count_unequal(ours: np.ndarray, theirs: np.ndarray) -> int:
    """Between tied values, either choice is right."""
    return int(np.count_nonzero(~np.isclose(ours, theirs, rtol=1e-6, atol=0)))


def _changed_order(actual: np.ndarray, expected: np.ndarray) -> str:
    """One list of scores is a ranking. Several lists each choose a label."""
    if expected.size == max(expected.shape, default=1):
        in_our_order = expected.ravel()[actual.ravel().argsort(kind="stable")]
        count = _count_unequal(in_our_order, np.sort(expected.ravel()))
        best = "is another one" if in_our_order[-1] < expected.max() else "is the same one"
        text = f"{count} of {expected.size} ranks changed, and the highest value {best}"
    else:
        axes = [axis for axis, size in enumerate(expected.shape) if size > 1]
        axis = 1 if expected.ndim >= 4 and 1 in axes else axes[-1]  # pictures have channels first
        chosen = np.take_along_axis(expected, actual.argmax(axis, keepdims=True), axis)
        count = _count_unequal(chosen, expected.max(axis, keepdims=True))
        text = f"{count} of {chosen.size} labels changed, if axis {axis} holds class scores"
    return text if count else ""


def _changed_small_field(actual: np.ndarray, expected: np.ndarray) -> str:
    gaps, sizes = np.abs(_finite(actual) - _finite(expected)), np.abs(_finite(expected))
    for axis in reversed(range(expected.ndim)):
        others = along_other_axes(expected, axis)
        gap, size = gaps.max(others), sizes.max(others)
        moved = (size < SMALL_FIELD * size.max()) & (gap > QUANTIZED * size + 1e-6)
        if moved.any():
            place = np.where(moved, gap, 0).argmax()
            return (
                f"the small values at position {place} of axis {axis} reach {size[place]:.2g}, "
                f"and moved by up to {gap[place]:.2g}"
            )
    return ""


def changes(actual: np.ndarray, expected: np.ndarray) -> list[str]:
    """What is different, in words. Empty if the answers are the same and the numbers are near."""
    if actual.shape != expected.shape:
        return [f"it has the {difference_text(actual, expected)}"]
    if np.array_equal(actual, expected, equal_nan=True):
        return []
    if expected.dtype.kind != "f":
        return [
            f"{np.count_nonzero(actual != expected)} of {expected.size} labels or indices changed"
        ]
    found = [_changed_order(actual, expected)]
    if not agree(actual, expected, "float32"):
        found.append(_changed_small_field(actual, expected))
        if (share := _error_share(actual, expected)) > _SLIGHT or any(found):
            found.append(f"the typical difference is {share:.1%} of the values' spread")
    return list(filter(None, found))


def _doubts(actual: np.ndarray, expected: np.ndarray, precision: Precision) -> list[str]:
    if precision == "int8":
        return changes(actual, expected)
    if precision == "float16" and not agree(actual, expected, precision):
        return [worst_value_text(actual, expected, precision), *changes(actual, expected)]
    return []


def changed_answers(patient: Patient, trial: Trial) -> list[Finding]:
    """Each runtime against the expected outputs, or else the second one against the first."""
    kind = "is quantized" if patient.precision == "int8" else "has float16 numbers"
    results = dict(trial.outputs)
    judge = "the expected output" if trial.expected else patient.runtimes[0]
    targets = trial.expected or results.pop(judge)
    findings = []
    for index, (port, target) in enumerate(zip(patient.outputs, targets, strict=True)):
        for runtime, outputs in results.items():
            if found := _doubts(outputs[index], target, patient.precision):
                message = (
                    f"The model {kind}. In {runtime}, compared with {judge}: {'; '.join(found)}. "
                    "These numbers cannot show whether it is good enough."
                )
                findings.append(Finding("note", f"output '{port.name}'", message, _MEASURE, METRIC))
                break
    return findings[:_MOST_TOLD]
