"""Is the graph valid ONNX, of a size that can be examined, and meant for inference?"""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, ModelProto, NodeProto

from ...common.findings import Finding, Stop
from ...common.graphs import all_nodes, subgraphs
from ...common.lessons import (
    ANY_LENGTH,
    FILE_BYTES,
    NAMES_CONNECT,
    RECORDS,
    TRAINING_MODE,
    VALIDITY,
)
from ..limits import MAX_NESTING, MAX_NODES, require_within
from ..naming import label
from ..patient import Patient
from ..queries import training_nodes
from ..report import DoctorReport

_AFTER_AN_EDIT = "Export again. After an edit, keep the nodes sorted, and update recorded shapes."
# With these faults no runtime is asked. A phrase of the checker's error, the fix, the lesson:
_BEYOND_LOADING = [
    (
        "topologically sorted",
        "Put each node after the nodes whose outputs it reads.",
        NAMES_CONNECT,
    ),
    (
        "single static assignment",
        "Two tensors have one name. If you chose it in output_names, choose another.",
        ANY_LENGTH,
    ),
    (
        "ir_version",
        "Set model.ir_version to a lower IR version, such as 10, or upgrade the libraries.",
        VALIDITY,
    ),
    ("raw_data", "Export the model again.", FILE_BYTES),
]


def check_size(model: ModelProto, where: str) -> None:
    """Refuse too many nodes or levels, counted as they would be with all functions inlined."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], tuple[int, int]] = {}

    def measure(nodes: Iterable[NodeProto]) -> tuple[int, int]:
        count = depth = 0
        for node in nodes:
            inner = [(n, d + 1) for n, d in (measure(g.node) for _, g in subgraphs(node))]
            inner.append(sizes.get((node.domain, node.op_type, node.overload), (1, 0)))
            count = count + sum(n for n, _ in inner)
            depth = max(depth, *(d for _, d in inner))
        return count, depth

    calls = {
        key: {(n.domain, n.op_type, n.overload) for n in all_nodes(function)} & functions.keys()
        for key, function in functions.items()
    }
    try:
        for key in TopologicalSorter(calls).static_order():
            sizes[key] = measure(functions[key].node)
    except CycleError as error:
        message = "A function in the model calls itself, which ONNX forbids."
        raise Stop(Finding("fault", where, message, "Use a Loop.", VALIDITY)) from error
    count, depth = measure(model.graph.node)
    require_within(where, "nodes", min(count, 10**18), MAX_NODES)
    require_within(where, "levels of nesting", depth, MAX_NESTING)


def check_validity(patient: Patient, report: DoctorReport) -> None:
    """Run ONNX's checker. Whether a lesser complaint matters shows when the runtimes load it."""
    reply = patient.runner.ask("check", patient.path)
    if reply:
        report.passed.append("it passes the full check")
        return
    if reply.reached_limit:
        report.not_examined.append("its validity, because ONNX's checker reached a limit")
        return

    where = patient.where(reply.error)
    message = f"It is not valid ONNX: {reply.error}"
    for phrase, fix, lesson in _BEYOND_LOADING:
        if phrase in reply.error:
            raise Stop(Finding("fault", where, message, fix, lesson))
    if reply.died:
        raise Stop(Finding("fault", where, message, _AFTER_AN_EDIT, VALIDITY))
    # The runtimes trust a recorded shape that is out of date, so they would not complain.
    has_stale_shapes = "Inferred" in reply.error
    patient.broken_rule = Finding(
        "fault" if has_stale_shapes else "note", where, message, _AFTER_AN_EDIT, VALIDITY
    )
    if has_stale_shapes:
        report.add([patient.broken_rule])


def check_weights_among_inputs(graph: GraphProto) -> list[Finding]:
    stored = {tensor.name for tensor in graph.initializer}
    both = [value.name for value in graph.input if value.name in stored]
    message = f"{len(both)} initializers are also listed as inputs, so a runtime cannot fold them."
    fix = "Remove them from graph.input, unless callers are meant to replace them."
    return [Finding("note", f"input '{both[0]}'", message, fix, RECORDS)] if both else []


def check_training_mode(model: ModelProto) -> list[Finding]:
    message = "It is in training mode, so its result is random or depends on the rest of the batch."
    fix = "Call eval() before exporting, and pass training=self.training to F.dropout."
    return [
        Finding("fault", label(n), message, fix, TRAINING_MODE) for n in training_nodes(model)[:5]
    ]
