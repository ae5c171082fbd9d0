"""Checks for 07_openvino_conversion."""

from typing import Any
from unittest import mock

from onnx_verify.common.runtimes import F32

import numpy as np
import onnx
import openvino as ov
import torch
from onnx import ModelProto

from ..mistakes import Answer, Mistake, require_close, require_equal, trying
from ._models import as_module, noise, parse, run_openvino, run_ort, temporary_folder


def _small_cnn(filters: int) -> ModelProto:
    graph = """cnn (float[N, 3, H, W] image) => (float[] y) {
        [conv] a = Conv(image, w)
        [act_1] b = Relu(a)
        [pool] c = MaxPool<kernel_shape=[2, 2]>(b)
        [softmax] y = Softmax<axis=1>(c)
    }"""
    return parse(graph, w=noise(filters, 3, 3, 3))


def save_exact_ir(answer: Answer) -> None:
    for filters in (4, 7):
        model = _small_cnn(filters)
        images = noise(2, 3, 8, 8)
        case = f"a small network with {filters} filters"
        with temporary_folder() as folder:
            onnx.save(model, folder / "source.onnx")
            with trying(case):
                answer(folder / "source.onnx", folder / "model.xml")
            files = sorted(file.name for file in folder.glob("model.*"))
            hint = "Pass the converted model and `xml_file` to `ov.save_model`."
            require_equal(f"{case}: the files written", files, ["model.bin", "model.xml"], hint)
            if b'element_type="f16"' in (folder / "model.xml").read_bytes():
                hint = "`save_model` compresses unless you tell it not to."
                raise Mistake(f"{case}: the type of the stored weights", "f16", "f32", hint)
            hint = "Convert `onnx_file`, the function's own argument."
            with trying(f"{case}: running your IR", otherwise=hint):
                output = run_openvino(folder / "model.xml", images)[0]
        require_close(case, output, run_ort(model, images)[0], hint, atol=1e-4)


def compile_for_camera(answer: Answer) -> None:
    model = _small_cnn(4)
    source = ov.Core().read_model(model.SerializeToString())
    before = str(source.input().partial_shape)
    for height, width in ((12, 16), (9, 5)):
        case = f"a camera of height {height} and width {width}"
        hints = {"'None": "`reshape` changes a model in place, and returns None."}
        spy = mock.patch.object(
            ov.Core, "compile_model", autospec=True, side_effect=ov.Core.compile_model
        )
        with trying(case, hints), spy as compile_model:
            compiled = answer(source, height, width)
        if not isinstance(compiled, ov.CompiledModel):
            hint = "Return what `core.compile_model` gives you."
            raise Mistake(case, type(compiled).__name__, "CompiledModel", hint)
        shape = str(compiled.input().partial_shape)
        wanted = f"[1,3,{height},{width}]"
        hint = "Reshape before you compile. The order is batch, channels, height, width."
        require_equal(f"{case}: the input shape", shape, wanted, hint)
        hint = "`reshape` changed the caller's model. Work on a clone."
        require_equal("`source` after your call", str(source.input().partial_shape), before, hint)

        # Where f32 is the default anyway, only the call can show that it was asked for.
        precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        asked = str(compile_model.call_args)
        hint = "Pass the precision hint, as in `F32`, to `core.compile_model`."
        chosen = precision if "PRECISION" in asked else "left to the processor"
        chosen = "f32" if "ACCURACY" in asked else chosen  # that mode keeps the model's own type
        require_equal(f"{case}: the precision", chosen, "f32", hint)
        frame = noise(1, 3, height, width)
        hint = "Compile `source`, the function's own argument."
        require_close(case, compiled(frame)[0], run_ort(model, frame)[0], hint, atol=1e-4)


def layer_that_runs(answer: Answer) -> None:
    core = ov.Core()
    read = core.read_model(_small_cnn(4).SerializeToString())
    read.reshape([1, 3, 8, 8])
    compiled = core.compile_model(read, "CPU", F32)
    cases = [
        ("pool", "Pooling", "Search `compiled_model`. Return `layerType` with `.astype(str)`."),
        ("act_1", "Convolution", "A fused node is one of several in `originalLayersNames`."),
        ("act", None, "Split at the commas and compare whole names: 'act' is not 'act_1'."),
        ("missing", None, "Return None when no layer mentions the node."),
    ]
    for name, kind, hint in cases:
        case = f"the name {name!r}, in a model with the nodes conv, act_1, pool and softmax"
        with trying(case):
            found = answer(compiled, name)
        if found is None and kind is not None:  # None is a real answer here, not a missing return
            raise Mistake(case, found, repr(kind), hint)
        require_equal(case, found, kind, hint)

    renamed = _small_cnn(4)
    renamed.graph.node[0].name, renamed.graph.node[2].name = "pool", "conv"
    read = core.read_model(renamed.SerializeToString())
    read.reshape([1, 3, 8, 8])
    case = "the name 'pool', in a model whose convolution has that name"
    with trying(case):
        found = answer(core.compile_model(read, "CPU", F32), "pool")
    require_equal(case, found, "Convolution", "Read the type from the layers of `compiled_model`.")


def invert(answer: Answer) -> None:
    batches = [noise(size, 2, 2) + 4 * np.eye(2, dtype=np.float32) for size in (1, 2, 5)]
    hint = (
        "Check the order d, -b, -c, a, that you reshaped them to [N, 2, 2], and that the "
        "determinants have the shape [N, 1, 1]."
    )
    for batch in batches:
        case = f"a batch of {len(batch)}, in PyTorch"
        with trying(case, {"must match the size": hint}):
            inverse = answer(torch.from_numpy(batch))
        require_close(case, inverse, np.linalg.inv(batch), hint, atol=1e-4)

    plain = "Use only indexing, stacking and arithmetic, and nothing from `torch.linalg`."
    with trying("exporting your function", otherwise=plain):
        program = torch.onnx.export(
            as_module(answer),
            (torch.from_numpy(batches[-1]),),
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    for batch in batches:
        case = f"a batch of {len(batch)}, in OpenVINO"
        no_loop = "Do not loop over the batch, or fix its size."
        with trying(case, {"No conversion rule": plain}, otherwise=no_loop):
            inverse = run_openvino(program.model_proto, batch)[0]
        require_close(case, inverse, np.linalg.inv(batch), hint, atol=1e-4)


def save_smallest_ir(answer: Answer) -> None:
    compile_model = ov.Core.compile_model
    left_to_processor: list[bool] = []

    def watched(core: ov.Core, *arguments: Any, **options: Any) -> ov.CompiledModel:
        # Where f32 is the default anyway, only the call can show that it was asked for.
        compiled = compile_model(core, *arguments, **options)
        asked = f"{arguments[1:]} {options}"
        is_f32 = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
        left_to_processor.append(not ("ACCURACY" in asked or ("PRECISION" in asked and is_f32)))
        return compiled

    # Every weight is rounded the same way, so the error has one sign and grows with the inputs.
    rounded_down, rounded_up = np.float32(1 + 2**-12), np.float32(1 - 2**-13)
    measure = "Measure the change: run the compressed *file*, because only it has rounded weights."
    cases = [
        (rounded_down, 1, 1e-2, "f16", "The change is within `atol`, so compress the weights."),
        (rounded_down, 1, 1e-4, "f32", f"{measure} Take the absolute difference."),
        (rounded_up, 1, 1e-4, "f32", "Take the absolute difference."),
        (rounded_down, 100, 1e-2, "f32", "Run the model on `inputs`, and use the largest change."),
        (rounded_down, 100, 1.0, "f16", "Use the argument `atol`."),
    ]
    graph = "g (float[N, 8] x) => (float[N, 4] y) { y = MatMul(x, w) }"
    for weight, largest_input, atol, wanted, hint in cases:
        weights = np.eye(8, 4, dtype=np.float32) * weight
        weights[4:] = weight
        model = parse(graph, w=weights)
        inputs = np.full((40, 8), 0.5, np.float32)
        inputs[-1] = largest_input
        change = np.abs(inputs @ (weights - weights.astype(np.float16))).max()
        case = f"atol={atol:g}, and compression changes an output by {change:.1g}"
        with temporary_folder() as folder:
            onnx.save(model, folder / "source.onnx")
            with trying(case), mock.patch.object(ov.Core, "compile_model", watched):
                answer(folder / "source.onnx", folder / "model.xml", inputs.copy(), atol)
            if any(left_to_processor):
                hint = "Compile with `F32`, or bfloat16 arithmetic can spoil your measurement."
                raise Mistake(f"{case}: the precision", "not set to f32", "f32", hint)
            written = (folder / "model.xml").exists()
            require_equal(f"{case}: `xml_file` exists", written, True, "Save an IR in both cases.")
            is_compressed = b'element_type="f16"' in (folder / "model.xml").read_bytes()
            stored = "f16" if is_compressed else "f32"
            require_equal(f"{case}: the type of the stored weights", stored, wanted, hint)
            hint = "Convert `onnx_file`, the function's own argument."
            with trying(f"{case}: running your IR", otherwise=hint):
                output = run_openvino(folder / "model.xml", inputs)[0]
        require_close(case, output, inputs @ weights, hint, atol=atol)
