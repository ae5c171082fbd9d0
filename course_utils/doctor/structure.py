"""Examination 2, as far as it can be read off the graph; and the graph queries that others use."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ..graphs import all_nodes, subgraphs
from .limits import MAX_NESTING, MAX_NODES, require_within
from .report import FORMAT, PITFALLS, Finding, Stop


def every_node(model: ModelProto) -> Iterator[NodeProto]:
    for body in (model.graph, *model.functions):
        yield from all_nodes(body)


def stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    nodes = list(every_node(model))
    attributes = [attribute for node in nodes for attribute in node.attribute]
    attributes += [a for function in model.functions for a in function.attribute_proto]
    sparse = [s for a in attributes for s in (a.sparse_tensor, *a.sparse_tensors)]
    for graph in (model.graph, *(graph for node in nodes for _, graph in subgraphs(node))):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    yield from (tensor for a in attributes for tensor in (a.t, *a.tensors))
    yield from (tensor for s in sparse for tensor in (s.values, s.indices))


def constants(model: ModelProto) -> dict[str, TensorProto]:
    """The initializers and the values of Constant nodes, by name."""
    found = {tensor.name: tensor for tensor in stored_tensors(model)}
    for node in every_node(model):
        if node.op_type == "Constant" and node.attribute and node.output:
            value = node.attribute[0]
            as_list = TensorProto(data_type=7, dims=[len(value.ints)], int64_data=value.ints)
            found[node.output[0]] = as_list if value.ints else value.t
    return found


def few_values(tensor: TensorProto | None) -> list[float]:
    """The values of a small constant such as a shape or a flag; otherwise nothing."""
    if tensor is None or not tensor.data_type or tensor.external_data or sum(tensor.dims) > 8:
        return []
    return onnx.numpy_helper.to_array(tensor).ravel().tolist()


def label(node: NodeProto) -> str:
    return f"node '{node.name}' ({node.domain + '::' if node.domain else ''}{node.op_type})"


def name_nodes(model: ModelProto) -> None:
    """Call a node without a name after its output, so that the runtimes' errors point at it."""
    taken = {node.name for node in all_nodes(model.graph)}
    for number, node in enumerate(all_nodes(model.graph)):
        if not node.name:
            name = "".join(node.output[:1])
            node.name = name if name and name not in taken else f"{name}#{number}"
            taken.add(node.name)


def blamed(model: ModelProto | None, message: str) -> list[NodeProto]:
    """The nodes that an error message names, or else the first with each operator that it names."""
    nodes = list(all_nodes(model.graph)) if model else []
    marks = (
        "Name:'{}'",
        "name: {})",
        "name: {} Op",
        "Name: {} Op",
        "): {}>",
        '("{}",',
        "ode ({})",
        "name '{}'",
    )
    named = [node for node in nodes if any(mark.format(node.name) in message for mark in marks)]
    words = set(re.findall(r"\w+", message))
    by_operator = {node.op_type: node for node in reversed(nodes) if node.op_type in words}
    return (named or list(by_operator.values()))[:5]


def check_size(model: ModelProto, where: str) -> None:
    """Refuse too many nodes or levels, counted as they would be with all functions inlined."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], tuple[int, int]] = {}

    def measure(nodes: Iterable[NodeProto]) -> tuple[int, int]:
        count = depth = 0
        for node in nodes:
            inner = [(n, d + 1) for n, d in (measure(g.node) for _, g in subgraphs(node))]
            inner.append(sizes.get((node.domain, node.op_type, node.overload), (1, 0)))
            count, depth = count + sum(n for n, _ in inner), max(depth, *(d for _, d in inner))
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
        raise Stop(Finding("fault", where, message, "Use a Loop.", FORMAT)) from error
    count, depth = measure(model.graph.node)
    require_within(where, "nodes", min(count, 10**18), MAX_NODES)
    require_within(where, "levels of nesting", depth, MAX_NESTING)


def true_inputs(graph: GraphProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def weights_among_inputs(graph: GraphProto) -> list[Finding]:
    stored = {tensor.name for tensor in graph.initializer}
    both = [value.name for value in graph.input if value.name in stored]
    message = f"{len(both)} initializers are also listed as inputs, so a runtime cannot fold them."
    fix = "Remove them from graph.input, unless callers are meant to replace them."
    return [Finding("note", f"input '{both[0]}'", message, fix, FORMAT)] if both else []


def training_nodes(model: ModelProto) -> list[Finding]:
    known = constants(model)

    def is_training(node: NodeProto) -> bool:
        if node.op_type == "Dropout" and len(node.input) > 2:
            ratio, training = (few_values(known.get(name)) for name in node.input[1:3])
            return any(training) and ratio != [0]
        return any(a.name == "training_mode" and a.i for a in node.attribute)

    message = "It is in training mode, so its result is random or depends on the rest of the batch."
    fix = "Call eval() before exporting, and pass training=self.training to F.dropout."
    nodes = list(filter(is_training, every_node(model)))[:5]
    return [Finding("fault", label(node), message, fix, PITFALLS) for node in nodes]
