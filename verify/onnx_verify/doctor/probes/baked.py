"""Read from the graph where a size may have been baked in."""

from collections.abc import Iterator

from onnx import NodeProto

from ...common.findings import AtNodes, Finding
from ...common.lessons import REPAIR
from ..naming import blamed, label, labels
from ..patient import Patient
from ..queries import computed_from_values, constants, few_values, input_at, leading_to
from .sizes import DynamicAxis

BAKED_FIX = (
    "In forward, use x.shape[0] or flatten in place of len(x) or a number, and export again. "
    "Or declare the axis as fixed."
)

# For each operator, the places of the inputs whose values are sizes.
_TAKES_SIZES = {
    "Reshape": [1],
    "Expand": [1],
    "Tile": [1],
    "Split": [1],
    "Pad": [1],
    "TopK": [1],
    "OneHot": [1],
    "Slice": [1, 2],
    "Range": [0, 1],
    "Resize": [2, 3],
    "ConstantOfShape": [0],
    "Loop": [0],
}


def _before(patient: Patient, tensors: list[str]) -> list[NodeProto]:
    """The nodes that these tensors come from, the last first. With no tensors, all nodes."""
    return (leading_to(tensors, patient.nodes) or patient.nodes)[::-1]


def _outputs(nodes: list[NodeProto]) -> list[str]:
    return [name for node in nodes for name in node.output]


def _has_fixed_target(patient: Patient, nodes: list[NodeProto]) -> bool:
    stored = constants(patient.model) if patient.model else {}
    return any(node.op_type == "Reshape" and input_at(node, 1) in stored for node in nodes)


def fixed_reshapes(patient: Patient, tensors: list[str], axis: DynamicAxis) -> AtNodes:
    """Describe the Reshape nodes, between an input and these tensors, that fix this axis."""
    if patient.model is None:
        return AtNodes("")
    stored = constants(patient.model)
    found = {}
    from_input = computed_from_values([name for name, _ in axis.places], patient.nodes)
    for node in _before(patient, tensors):
        if node.op_type == "Reshape" and node.input[0] in from_input:
            target = few_values(stored.get(input_at(node, 1)))
            if len(target) > axis.position and target[axis.position] > 0:
                found[node.name] = f"{label(node)} with the fixed target {target}"
    names = list(found)[:3]
    return AtNodes(", ".join(found[name] for name in names), names)


def where_baked(patient: Patient, error: str, axis: DynamicAxis) -> str:
    """The node that fails may only be the first to notice what an earlier Reshape did."""
    failing = blamed(patient.model, error)
    if _has_fixed_target(patient, failing):
        return labels(failing)
    if not (earlier := fixed_reshapes(patient, _outputs(failing), axis)):
        return patient.where(error)
    names = [*(node.name for node in failing), *earlier.names]
    return AtNodes(f"{patient.where(error)}, after {earlier}", names)


def baked_fix(patient: Patient, axis: DynamicAxis, size: int) -> str:
    """What to do when `size` is the only one that works. Another input may be what fixes it."""
    for port in patient.inputs:
        if (port.shape or [])[axis.position :][:1] == [size]:
            return (
                f"The input '{port.name}' has the fixed size {size} on the same axis. If the two "
                f"belong together, declare that axis as dynamic too. If not: {BAKED_FIX}"
            )
    if size == 1:
        return (
            "An exporter can take a size of 1 in the example for a constant. Export again with a "
            f"size of 2 or more on this axis. If the example had that: {BAKED_FIX}"
        )
    return BAKED_FIX


def _reshapes_of_sequence(patient: Patient, recurrent: NodeProto) -> Iterator[NodeProto]:
    """The Reshape nodes that merge the directions of its output, with time as the first axis."""
    time_first = {
        node.output[0]
        for node in patient.nodes
        if node.op_type == "Transpose" and node.input[:1] == recurrent.output[:1]
        if any(attribute.ints == [0, 2, 1, 3] for attribute in node.attribute)
    }
    return (n for n in patient.nodes if n.op_type == "Reshape" and n.input[0] in time_first)


def check_sequence_lengths(patient: Patient) -> list[Finding]:
    """A recurrent node reads a dynamic length, and the Reshape after it has a fixed one.

    Multiples of that length still run, with their time steps spread over the batch axis.
    """
    dynamic = {
        size for port in patient.inputs for size in port.shape or [] if isinstance(size, str)
    }
    for node in patient.nodes:
        if patient.model is None or node.op_type not in ("LSTM", "GRU", "RNN"):
            continue
        read = patient.inferred_types.get(node.input[0])
        time = read.shape.dim[0].dim_param if read and read.shape.dim else ""
        for reshape in _reshapes_of_sequence(patient, node) if time in dynamic else ():
            target = few_values(constants(patient.model).get(input_at(reshape, 1)))
            if len(target) == 3 and target[0] > 0:
                message = (
                    f"The axis '{time}' is declared dynamic, but this Reshape after the "
                    f"{node.op_type} has the fixed target {target}. The length {target[0]} was "
                    "baked in during export, so any other length fails or gives a wrong shape."
                )
                fix = (
                    "PyTorch's default exporter does this by itself. Build the layer with "
                    "batch_first=True, or export with optimize=False."
                )
                return [Finding("fault", label(reshape), message, fix, REPAIR)]
    return []


def may_follow_values(patient: Patient, error: str) -> bool:
    """May this error mean that an input holds a size, which we did not change with its axis?"""
    integers = [port for port in patient.inputs if "int" in port.dtype]
    if patient.model is None:
        return any(len(port.shape or []) < 2 for port in integers)
    failing = blamed(patient.model, error)
    if _has_fixed_target(patient, failing):
        return False
    from_integers = computed_from_values([port.name for port in integers], patient.nodes)
    return any(
        input_at(node, place) in from_integers
        for node in _before(patient, _outputs(failing))
        for place in _TAKES_SIZES.get(node.op_type, [])
    )
