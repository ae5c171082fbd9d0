"""Describe an ONNX model: its inputs, outputs, opset and operators."""

from __future__ import annotations

import textwrap
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_verify.common.graphs import all_nodes, as_model

if TYPE_CHECKING:
    from onnx import ModelProto, TypeProto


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
