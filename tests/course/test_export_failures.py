"""The failures on the errors pages in docs/ that no chapter shows, each with its repair."""

import course_utils as cu
from course_utils.exercises.checks._models import noise, parse
from course_utils.loading.graphs import shape_text
from onnx_verify.common.messages import full_message
from onnx_verify.common.runtimes import F32

import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
import pytest
import torch
from known_errors import error_entries, stands_in
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from torch.ao import quantization
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters warn a great deal

PHRASES = {phrase for entry in error_entries() for phrase in entry.phrases}
X = torch.linspace(-1, 1, 30).reshape(2, 5, 3)
LENGTHS = torch.tensor([5, 2])
PAIR = (torch.ones(2, 3), torch.ones(2, 3))


class Packed(nn.Module):
    def __init__(self, **options):
        super().__init__()
        torch.manual_seed(0)
        self.lstm = nn.LSTM(3, 4, batch_first=True, **options)

    def forward(self, x, lengths):
        packed = pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)[0]


class Masked(Packed):
    def forward(self, x, lengths):
        is_real = torch.arange(x.shape[1]) < lengths[:, None]
        return self.lstm(x)[0] * is_real[..., None]


class Two(nn.Module):
    def forward(self, a, b):
        return a.sum(0) + b.sum(0)


def export(module, example, **options):
    return torch.onnx.export(module.eval(), example, verbose=False, **options).model_proto


def in_ort(model, *tensors, options=None):
    session = ort.InferenceSession(model.SerializeToString(), options)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, {n: t.numpy() for n, t in zip(names, tensors, strict=True)})[0]


def input_shapes(model):
    return [shape_text(value.type) for value in model.graph.input]


def fails_as_documented(phrase, module, example, **options):
    assert phrase in PHRASES
    with pytest.raises(Exception) as caught:
        export(module, example, **options)
    assert stands_in(phrase, full_message(caught.value))


def test_packed_sequences_and_masking_in_their_place():
    fails_as_documented("must be tuple of ints,but got FakeTensor", Packed(), (X, LENGTHS))
    for two_way in (False, True):
        masked = in_ort(export(Masked(bidirectional=two_way), (X, LENGTHS)), X, LENGTHS)
        agrees = cu.compare(masked, Packed(bidirectional=two_way)(X, LENGTHS), atol=1e-5)
        assert bool(agrees) != two_way


def test_openvino_ignores_the_lengths_in_a_legacy_export(tmp_path):
    module, path = Packed(bidirectional=True).eval(), tmp_path / "m.onnx"
    names, axes = ["x", "lengths"], {"x": {0: "batch", 1: "time"}, "lengths": {0: "batch"}}
    with cu.quiet():
        torch.onnx.export(
            module, (X, LENGTHS), path, input_names=names, dynamic_axes=axes, dynamo=False
        )
    feed, right = {"x": X.numpy(), "lengths": LENGTHS.numpy()}, module(X, LENGTHS)
    compiled = ov.compile_model(path, "CPU", F32)
    assert cu.compare(ort.InferenceSession(path).run(None, feed)[0], right, atol=1e-5)
    assert not cu.compare(compiled(feed)[0], right, atol=1e-2)
    unpadded = {"x": feed["x"][1:, :2], "lengths": feed["lengths"][1:]}
    assert cu.compare(compiled(unpadded)[0], right[1:, :2], atol=1e-5)
    assert "ignores the sequence lengths" in cu.examine(path, feed).faults[0].message


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_second_export_with_a_dynamic_time_axis(layer):
    module, time = layer(3, 4, batch_first=True), {"dynamic_shapes": ({1: "time"},)}
    cu.reset_recurrent_export()
    export(module, (X,), **time)
    fails_as_documented("tracing inferred a static shape", module, (X,), **time)
    cu.reset_recurrent_export()
    longer = X.repeat(1, 2, 1)
    assert cu.compare(in_ort(export(module, (X,), **time), longer), module(longer)[0], atol=1e-5)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_a_time_axis_that_comes_first_is_baked_in(layer, tmp_path):
    def examined(module, axes, **options):
        cu.reset_recurrent_export()
        model = export(module, (X,), dynamic_shapes=(axes,), **options)
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        return model, cu.examine(tmp_path / "m.onnx")

    module, longer = layer(3, 4), X.repeat(2, 1, 1)
    wrong, report = examined(module, {0: "time"})
    assert "length 2 was baked in" in report.faults[0].message
    wrong, _ = examined(module, {0: "time", 1: "batch"})
    assert in_ort(wrong, longer).shape != module(longer)[0].shape
    right, report = examined(module, {0: "time"}, optimize=False)
    assert report and cu.compare(in_ort(right, longer), module(longer)[0], atol=1e-5)
    assert examined(module, {1: "batch"})[1].verdict == "no fault"


def test_the_doctor_names_an_input_that_was_left_static(tmp_path):
    class Joined(nn.Module):
        def forward(self, a, b):
            return torch.cat([a, b], dim=1)

    example, axes = (torch.ones(1, 3), torch.ones(1, 2)), {"a": {0: "batch"}}
    options = {"input_names": ["a", "b"], "dynamic_axes": axes, "dynamo": False}
    torch.onnx.export(Joined(), example, tmp_path / "m.onnx", **options)
    assert "input 'b' has the fixed size 1" in cu.examine(tmp_path / "m.onnx").faults[0].fix


def test_dynamic_axes_with_an_unknown_name():
    phrase = "Failed to convert 'dynamic_axes' to 'dynamic_shapes'"
    fails_as_documented(phrase, Two(), PAIR, input_names=["a", "b"], dynamic_axes={"c": {0: "n"}})


def test_dynamic_axes_for_only_the_second_input_changes_the_first():
    wrong = export(Two(), PAIR, input_names=["a", "b"], dynamic_axes={"b": {0: "n"}})
    right = export(Two(), PAIR, dynamic_shapes={"a": None, "b": {0: "n"}})
    assert input_shapes(wrong) == ["[n, 3]", "[2, 3]"]
    assert input_shapes(right) == ["[2, 3]", "[n, 3]"]


def test_a_script_module(tmp_path):
    plain = nn.Linear(3, 2)
    scripted = torch.jit.script(plain)
    fails_as_documented("Exporting a ScriptModule is not supported", scripted, PAIR[:1])
    torch.onnx.export(scripted, PAIR[:1], tmp_path / "m.onnx", input_names=["x"], dynamo=False)
    assert cu.examine(tmp_path / "m.onnx", {"x": PAIR[0]}, [plain(PAIR[0])]).verdict == "no fault"


def legacy_export(module, example, path):
    torch.onnx.export(module, example, path, dynamo=False)
    return onnx.load(path)


def test_a_model_from_quantization_aware_training(tmp_path):
    torch.manual_seed(0)
    layers = quantization.QuantStub(), nn.Conv2d(2, 4, 2), nn.ReLU(), quantization.DeQuantStub()
    module, x = nn.Sequential(*layers), X[None]
    module.qconfig = quantization.get_default_qat_qconfig()
    quantization.prepare_qat(module, inplace=True)(x)
    phrase = "No ONNX function found … aten._fused_moving_avg_obs_fq_helper_functional"
    fails_as_documented(phrase, module, (x,))

    converted = quantization.convert(module.eval())
    phrase = "Conv2dPackedParamsBase … does not have a field with name '__obj_flatten__'"
    fails_as_documented(phrase, converted, (x,))
    model, right = legacy_export(converted, (x,), tmp_path / "m.onnx"), converted(x)
    assert "QuantizeLinear" in {node.op_type for node in model.graph.node}
    one_level = 1.01 * converted[1].scale
    assert right.max() > 10 * one_level
    assert cu.compare(in_ort(model, x), right, atol=one_level)
    assert cu.compare(
        ov.compile_model(tmp_path / "m.onnx", "CPU", F32)(x)[0], right, atol=one_level
    )


def test_a_model_that_pytorch_quantized_dynamically(tmp_path):
    module = nn.Sequential(nn.Linear(3, 4)).eval()
    with pytest.raises(Exception, match="operator 'quantized::linear_dynamic' to ONNX opset"):
        legacy_export(quantization.quantize_dynamic(module), (X,), tmp_path / "m.onnx")
    quantize_dynamic(export(module, (X,)), tmp_path / "int8.onnx")
    assert cu.compare(in_ort(onnx.load(tmp_path / "int8.onnx"), X), module(X), atol=0.05)


def test_a_tiny_eps_is_removed():
    class Added(nn.Module):
        def forward(self, x):
            return x / (x.norm(dim=-1, keepdim=True) + 1e-8)

    class Clamped(nn.Module):
        def forward(self, x):
            return x / x.norm(dim=-1, keepdim=True).clamp(min=1e-8)

    assert np.isnan(in_ort(export(Added(), (X,)), 0 * X)).all() and not Added()(0 * X).any()
    assert not in_ort(export(Clamped(), (X,)), 0 * X).any()


def test_a_transposed_matrix_times_a_vector():
    class Product(nn.Module):
        def forward(self, m, v):
            return m.T @ v

    example, options = (X[0], torch.arange(5.0)), ort.SessionOptions()
    model, right = export(Product(), example), Product()(*example)
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    assert not np.allclose(in_ort(model, *example), right, atol=1e-2)
    assert cu.compare(in_ort(model, *example, options=options), right, atol=1e-5)


def test_onnx_runtime_words_its_errors_as_the_page_says(tmp_path):
    graph = "g (float[N,4] x) => (float[999,2,4] y) { r = Reshape(x, s) y = Add(r, b) }"
    model = parse(graph, s=np.array([2, 4]), b=noise(999, 2, 4))
    run = ort.InferenceSession(model.SerializeToString()).run
    external = {"save_as_external_data": True, "location": "weights"}
    onnx.save(model, tmp_path / "m.onnx", **external)
    (tmp_path / "weights").unlink()
    outcomes = {
        "cannot be reshaped to the requested shape": cu.attempt(run, None, {"x": noise(3, 4)}),
        "Got invalid dimensions for input": cu.attempt(run, None, {"x": noise(2, 5)}),
        "are missing from input feed": cu.attempt(run, None, {"image": noise(2, 4)}),
        "External data path does not exist": cu.attempt(ort.InferenceSession, tmp_path / "m.onnx"),
    }
    for phrase, outcome in outcomes.items():
        assert phrase in str(outcome.error) and phrase in PHRASES
