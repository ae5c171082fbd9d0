"""Questions that the graph answers without being run."""

import math
from collections.abc import Iterable, Iterator

import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from ..common.graphs import (
    READS_ONLY_THE_SHAPE,
    all_nodes,
    every_node,
    names_read,
    stored_tensors,
    subgraphs,
)

_RANDOM = {
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
    "Multinomial",
    "Bernoulli",
}


def all_graphs(model: ModelProto) -> Iterator[GraphProto]:
    """The main graph, and the bodies of If, Loop and Scan nodes."""
    yield model.graph
    for node in all_nodes(model.graph):
        yield from (graph for _, graph in subgraphs(node))


def true_inputs(graph: GraphProto) -> list[onnx.ValueInfoProto]:
    stored = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in stored]


def input_at(node: NodeProto, place: int) -> str:
    """The name of an optional input; empty if the node does not have it."""
    return node.input[place] if place < len(node.input) else ""


def int_attribute(node: NodeProto, name: str, default: int) -> int:
    return next((attribute.i for attribute in node.attribute if attribute.name == name), default)


def constants(model: ModelProto) -> dict[str, TensorProto]:
    """The initializers and the values of Constant nodes, by name."""
    found = {tensor.name: tensor for tensor in stored_tensors(model) if tensor.name}
    for node in every_node(model):
        if node.op_type == "Constant" and node.attribute and node.output:
            value = node.attribute[0]
            as_list = TensorProto(
                data_type=TensorProto.INT64, dims=[len(value.ints)], int64_data=value.ints
            )
            found[node.output[0]] = as_list if value.ints else value.t
    return found


def few_values(tensor: TensorProto | None) -> list[float]:
    """The values of a small constant such as a shape or a flag; otherwise nothing."""
    if tensor is None or not tensor.data_type or tensor.external_data or math.prod(tensor.dims) > 8:
        return []
    return onnx.numpy_helper.to_array(tensor).ravel().tolist()


def leading_to(names: Iterable[str], nodes: Iterable[NodeProto]) -> list[NodeProto]:
    """Those of the nodes that are needed to compute the named tensors."""
    needed = set(names)
    kept = []
    for node in reversed(list(nodes)):
        if needed.intersection(node.output):
            kept.append(node)
            needed |= names_read(node)
    return kept[::-1]


def computed_from_values(names: Iterable[str], nodes: Iterable[NodeProto]) -> set[str]:
    """The named tensors, and all that depend on their values, not only on their shapes."""
    found = set(names)
    for node in nodes:
        if node.op_type not in READS_ONLY_THE_SHAPE and names_read(node) & found:
            found.update(node.output)
    return found - {""}


def random_nodes(model: ModelProto) -> list[NodeProto]:
    return [node for node in every_node(model) if node.op_type in _RANDOM]


def training_nodes(model: ModelProto) -> list[NodeProto]:
    known = constants(model)

    def is_training(node: NodeProto) -> bool:
        if node.op_type == "Dropout" and len(node.input) > 2:
            ratio, training = (few_values(known.get(name)) for name in node.input[1:3])
            return any(training) and ratio != [0]
        return bool(int_attribute(node, "training_mode", 0))

    return list(filter(is_training, every_node(model)))


def element_types(model: ModelProto) -> set[int]:
    """The types of the inputs, of the stored tensors, and those that Cast nodes convert to."""
    types = {value.type.tensor_type.elem_type for value in model.graph.input}
    types |= {tensor.data_type for tensor in stored_tensors(model)}
    return types | {int_attribute(n, "to", 0) for n in every_node(model) if n.op_type == "Cast"}
