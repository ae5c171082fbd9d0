"""From a file to a patient: all that can be examined before a runtime loads the model."""

from pathlib import Path

import onnx

from ...common.findings import Finding, Stop
from ...common.graphs import every_node
from ...common.lessons import ROUNDED_WEIGHTS
from ...common.runtimes import OV
from ..causes.refusals import Refusal, explain_refusal
from ..naming import name_nodes
from ..patient import Patient, Port
from ..queries import element_types, true_inputs
from ..report import DoctorReport
from ..running.runner import Runner
from ..tolerance import Precision
from . import files, portability, structure, weights

_QUANTIZED_OPERATORS = {
    "QuantizeLinear",
    "DequantizeLinear",
    "DynamicQuantizeLinear",
    "DynamicQuantizeMatMul",
    "DynamicQuantizeLSTM",
    "FakeQuantize",
    "MatMulNBits",
}


def _precision(model: onnx.ModelProto) -> Precision:
    if any(node.op_type in _QUANTIZED_OPERATORS for node in every_node(model)):
        return "int8"
    if element_types(model) & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}:
        return "float16"
    return "float32"


def _private_copy(path: Path, runner: Runner, report: DoctorReport) -> tuple[Path, list[str]]:
    """Copy the model, and name the weights files of the original. No weights stay in memory."""
    model = files.read_onnx(path)
    structure.check_size(model, path.name)
    side_files = weights.side_files(model)
    report.add(weights.check_side_files(path, side_files), "the file is a whole ONNX model")
    weights.move_weights(model, path, runner.folder)
    name_nodes(model)
    return runner.save(model), list(side_files)


def _inline_functions(patient: Patient) -> None:
    assert patient.model
    copy = patient.runner.save(patient.model)
    if patient.runner.ask("inline", copy):
        patient.model = onnx.load(copy, load_external_data=False)
        name_nodes(patient.model)
        patient.before_inlining = patient.path
        patient.path = patient.runner.save(patient.model)


def admit_onnx(path: Path, runner: Runner, report: DoctorReport) -> Patient:
    copy, side_files = _private_copy(path, runner, report)
    model = onnx.load(copy, load_external_data=False)
    inputs = [Port.of(value) for value in true_inputs(model.graph)]
    outputs = [Port.of(value) for value in model.graph.output]
    patient = Patient(path.name, copy, runner, inputs, outputs, _precision(model), model)

    structure.check_validity(patient, report)
    report.add(structure.check_training_mode(model))
    report.add(structure.check_weights_among_inputs(model.graph))
    report.add(portability.check_float_weights(model))
    report.add(portability.check_signed_activations(model))
    report.oldest_runtime = portability.oldest_runtime(model)
    report.add(weights.check_links(patient, path, side_files))
    if model.functions:
        _inline_functions(patient)
    return patient


def admit_ir(path: Path, runner: Runner, report: DoctorReport) -> Patient:
    net = files.read_ir(path)
    weights.check_bin(path, net)
    report.passed.append("the files are a whole OpenVINO IR")

    patient = Patient(path.name, path.absolute(), runner, [], [], "float32")
    types = {data.get("element_type") for data in net.findall(".//layer/data")}
    if net.find(".//layer[@type='FakeQuantize']") is not None or types & {"i8", "i4", "u4"}:
        patient.precision = "int8"
    elif types & {"f16", "bf16"}:
        patient.precision = "float16"
        message = "Its weights are stored as float16 (fp16), which changes the outputs a little."
        fix = "For exact results, save with compress_to_fp16=False."
        report.add([Finding("note", path.name, message, fix, ROUNDED_WEIGHTS)])

    if not (ports := runner.ask("ports", patient.path)):
        raise Stop(explain_refusal(Refusal(patient, OV, ports)))
    patient.inputs, patient.outputs = ([Port(*port) for port in side] for side in ports.value)
    return patient
