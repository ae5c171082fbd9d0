"""Names for nodes: in a report, and in the error messages of the runtimes."""

import re
from collections.abc import Sequence

from onnx import ModelProto, NodeProto

from ..common.findings import AtNodes
from ..common.graphs import all_nodes, subgraphs

# How the checker, ONNX Runtime and OpenVINO quote a node.
_QUOTATIONS = (
    "Name:'{}'",
    "name: {})",
    "name: {} Op",
    "Name: {} Op",
    "): {}>",
    '("{}",',
    "Node ({})",
    "node ({})",
    "name '{}'",
    "Node {} of type",
    "Node {}/",  # a part of it, such as a convolution without its bias
)


def label(node: NodeProto) -> AtNodes:
    operator = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
    return AtNodes(f"node '{node.name}' ({operator})", [node.name])


def labels(nodes: Sequence[NodeProto]) -> AtNodes:
    return AtNodes(", ".join(map(label, nodes)), [node.name for node in nodes])


def name_nodes(model: ModelProto) -> None:
    """Call a node without a name after its output, so that the runtimes' errors point at it."""
    taken = {node.name for node in all_nodes(model.graph)}
    for number, node in enumerate(all_nodes(model.graph)):
        if not node.name:
            name = "".join(node.output[:1])
            node.name = name if name and name not in taken else f"{name}#{number}"
            taken.add(node.name)


def blamed(model: ModelProto | None, error: str) -> list[NodeProto]:
    """The nodes that an error names, or else the first node of each operator that it names."""
    nodes = list(all_nodes(model.graph)) if model else []

    def is_quoted(node: NodeProto) -> bool:
        # OpenVINO calls the node that makes a graph's output after that output.
        names = [name for name in (node.name, *node.output) if name and name in error]
        forms = (*_QUOTATIONS, f"::{node.op_type} {{}} (")
        return any(form.replace("{}", name) in error for form in forms for name in names)

    words = set(re.findall(r"\w+", error))
    by_operator = {node.op_type: node for node in reversed(nodes) if node.op_type in words}
    found = list(filter(is_quoted, nodes)) or list(by_operator.values())
    # An error inside a body also names the If or Loop around it, which is not at fault.
    return ([node for node in found if not subgraphs(node)] or found)[:5]
