"""Load an ONNX model safely, and walk through its nodes and tensors."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING
from unittest import mock

if TYPE_CHECKING:
    from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

READS_ONLY_THE_SHAPE = ("Shape", "Size")  # operators


def as_model(model: ModelProto | str | Path, *, weights: bool = False) -> ModelProto:
    """The model itself, or the one in that file. A side file is only read for `weights`."""
    import onnx
    from google.protobuf.message import DecodeError

    if isinstance(model, onnx.ModelProto):
        return model
    if not isinstance(model, str | Path):
        raise TypeError(f"Expected an onnx.ModelProto or a path, got {type(model).__name__}")
    try:
        loaded = onnx.load(model, load_external_data=False)
    except DecodeError as error:
        raise ValueError(f"{model} is not an ONNX model, or it is cut short.") from error
    if not loaded.HasField("graph"):
        raise ValueError(f"{model} holds no graph: it is empty, or not an ONNX model.")
    if weights:
        _read_side_files(loaded, Path(model))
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


def every_node(model: ModelProto) -> Iterator[NodeProto]:
    """The nodes of the graph, of its subgraphs, and of the model's own functions."""
    for body in (model.graph, *model.functions):
        yield from all_nodes(body)


def stored_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor that the file stores: initializers, and the values of attributes."""
    nodes = list(every_node(model))
    attributes = [attribute for node in nodes for attribute in node.attribute]
    attributes += [a for function in model.functions for a in function.attribute_proto]
    sparse = [s for a in attributes for s in (a.sparse_tensor, *a.sparse_tensors)]
    for graph in (model.graph, *(graph for node in nodes for _, graph in subgraphs(node))):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    yield from (tensor for a in attributes for tensor in (a.t, *a.tensors))
    yield from (tensor for s in sparse for tensor in (s.values, s.indices))


def side_file(model: Path, location: str) -> Path | None:
    """The weights file that a model names, or None if that lies outside the model's folder."""
    location = os.path.normpath(location)
    if Path(location).is_absolute() or ".." in Path(location).parts:
        return None
    path = model.parent / location
    # In a download cache, model and weights are both links into one other folder.
    folders = (model.parent.resolve(), model.resolve().parent)
    return path if any(path.resolve().is_relative_to(folder) for folder in folders) else None


def _read_side_files(model: ModelProto, path: Path) -> None:
    """Put the weights into the model. onnx.load would refuse a file that is a link."""
    from onnx.external_data_helper import ExternalDataInfo, uses_external_data

    for tensor in filter(uses_external_data, stored_tensors(model)):
        place = ExternalDataInfo(tensor)
        source = side_file(path, place.location)
        if source is None or not source.is_file():
            raise ValueError(f"The weights file {place.location} is not beside {path}.")
        with source.open("rb") as file:
            file.seek(place.offset or 0)
            tensor.raw_data = file.read(place.length)
        if len(tensor.raw_data) < (place.length or 0):
            raise ValueError(f"The weights file {source} is cut short.")
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")


def keeping_small_constants() -> AbstractContextManager[object]:
    """onnxscript's optimiser takes 1e-8 for zero, and would remove eps from x / (norm + eps)."""
    tolerance = "onnxscript.rewriter._pattern_ir.Constant._abs_tol"
    # A pattern that is made meanwhile, by a first import, needs its own value afterwards.
    zero = property(lambda _: 0, lambda pattern, value: vars(pattern).update(_abs_tol=value))
    return mock.patch(tolerance, zero, create=True)
