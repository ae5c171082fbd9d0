"""INT8 for the linear layers of a transformer, with one scale for each row of the activations.

A row is one token's vector. Its scale comes from that row alone, so an answer cannot depend on the
rest of its batch. The course's chapter 10 explains the method. The graph has only standard
operators, and both runtimes turn its QDQ nodes into integer matrix products.
"""

import itertools
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes import common as passes
from onnx_ir.tape import Tape
from onnxscript.optimizer import fold_constants

from .common.findings import WrongCall

WEIGHT_LEVELS = 63  # 7 bits, so that no sum overflows on a CPU without VNNI
_STEP, _ZERO_POINT = np.float32(1 / 127), np.uint8(128)  # for a row that lies between -1 and 1
_TINY = np.float32(1e-30)  # keeps a row of zeros from giving 0 / 0
_REARRANGING = ("Transpose", "Concat", "Slice", "Reshape", "Unsqueeze")
_NORMALIZATIONS = ("LayerNormalization", "RMSNormalization")
_OLDEST_OPSET = 18


class Linear(NamedTuple):
    node: ir.Node
    weights: np.ndarray  # [inputs, outputs]
    bias: ir.Value | None


def fold_weights(model: ir.Model) -> None:
    """The exporter leaves it to the runtime to transpose or join large weights."""
    fold_constants(
        model, should_fold=lambda node: node.op_type in _REARRANGING, output_size_limit=sys.maxsize
    )
    passes.RemoveUnusedNodesPass()(model)
    passes.LiftConstantsToInitializersPass()(model)


def _as_linear(node: ir.Node) -> Linear | None:
    if node.domain or node.op_type not in ("MatMul", "Gemm"):
        return None
    _, weights, bias, *_ = *node.inputs, None
    if not weights or weights.const_value is None or weights.is_graph_input():
        return None
    matrix, options = weights.const_value.numpy(), node.attributes
    factors = {options.get_float("alpha", 1.0), options.get_float("beta", 1.0)}
    if matrix.ndim != 2 or matrix.dtype != np.float32 or not matrix.size:
        return None
    if options.get_int("transA", 0) or factors != {1}:
        return None
    return Linear(node, matrix.T if options.get_int("transB", 0) else matrix, bias)


def linear_layers(model: ir.Model) -> dict[ir.Value, list[Linear]]:
    """By the tensor that they read. A query, a key and a value share one."""
    found = defaultdict(list)
    for node in model.graph:
        if (layer := _as_linear(node)) and node.inputs[0]:
            found[node.inputs[0]].append(layer)
    return dict(found)


def _add_constant(graph: ir.Graph, array: np.ndarray | np.generic) -> ir.Value:
    names = (f"rows_{number}" for number in itertools.count(len(graph.initializers)))
    name = next(name for name in names if name not in graph.initializers)
    value = ir.val(name, const_value=ir.tensor(np.asarray(array), name=name))
    graph.register_initializer(value)
    return value


def _channel_sizes(
    model: ir.Model, tensors: list[ir.Value], calibration: Sequence[Mapping[str, np.ndarray]]
) -> list[np.ndarray]:
    """For each tensor, the L2 norm of each channel, over all rows of all calibration inputs."""
    graph, tape, outputs = model.graph, Tape(), list(model.graph.outputs)
    first_axis = _add_constant(graph, np.array([0], np.int64))
    tables = [tape.op("Flatten", [one], {"axis": -1}) for one in tensors]
    norms = [tape.op("ReduceL2", [table, first_axis], {"keepdims": 0}) for table in tables]
    graph.extend(tape.nodes)
    graph.outputs[:] = norms
    passes.NameFixPass()(model)
    options = ort.SessionOptions()
    options.log_severity_level = 3
    with TemporaryDirectory() as folder:
        ir.save(model, Path(folder, "norms.onnx"), external_data="norms.data")
        session = ort.InferenceSession(Path(folder, "norms.onnx"), options)
        measured = [session.run(None, dict(feed)) for feed in calibration]
        del session  # Windows cannot delete a file that is open
    graph.outputs[:] = outputs
    graph.remove(tape.nodes, safe=True)
    return [np.linalg.norm(one, axis=0) for one in zip(*measured, strict=True)]


def _smoothing(sizes: np.ndarray, layers: list[Linear]) -> np.ndarray:
    """A factor for each channel, which moves half of an outlier into the weights.

    SmoothQuant compares largest values. Norms gave smaller errors, as no single token decides.
    """
    of_weights = np.linalg.norm(np.hstack([layer.weights for layer in layers]), axis=1)
    # A channel that was silent in calibration must not be made huge: other inputs may use it.
    sizes, of_weights = (
        np.maximum(one / (one.mean() + _TINY), 0.01) for one in (sizes, of_weights)
    )
    return np.sqrt(sizes / of_weights)


def _divide_channels(graph: ir.Graph, rows: ir.Value, readers: int, factors: np.ndarray) -> bool:
    """Let the normalization that makes `rows` do it, if only the linear layers read its result."""
    norm = rows.producer()
    if not norm or norm.domain or norm.op_type not in _NORMALIZATIONS:
        return False
    constants = [one.const_value for one in norm.inputs[1:] if one and not one.is_graph_input()]
    if len(rows.uses()) > readers or rows.is_graph_output() or rows is not norm.outputs[0]:
        return False
    if len(constants) < len(norm.inputs) - 1 or not all(constants):
        return False
    for place, constant in enumerate(constants, start=1):
        assert constant
        norm.replace_input_with(place, _add_constant(graph, constant.numpy() / factors))
    return True


def _replace(
    graph: ir.Graph, rows: ir.Value, layers: list[Linear], smoothing: np.ndarray | None
) -> None:
    tape = Tape()

    def op(kind: str, *inputs: ir.Value | np.ndarray | np.generic, **attributes: int) -> ir.Value:
        values = [one if isinstance(one, ir.Value) else _add_constant(graph, one) for one in inputs]
        return tape.op(kind, values, attributes)

    if smoothing is not None and not _divide_channels(graph, rows, len(layers), smoothing):
        rows = op("Mul", rows, 1 / smoothing)
    scales = op("Add", op("ReduceMax", op("Abs", rows), np.array([-1], np.int64)), _TINY)
    levels = op("QuantizeLinear", op("Div", rows, scales), _STEP, _ZERO_POINT)
    results = []
    for _, weights, bias in layers:
        if smoothing is not None:
            weights = weights * smoothing[:, None]
        steps = (np.abs(weights).max(axis=0) + _TINY) / np.float32(WEIGHT_LEVELS)
        rounded = op("DequantizeLinear", np.round(weights / steps).astype(np.int8), steps, axis=1)
        product = op("MatMul", op("DequantizeLinear", levels, _STEP, _ZERO_POINT), rounded)
        result = op("Mul", product, scales)
        results.append(op("Add", result, bias) if bias else result)
    old = [layer.node for layer in layers]
    outputs = [node.outputs[0] for node in old]
    ir.convenience.replace_nodes_and_values(graph, old[0], old, tape.nodes, outputs, results)


def quantize_rows(
    source: str | PathLike[str],
    target: str | PathLike[str],
    calibration: Sequence[Mapping[str, np.ndarray]] = (),
) -> int:
    """Write the ONNX file `source` in INT8 to `target`, with its weights in `target` + ".data".

    `calibration` holds dicts of typical inputs. With it the layers are smoothed, which makes them
    more accurate. Returns the number of linear layers that were quantized.
    """
    model = ir.load(source)
    if (opset := model.opset_imports[""]) < _OLDEST_OPSET:
        raise WrongCall(f"The model has opset {opset}, and this needs {_OLDEST_OPSET} or newer.")
    fold_weights(model)
    if not (found := linear_layers(model)):
        raise WrongCall("The model has no MatMul or Gemm with constant float32 weights.")
    measured = _channel_sizes(model, list(found), calibration) if calibration else []
    for layers, sizes in itertools.zip_longest(found.values(), measured):
        rows = layers[0].node.inputs[0]  # it is new, if it was the result of an earlier layer
        assert rows
        _replace(model.graph, rows, layers, None if sizes is None else _smoothing(sizes, layers))
    passes.RemoveUnusedNodesPass()(model)
    passes.NameFixPass()(model)
    ir.save(model, target, external_data=f"{Path(target).name}.data")
    return sum(map(len, found.values()))
