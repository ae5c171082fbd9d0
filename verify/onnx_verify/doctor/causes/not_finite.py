"""Why does this node make NaN or infinity?"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...common.findings import Cause
from ...common.lessons import ANY_LENGTH, EMPTY_RESULTS, FIRST_WRONG_NODE, TYPES, WHOSE_FAULT
from ..probes.locate import Suspect
from ..queries import int_attribute
from . import first_cause


def _read_with(suspect: Suspect, test: Callable[[np.ndarray], np.ndarray]) -> list[str]:
    """The names of the node's inputs in which `test` is true somewhere."""
    named = zip(filter(None, suspect.node.input), suspect.inputs, strict=True)
    return [name for name, array in named if array.dtype.kind == "f" and test(array).any()]


def nan_in_an_input(suspect: Suspect) -> Cause | None:
    given = {port.name for port in suspect.search.patient.inputs}
    for name in _read_with(suspect, np.isnan) + _read_with(suspect, np.isposinf):
        if name in given:
            explanation = f"The given values of '{name}' already hold NaN or infinity."
            fix = (
                "If NaN stands for a missing value, fill it in, before the model or inside it. "
                "Otherwise look for a division by zero in the preprocessing."
            )
            return Cause(explanation, fix, WHOSE_FAULT, f"input '{name}'")
    return None


def nan_in_the_weights(suspect: Suspect) -> Cause | None:
    if all(name in suspect.search.varying for name in _read_with(suspect, np.isnan)):
        return None
    return Cause("Its weights hold NaN.", "Export from an undamaged checkpoint.", WHOSE_FAULT)


def fully_masked_row(suspect: Suspect) -> Cause | None:
    """Softmax, or its first step when it is written out: x - max(x)."""
    node = suspect.node
    if node.op_type not in ("Softmax", "LogSoftmax", "Sub") or not suspect.inputs[0].ndim:
        return None
    if not np.isneginf(suspect.inputs[0]).all(axis=int_attribute(node, "axis", -1)).any():
        return None
    explanation = (
        "A whole row of its input is -inf: the mask hides every position, as in a sample that is "
        "all padding. The softmax of such a row is 0 / 0."
    )
    fix = (
        "Leave out samples that are all padding, or keep one position unmasked. Or mask with a "
        "large finite number, such as -1e4, in place of -inf."
    )
    return Cause(explanation, fix, ANY_LENGTH)


def infinity_from_earlier(suspect: Suspect) -> Cause | None:
    """inf - inf and 0 * inf are NaN. The cause is then where the infinity was made."""
    search = suspect.search
    makers = {name: node for node in search.nodes for name in node.output}
    for name in _read_with(suspect, np.isinf):
        if name in makers and name in search.varying:
            earlier = search.suspect(makers[name], search.judge)
            cause = explain_not_finite(earlier)
            return replace(cause, where=cause.where or earlier.where)
        if name not in search.varying:
            explanation = "It uses a stored infinity. Note that 0 * inf is NaN."
            fix = "Mask with a large finite number. If the infinity is meant, give --expected."
            return Cause(explanation, fix, FIRST_WRONG_NODE)
    return None


def division_by_zero(suspect: Suspect) -> Cause | None:
    place = {"Div": 1, "Mod": 1, "Reciprocal": 0}.get(suspect.node.op_type)
    if place is None or suspect.inputs[place].all():
        return None
    explanation = (
        "It divides by zero. The divisor may be a norm or a sum, or the count of real positions "
        "in a sample that is all padding."
    )
    return Cause(
        explanation, "Keep the divisor above zero, as with clamp(min=1e-9).", FIRST_WRONG_NODE
    )


def outside_its_domain(suspect: Suspect) -> Cause | None:
    operator = suspect.node.op_type
    if operator in ("Log", "Sqrt") and (suspect.inputs[0] <= 0).any():
        problem = f"its smallest value is {suspect.inputs[0].min():.3g}"
    elif operator in ("Acos", "Asin", "Atanh", "Acosh"):
        problem = f"it goes from {suspect.inputs[0].min():.9g} to {suspect.inputs[0].max():.9g}"
    else:
        return None
    explanation = f"Its input leaves the range on which {operator} is finite: {problem}."
    fix = "Clamp the input. If an infinity is meant, give --expected."
    return Cause(explanation, fix, FIRST_WRONG_NODE)


def empty_input(suspect: Suspect) -> Cause | None:
    if not suspect.inputs or suspect.inputs[0].size:
        return None
    explanation = "Its input is empty, and an empty tensor has no maximum, minimum or mean."
    return Cause(explanation, "Handle the empty case separately.", EMPTY_RESULTS)


def overflow(suspect: Suspect) -> Cause | None:
    for result in suspect.outputs:
        if np.isinf(result).any() and not _read_with(suspect, np.isinf):
            largest = float(np.finfo(result.dtype).max)
            explanation = f"Its result overflows: {result.dtype} ends at {largest:.5g}."
            fix = "Scale the values down first, or compute this step in a wider type."
            return Cause(explanation, fix, TYPES)
    return None


CAUSES = [
    nan_in_an_input,
    nan_in_the_weights,
    fully_masked_row,
    infinity_from_earlier,
    division_by_zero,
    outside_its_domain,
    empty_input,
    overflow,
]

UNKNOWN = Cause(
    "The doctor does not know why.",
    "Next experiment: look at the values that it reads. If an infinity is meant, give --expected.",
    FIRST_WRONG_NODE,
    depends_on_values=True,
)


def explain_not_finite(suspect: Suspect) -> Cause:
    cause = first_cause(CAUSES, suspect) or UNKNOWN
    return replace(cause, depends_on_values=nan_in_the_weights(suspect) is None)
