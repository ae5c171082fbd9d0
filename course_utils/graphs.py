"""Read facts off an ONNX model: its inputs, outputs, opset and operators."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TypeProto


def as_model(model: ModelProto | str | Path, *, weights: bool = False) -> ModelProto:
    """The model itself, or the one in that file. A side file is only read for `weights`."""
    import onnx
    from google.protobuf.message import DecodeError

    if isinstance(model, onnx.ModelProto):
        return model
    if not isinstance(model, str | Path):
        raise TypeError(f"Expected an onnx.ModelProto or a path, got {type(model).__name__}")
    try:
        loaded = onnx.load(model, load_external_data=weights)
    except DecodeError as error:
        raise ValueError(f"{model} is not an ONNX model, or it is cut short.") from error
    if not loaded.HasField("graph"):
        raise ValueError(f"{model} holds no graph: it is empty, or not an ONNX model.")
    return loaded


def subgraphs(node: NodeProto) -> list[tuple[str, GraphProto]]:
    """The graphs inside a node such as If or Loop, each with its attribute's name."""
    return [(a.name, g) for a in node.attribute for g in ([a.g] if a.HasField("g") else a.graphs)]


def names_read(node: NodeProto) -> set[str]:
    """The names that a node reads, with those that its subgraphs take from outside."""
    names = set(node.input)
    for _, graph in subgraphs(node):
        own = {item.name for item in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names |= {value.name for value in graph.output}.union(*map(names_read, graph.node)) - own
    return names - {""}


def all_nodes(graph: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for _, inner in subgraphs(node):
            yield from all_nodes(inner)


def operator_counts(model: ModelProto | str | Path) -> Counter[str]:
    """How many nodes use each operator, subgraphs included."""
    return Counter(node.op_type for node in all_nodes(as_model(model).graph))


def shape_text(type_: TypeProto) -> str:
    """Such as `[batch, 3, 224, 224]`; empty when even the rank is unknown."""
    if not type_.tensor_type.HasField("shape"):
        return ""
    sizes = [
        str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param or "?"
        for dim in type_.tensor_type.shape.dim
    ]
    # Shape inference calls the sizes it cannot work out unk__0, unk__1, ...
    return f"[{', '.join('?' if size.startswith('unk__') else size for size in sizes)}]"


def type_text(type_: TypeProto) -> str:
    """Such as `float [batch, 1000]`."""
    import onnx

    if not type_.HasField("tensor_type"):
        return (type_.WhichOneof("value") or "unknown").removesuffix("_type")
    element = onnx.TensorProto.DataType.Name(type_.tensor_type.elem_type).lower()
    return f"{element} {shape_text(type_)}".strip()


def describe(model: ModelProto | str | Path) -> None:
    """Print a model's opset, inputs, outputs and operators."""
    model = as_model(model)
    opsets = [f"{entry.domain} {entry.version}".strip() for entry in model.opset_import]
    print("opset ", ", ".join(opsets))
    for role, values in (("input ", model.graph.input), ("output", model.graph.output)):
        for value in values:
            print(role, f"{value.name}: {type_text(value.type)}")
    counts = operator_counts(model)
    listed = ", ".join(f"{name}×{count}" for name, count in counts.most_common())
    print(textwrap.fill(f"nodes  {counts.total()}: {listed}", 100, subsequent_indent=" " * 7))
