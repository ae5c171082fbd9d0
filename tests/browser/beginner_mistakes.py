"""Mistakes that beginners report in the libraries' issue trackers. Each is made here for real.

MISTAKES maps a line of code to some words that the fitting entry of the errors pages must hold.
UNSURE does the same for messages that can have other causes too.
The line runs in a folder that `make_files` has filled, with this module's names.
"""

import pickle  # noqa: F401 (a line below uses it)
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import course_utils as cu
from onnx_verify.common.messages import full_message

import numpy as np
import onnx
import onnxruntime as ort
import openvino as ov
import torch
from torch import nn

ALWAYS = re.compile("legacy TorchScript|will be removed|is deprecated")  # warnings of any export
X = torch.ones(2, 4)
PICTURE = np.ones((1, 3, 8, 8), np.float32)


class Made(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def export(module, example=(X,), **options):
    module = module if isinstance(module, nn.Module) else Made(module)
    return torch.onnx.export(module.eval(), example, "out.onnx", verbose=False, **options)


def legacy(module, example=(X,), **options):
    return export(module, example, dynamo=False, **options)


def model(graph, ir=10, opset=20):
    return onnx.parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> g {graph}')


def session(graph="fixed.onnx", **options):
    source = model(graph, **options).SerializeToString() if "=>" in graph else graph
    return ort.InferenceSession(source)


def compiled(graph="fixed.onnx"):
    source = model(graph).SerializeToString() if "=>" in graph else graph
    # With no stream, errors are raised also where this worker has only one core.
    return ov.compile_model(ov.Core().read_model(source), "CPU", {"NUM_STREAMS": 0})


def ones(*shape):
    return np.ones(shape, np.float32)


def noise_like(x):
    return torch.rand(x.shape, generator=torch.default_generator)


def without(package):
    """Import a package as if it were not installed."""
    code = f"import {package}"
    raise RuntimeError(
        subprocess.run([sys.executable, "-S", "-c", code], capture_output=True).stderr
    )


def over_two_gigabytes():
    big = model(RELU)
    big.graph.initializer.add().raw_data = bytes(2**30 + 1)
    big.graph.initializer.add().raw_data = bytes(2**30 + 1)
    return big


RELU = "(float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"
ADD = "(float[N] a, float[M] b) => (float[K] y) { y = Add(a, b) }"
CONCAT = "(float[A, B] a, float[C, D] b) => (float[E, F] y) { y = Concat<axis=1>(a, b) }"
MATMUL = "(float[A, B] a, float[C, D] b) => (float[A, D] y) { y = MatMul(a, b) }"
RESHAPE = "(float[N, 4] x) => (float[2, 4] y) <int64[2] s = {2, 4}> { y = Reshape(x, s) }"
CONV = """(float[N, C, H, W] x) => (float[N, 1, P, Q] y) <float[1, 1, 2, 2] w = {1, 1, 1, 1}> {
    y = Conv(x, w) }"""
FILL = "(int64[1] s) => (float[N] y) { y = ConstantOfShape(s) }"
OTHER_TYPE = RELU.replace("(float[N, 4] y", "(int64[N, 4] y")
PAIR = {"a": ones(2, 3), "b": ones(4, 5)}


def make_files():
    onnx.save(model("(float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Relu(x) }"), "fixed.onnx")
    Path("page.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\n")
    Path("empty.onnx").touch()
    torch.save(nn.Linear(4, 3), "whole.pt")
    torch.save(nn.Linear(4, 3).state_dict(), "weights.pt")
    with zipfile.ZipFile("weights.pt") as source, zipfile.ZipFile("gpu.pt", "w") as target:
        for name in source.namelist():  # a checkpoint names each tensor's device
            target.writestr(name, source.read(name).replace(b"\x03\0\0\0cpu", b"\x06\0\0\0cuda:0"))
    Path("half.pt").write_bytes(Path("weights.pt").read_bytes()[:500])
    heavy = model("(float[4] x) => (float[4] y) { y = Add(x, w) }")
    heavy.graph.initializer.append(onnx.numpy_helper.from_array(ones(4), "w"))
    onnx.save(heavy, "alone.onnx", save_as_external_data=True, location="w", size_threshold=0)
    ov.save_model(ov.Core().read_model("alone.onnx"), "alone.xml")
    Path("alone.bin").unlink()
    Path("w").unlink()


MISTAKES = {
    # Loading the checkpoint
    "torch.load('gpu.pt')": "map_location",
    "torch.load('whole.pt')": "weights_only=False",
    "torch.load('fixed.onnx')": "InferenceSession",
    "torch.load('page.onnx', weights_only=False)": "git lfs pull",
    "torch.load('half.pt')": "download it again",
    "torch.load('weights.pt').eval()": "load_state_dict",
    "torch.onnx.export(torch.load('weights.pt'), (X,))": "load_state_dict",
    "torch.onnx.export(torch.load('weights.pt'), (X,), 'o.onnx', dynamo=False)": "load_state_dict",
    "nn.Linear(4, 3).load_state_dict(nn.DataParallel(nn.Linear(4, 3)).state_dict())": "module.",
    "nn.Linear(4, 5).load_state_dict(torch.load('weights.pt'))": "classes",
    # Exporting
    "X + X.to('meta')": ".cpu()",
    "without('onnxscript')": "pip install",
    "without('openvino')": "pip install openvino",
    "export(lambda x: x.to('cuda'))": ".cpu()",
    "export(lambda x: torch.tensor(np.interp(x.numpy(), [0, 1], [0, 2])))": "NumPy",
    "export(lambda x: sum(x[0] for _ in range(x.long().sum())))": "while_loop",
    "export(lambda x: x if x.sum() > 0 else -x)": "torch.where",
    "export(nn.Linear(5, 3))": "example",
    "legacy(nn.Linear(5, 3))": "example",
    "export(nn.Conv2d(3, 1, 1), (torch.ones(1, 8, 8, 3),))": "channels",
    "legacy(nn.Conv2d(3, 1, 1), (torch.ones(1, 8, 8, 3),))": "channels",
    "legacy(nn.Conv2d(3, 1, 1))": "batch",
    "legacy(nn.Linear(4, 3), (X.double(),))": ".float()",
    "legacy(nn.Conv2d(3, 1, 1).half(), (torch.ones(1, 3, 8, 8),))": ".float()",
    "nn.LSTM(4, 3)(X.double())": ".float()",
    "nn.LayerNorm(4)(X.double())": ".float()",
    "legacy(nn.Embedding(5, 2))": "randint",
    "export(nn.Bilinear(4, 4, 1))": "tuple",
    "export(nn.Linear(4, 3), (X, X))": "tuple",
    "legacy(nn.Linear(4, 3), (X, X))": "tuple",
    "export(nn.Linear(4, 3), (ones(2, 4),))": "from_numpy",
    "legacy(nn.Linear(4, 3), (ones(2, 4),))": "from_numpy",
    "legacy(lambda x: Path())": "wrapper",
    "export(lambda x: Path())": "wrapper",
    "export(nn.Linear(4, 3), dynamic_shapes={'x': {0: 'n'}})": "parameters of `forward`",
    "export(nn.Linear(4, 3), dynamic_shapes=({0: 'n'}, {0: 'n'}))": "one entry for each",
    "legacy(nn.Linear(4, 3), dynamic_shapes=({0: 'n'},))": "dynamic_axes",
    "export(lambda x: x.view(2, 4), dynamic_shapes=({0: 'n'},))": "x.shape",
    "export(lambda x: x.T.view(8))": "reshape",
    "export(lambda x: torch.linalg.eigvals(x @ x.T).real)": "other operators",
    "legacy(lambda x: torch.fft.rfft(x).abs())": "default exporter",
    "legacy(nn.AdaptiveAvgPool2d(3), (torch.ones(1, 1, 8, 8),))": "default exporter",
    "legacy(lambda x: torch.stft(x, 4, return_complex=True))": "default exporter",
    "legacy(nn.Linear(4, 3), opset_version=99)": "20",
    "legacy(nn.Linear(4, 3), input_names=['a', 'b', 'c', 'd', 'e'])": "one name for each",
    "legacy(nn.DataParallel(nn.Linear(4, 3)))": ".module",
    "legacy(torch.compile(nn.Linear(4, 3), backend='eager'))": "torch.compile",
    "legacy(lambda x: x * float(x.sum()))": "constant",
    "legacy(lambda x: x + torch.tensor([1.0]))": "harmless",
    "legacy(lambda x: x * x.numpy().sum())": "constant",
    "legacy(nn.LSTM(4, 3), (X[None].repeat(2, 1, 1),))": "batch",
    "legacy(nn.Linear(4, 3), example_outputs=X)": "removed",
    "torch.onnx.dynamo_export": "torch.onnx.export",
    "nn.Linear(4, 3)(X).numpy()": "detach",
    "X.bfloat16().numpy()": ".float()",
    # Loading the file
    "session('absent.onnx')": "path",
    "session('page.onnx')": "Git LFS",
    "session('weights.pt')": "checkpoint",
    "session('empty.onnx')": "empty",
    "onnx.load('page.onnx')": "Git LFS",
    "onnx.checker.check_model(onnx.load('empty.onnx'))": "empty",
    "ort.InferenceSession(model(RELU))": "SerializeToString",
    "session(RELU, ir=99)": "ir_version",
    "onnx.checker.check_model(model(RELU, ir=99))": "ir_version",
    "session(RELU, opset=99)": "opset_imports",
    "session(RELU.replace('Relu', 'Gelu'), opset=13)": "opset",
    "session(RESHAPE.replace('Reshape', 'Reshape<allowzero=1>'), opset=13)": "opset",
    "session(CONV.replace('float', 'double'))": "float32",
    "session('(float[2] a, float[3] b) => (float[3] y) { y = Add(a, b) }')": "export again",
    "onnx.checker.check_model(model(RELU.replace('4] y', '5] y')), True)": "export again",
    "session(ADD.replace('float[M]', 'int64[M]'))": "Cast",
    "onnx.checker.check_model(model(RELU.replace('float', 'bool')), True)": "allowed types",
    "onnx.checker.check_model(model(RESHAPE.replace('int64', 'int32')), True)": "allowed types",
    "onnx.checker.check_model(model(OTHER_TYPE), True)": "declared type",
    "session(OTHER_TYPE)": "declared type",
    "session(RELU.replace('Relu', 'Upsample'))": "opset",
    "compiled('alone.onnx')": ".onnx.data",
    "over_two_gigabytes().SerializeToString()": "external",
    "ort.InferenceSession('fixed.onnx', providers=['CUDAExecutionProvider'])": "onnxruntime-gpu",
    "compiled('absent.xml')": "path",
    "ov.convert_model('absent.onnx')": "path",
    "compiled('weights.pt')": "convert_model",
    "compiled('alone.xml')": ".bin",
    "ov.convert_model('weights.pt')": "module",
    "ov.compile_model('fixed.onnx', 'cpu')": "available_devices",
    "__import__('openvino.inference_engine')": "ov.Core",
    "ov.Core().read_model('fixed.onnx').reshape({'image': [1, 3, 8, 8]})": "names",
    # Running
    "session().run(None, {'x': PICTURE[0]})": "x[None]",
    "session().run(None, {'x': PICTURE.transpose(0, 2, 3, 1)})": "channels last",
    "session().run(None, {'x': PICTURE.repeat(2, 0)})": "dynamic_shapes",
    "session().run(None, {'x': PICTURE.astype(float)})": "astype",
    "session().run(None, {'x': torch.ones(1, 3, 8, 8)})": ".numpy()",
    "session().run(None, {'image': PICTURE})": "get_inputs",
    "session().run(None, {'x': PICTURE, 'token_type_ids': PICTURE})": "get_inputs",
    "session().run(['output'], {'x': PICTURE})": "get_outputs",
    "session().run('y', {'x': PICTURE})": "list",
    "session().run({'x': PICTURE})": "None",
    "session()(PICTURE)": "session.run",
    "pickle.dumps(session())": "each process",
    "session(ADD).run(None, {'a': ones(2), 'b': ones(3)})": "baked",
    "session(CONCAT).run(None, PAIR)": "multiple",
    "session(MATMUL).run(None, PAIR)": "size",
    "session(RESHAPE).run(None, {'x': ones(3, 4)})": "x.shape[0]",
    "session(CONV).run(None, {'x': ones(1, 3, 8, 8)})": "channels",
    "session(CONV).run(None, {'x': ones(1, 1, 0, 8)})": "too small",
    "compiled()(PICTURE[0])": "x[None]",
    "compiled()(PICTURE.transpose(0, 2, 3, 1))": "channels last",
    "compiled()({'image': PICTURE})": "names",
    "compiled()([PICTURE, PICTURE])": "one array for each",
    "compiled().create_infer_request().set_input_tensor(ov.Tensor(PICTURE > 0))": "astype",
    "compiled(RELU).input().shape": "partial_shape",
    "compiled(ADD).input()": "inputs",
    "compiled(ADD)([ones(2), ones(3)])": "baked",
    "compiled(RESHAPE)(ones(3, 4))": "x.shape[0]",
    "compiled(CONV)(ones(1, 3, 8, 8))": "channels",
    "compiled(CONCAT)(PAIR)": "multiple",
    "compiled(MATMUL)(PAIR)": "size",
    "compiled()(PICTURE).shape": "[0]",
    "session(FILL).run(None, {'s': np.array([2**58])})": "smaller batch",
    "torch.empty(2**58)": "smaller batch",
}
UNSURE = {
    "export(lambda x: x.colour)": "Exception summary",
    "export(noise_like, dynamic_shapes=({0: 'n'},))": "random numbers",
    "nn.Sequential().export('out.onnx')": "torch.onnx.export",
    "session().run(None, PICTURE)": "dict",
    "session().run(None, {'x': PICTURE}).shape": "[0]",
    "np.testing.assert_allclose(ones(2), 2 * ones(2))": "rounding",
    "torch.testing.assert_close(X, 2 * X)": "rounding",
    "onnx.checker.check_model(model(RELU.replace('Relu', 'Flatten<axis=7>')), True)": "doctor",
}


def message_of(code):
    """What a person would paste: the error with its causes, or else the last warning."""
    outcome = cu.attempt(eval, code, globals())
    if outcome.error:
        return f"{type(outcome.error).__name__}: {full_message(outcome.error)}"
    return [one for one in outcome.warnings if not ALWAYS.search(one)][-1]
