"""Why does one node, run on its own, give different results in the two runtimes?"""

from itertools import combinations

import numpy as np
from onnx import AttributeProto, NodeProto

from ...common.findings import Cause
from ...common.graphs import subgraphs
from ...common.lessons import (
    ARITHMETIC,
    BOTH_RIGHT,
    EMPTY_RESULTS,
    NODE_ALONE,
    REPAIR,
    TWO_CPUS,
    TYPES,
)
from ...common.runtimes import OV, REFERENCE
from ..naming import labels
from ..probes.locate import Suspect
from ..queries import input_at, int_attribute
from . import first_cause

# For each operator that chooses by size, the place of the input that it ranks.
_RANKS = {"TopK": 0, "ArgMax": 0, "ArgMin": 0, "Hardmax": 0, "NonMaxSuppression": 1}
_LENGTHS = 4  # the place of sequence_lens among the inputs of an LSTM, a GRU or an RNN


def sixty_four_bits(suspect: Suspect) -> Cause | None:
    arrays = [*suspect.inputs, *suspect.outputs]
    # Slice takes the largest int64 to mean "to the end", and OpenVINO understands that.
    integers = [a[np.abs(a) < 2**63 - 1] for a in arrays if a.dtype in (np.int64, np.uint64)]
    if any((np.abs(array) >= 2**31).any() for array in integers):
        explanation = "It handles int64 values beyond 2**31, and OpenVINO computes int64 as int32."
    elif any(a.dtype == np.float64 for a in arrays) and not _differs_in_float32(suspect):
        explanation = "It needs the digits of float64, and OpenVINO computes float64 as float32."
    else:
        return None
    fix = "Do this step before the model, or subtract an offset first so that 32 bits are enough."
    return Cause(explanation, fix, ARITHMETIC)


def _differs_in_float32(suspect: Suspect) -> bool:
    named = zip(filter(None, suspect.node.input), suspect.inputs, strict=True)
    narrow = {name: a.astype(np.float32) for name, a in named if a.dtype == np.float64}
    return bool(suspect.attempt(suspect.search.judge, other=narrow)) and not suspect.agrees(
        other=narrow
    )


def reads_nan(suspect: Suspect) -> Cause | None:
    """Put numbers in place of NaN, and see whether the runtimes then agree."""
    named = zip(filter(None, suspect.node.input), suspect.inputs, strict=True)
    cleaned = {n: np.nan_to_num(a) for n, a in named if a.dtype.kind == "f" and np.isnan(a).any()}
    if not (cleaned and suspect.agrees(other=cleaned)):
        return None
    makers = [node for node in suspect.search.nodes if {*node.output} & cleaned.keys()]
    explanation = (
        f"It reads NaN from {labels(makers) or 'an input'}, and ONNX promises no result for that. "
        "With numbers in its place, the runtimes agree."
    )
    fix = "Remove the NaN where it is made, for example with clamp before a log or a sqrt."
    return Cause(explanation, fix, BOTH_RIGHT, depends_on_values=True)


def ties(suspect: Suspect) -> Cause | None:
    """Make equal values slightly different, and see whether the runtimes then agree."""
    if (place := _RANKS.get(suspect.node.op_type)) is None:
        return None
    values = suspect.inputs[place]
    if np.unique(values, equal_nan=False).size == values.size:
        return None
    ranks = values.argsort(axis=None, kind="stable").argsort().reshape(values.shape)
    if not suspect.agrees(other={suspect.node.input[place]: ranks.astype(values.dtype)}):
        return None
    explanation = (
        "Its input has ties (equal values), and the runtimes put them in different orders. "
        "Without ties they agree."
    )
    fix = (
        "If the order of equal values does not matter, compare the chosen values and not their "
        "indices. If it does, break the ties: subtract a tiny amount that grows with the index."
    )
    return Cause(explanation, fix, BOTH_RIGHT, depends_on_values=True)


def sequence_lengths(suspect: Suspect) -> Cause | None:
    """Give every sequence the full length, and see whether the runtimes then agree."""
    node = suspect.node
    if node.op_type not in ("LSTM", "GRU", "RNN") or not (name := input_at(node, _LENGTHS)):
        return None
    steps = suspect.inputs[0].shape[int_attribute(node, "layout", 0)]
    full = np.full_like(suspect.search.value(name, suspect.known), steps)
    if not suspect.agrees(other={name: full}):
        return None
    explanation = (
        f"OpenVINO ignores the sequence lengths (sequence_lens, here '{name}'), and runs over the "
        "padding. With every sequence at full length, the runtimes agree."
    )
    fix = (
        "Run one sequence at a time, or batches of equal length, without padding. Or do not "
        "pack, and move the padding to where each direction reads it last."
    )
    return Cause(explanation, fix, REPAIR)


def empty_input(suspect: Suspect) -> Cause | None:
    if not suspect.inputs or suspect.inputs[0].size:
        return None
    explanation = "Its input is empty, and the runtimes treat an empty tensor differently."
    fix = "Handle the empty case outside the model, or pad the tensor so that it is never empty."
    return Cause(explanation, fix, EMPTY_RESULTS)


def integer_overflow(suspect: Suspect) -> Cause | None:
    for result in suspect.run(OV).values():
        if result.dtype.kind in "iu" and result.itemsize < 4:
            ends = np.iinfo(result.dtype)
            is_arithmetic = suspect.node.op_type in ("Add", "Sub", "Mul", "Cast")
            if is_arithmetic and np.isin(result, [ends.min, ends.max]).any():
                explanation = (
                    f"A result does not fit into {result.dtype}. OpenVINO clips it to the "
                    "type's range, and ONNX Runtime wraps round."
                )
                return Cause(explanation, "Cast to int32 or float32 before this step.", TYPES)
    return None


def int8_sums(suspect: Suspect) -> Cause | None:
    """Give the weights 7 bits, and see whether the runtimes then agree."""
    if suspect.node.op_type not in ("MatMulInteger", "ConvInteger"):
        return None
    name, weights = suspect.node.input[1], suspect.inputs[1]
    if weights.dtype != np.int8 or not suspect.agrees(other={name: weights // 2}):
        return None
    explanation = (
        "With weights of 7 bits the runtimes agree. With 8 bits, sums of products overflow on an "
        "x86 CPU without VNNI."
    )
    return Cause(explanation, "Quantize again, with reduce_range=True.", TWO_CPUS)


def _without(node: NodeProto, names: tuple[str, ...]) -> NodeProto:
    changed = NodeProto()
    changed.CopyFrom(node)
    del changed.attribute[:]
    changed.attribute.extend(one for one in node.attribute if one.name not in names)
    return changed


def _attributes_that_matter(suspect: Suspect) -> list[tuple[str, ...]]:
    """Those without which the runtimes agree: single ones, or else pairs that need each other."""
    kinds = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.STRING)
    attributes = sorted(suspect.node.attribute, key=lambda one: one.name)  # files differ in order
    settings = [one.name for one in attributes if one.type in kinds]
    lists = [one.name for one in attributes if one.type == AttributeProto.INTS]
    for choices in (combinations(settings, 1), combinations(lists, 1), combinations(settings, 2)):
        if found := [names for names in choices if suspect.agrees(_without(suspect.node, names))]:
            return found
    return []


def an_attribute(suspect: Suspect) -> Cause | None:
    """Set attributes back to their defaults, and see whether the runtimes then agree."""
    node = suspect.node
    if subgraphs(node) or not (choices := _attributes_that_matter(suspect)):
        return None
    as_it_is = suspect.run(OV)
    for names in choices:
        if not suspect.search.differ(suspect.run(OV, _without(node, names)), as_it_is, node):
            listed = " with ".join(names)
            explanation = (
                f"OpenVINO ignores the attribute {listed}: its result is the same without it, and "
                "then the runtimes agree."
            )
            break
    else:
        listed = " or ".join(" with ".join(names) for names in choices)
        explanation = f"The runtimes agree once the attribute {listed} is left at its default."
    fix = f"Write the step so that it does not need {listed}, or move it out of the model."
    return Cause(explanation, fix, NODE_ALONE)


CAUSES = [
    reads_nan,
    ties,
    sixty_four_bits,
    sequence_lengths,
    empty_input,
    integer_overflow,
    int8_sums,
    an_attribute,
]


def _unknown(suspect: Suspect) -> Cause:
    explanation = "The doctor does not know why."
    reference = suspect.attempt(REFERENCE)
    for runtime in (suspect.search.judge, OV):
        if reference and not suspect.search.differ(suspect.run(runtime), reference, suspect.node):
            explanation += f" {REFERENCE} agrees with {runtime}, but it can be wrong too."
            break
    fix = (
        "Next experiment: cut the node out, and run it on a tiny input whose result you can work "
        "out by hand. Then write the step with other operators, or move it out of the model."
    )
    return Cause(explanation, fix, NODE_ALONE)


def explain_difference(suspect: Suspect) -> Cause:
    return first_cause(CAUSES, suspect) or _unknown(suspect)
