"""The five examinations, in order. Each needs the ones before it to have left a model to run."""

import math
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx

from . import files, structure
from .agreement import Results, check_outputs
from .axes import check_axes, dynamic_axes
from .inputs import Arrays, check_inputs, made_up_inputs, read_arrays
from .patient import Patient, Port
from .report import (
    CUSTOM,
    EXPORT,
    FORMAT,
    OPENVINO,
    OWN_MODEL,
    Finding,
    Report,
    Severity,
    Stop,
    WrongCall,
)
from .runner import ORT, OV, Feed, Runner

_GIVE_INPUTS = "Give real inputs with --inputs."
_BEYOND_LOADING = ("topologically sorted", "single static assignment", "ir_version", "raw_data")


def _invalid(patient: Patient, error: str, severity: Severity) -> Finding:
    chapter = FORMAT
    fix = "Export again. After an edit, keep the nodes sorted, and update the recorded shapes."
    if "single static assignment" in error:
        fix = "Two tensors have one name. If you chose it in output_names, choose another."
        chapter = OWN_MODEL
    if "ir_version" in error:
        fix = "Set model.ir_version to a lower IR version, such as 10, or upgrade the libraries."
    message = f"It is not valid ONNX: {error}" + " Both runtimes load it all the same." * (
        severity == "note"
    )
    return Finding(severity, patient.where(error), message, fix, chapter)


def _admit_onnx(path: Path, runner: Runner, report: Report) -> Patient:
    model = files.read_onnx(path)
    structure.check_size(model, path.name)
    report.add(files.copy_side_files(model, path, runner.folder), "the file is a whole ONNX model")
    structure.name_nodes(model)
    operators = " ".join({node.op_type for node in structure.every_node(model)})
    inputs, outputs = (
        [*map(Port.of, v)] for v in (structure.true_inputs(model.graph), model.graph.output)
    )
    types = {tensor.data_type for tensor in structure.stored_tensors(model)}
    types |= {a.i for n in structure.every_node(model) for a in n.attribute if a.name == "to"}
    is_half = types & {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
    precision = "float16" if is_half or any(p.dtype == "float16" for p in inputs) else "float32"
    precision = "int8" if any(word in operators for word in ("uantize", "NBits")) else precision
    patient = Patient(path.name, runner.save(model), runner, inputs, outputs, precision, model)

    checked = runner.ask("check", patient.path)
    report.add([], "it passes the full check" if checked else "")
    if checked.died or any(phrase in checked.error for phrase in _BEYOND_LOADING):
        report.add([_invalid(patient, checked.error, "fault")])
        return patient
    report.add(structure.training_nodes(model) + structure.weights_among_inputs(model.graph))

    if model.functions:
        as_it_is, patient.path = patient.path, runner.save(model)
        if inlined := runner.ask("inline", patient.path):
            patient.model = onnx.load(patient.path, load_external_data=False)
        if inlined and not runner.ask("run", as_it_is, OV):
            message = "OpenVINO does not take the model's own functions. It was examined inlined."
            fix = "Call onnx.inliner.inline_local_functions before converting."
            report.add([Finding("note", path.name, message, fix, CUSTOM)])
    _load(patient, report, ORT, OV)
    if not checked:
        # Published models often break a rule that neither runtime minds. Stale shapes they trust.
        minded = len(patient.runtimes) < 2 or "Inferred" in checked.error
        report.add([_invalid(patient, checked.error, "fault" if minded else "note")])
    return patient


def _admit_ir(path: Path, runner: Runner, report: Report) -> Patient:
    net = files.read_ir(path)
    report.add([], "the files are a whole OpenVINO IR")
    types = {data.get("element_type") for data in net.findall(".//layer/data")}
    quantized = net.find(".//layer[@type='FakeQuantize']") is not None or types & {"i8", "i4", "u4"}
    precision = "int8" if quantized else "float16" if types & {"f16", "bf16"} else "float32"
    if precision == "float16":
        message = "Its weights are stored as float16 (fp16), which changes the outputs a little."
        fix = "For exact results, save with compress_to_fp16=False."
        report.add([Finding("note", path.name, message, fix, OPENVINO)])
    patient = Patient(path.name, path.absolute(), runner, [], [], precision)
    if not (ports := runner.ask("ports", patient.path)):
        raise Stop(patient.failure(f"{OV} cannot read it", ports))
    patient.inputs, patient.outputs = ([Port(*port) for port in side] for side in ports.value)
    _load(patient, report, OV)
    return patient


def _load(patient: Patient, report: Report, *runtimes: str) -> None:
    for runtime in runtimes:
        patient.runner.say(f"loading it in {runtime}")
        if reply := patient.runner.ask("run", patient.path, runtime):
            patient.runtimes.append(runtime)
        elif "Training mode" in reply.error and report.faults:
            continue  # already reported, in plainer words
        report.add(
            [] if reply else [patient.failure(f"{runtime} cannot load it", reply)],
            f"{runtime} loads it",
        )


def _make_up(patient: Patient) -> Feed:
    replies = []
    for feed in made_up_inputs(patient):
        replies.append(reply := patient.run(feed))
        if reply or reply.died:
            return feed
    # With fixed shapes and no indices, there was nothing for us to guess wrongly.
    plain = all(port.shape is not None and "float" in port.dtype for port in patient.inputs)
    if plain and not dynamic_axes(patient) and "shape" in replies[0].error.lower():
        return feed
    message = (
        f"It was not run: no input that we made up suits it. The first gave: {replies[0].error}"
    )
    raise Stop(Finding("note", patient.where(replies[0].error), message, _GIVE_INPUTS, EXPORT))


def _run_all(patient: Patient, feed: Feed, report: Report, when: str = "") -> Results:
    results = {}
    for runtime in patient.runtimes:
        patient.runner.say(f"running it in {runtime}{when}")
        if reply := patient.run(feed, runtime):
            results[runtime] = reply.value
        else:
            report.add([patient.failure(f"{runtime} fails to run it{when}", reply)])
            break  # what the stricter runtime refuses, the other may crash on
    return results


def _run(patient: Patient, given: Feed | None, expected: Feed | None, report: Report) -> None:
    valid = bool(patient.runtimes)
    if given is not None and not report.add(check_inputs(patient, given, valid), "the inputs fit"):
        given = expected = None
    if not valid:
        return
    if odd := [port for port in (*patient.inputs, *patient.outputs) if not port.is_plain]:
        message = "It was not run: the doctor handles only arrays of NumPy's own number types."
        raise Stop(Finding("note", f"'{odd[0].name}'", message, "Compare it by hand.", EXPORT))
    feed = _make_up(patient) if given is None else {p.name: given[p.name] for p in patient.inputs}
    if not (results := _run_all(patient, feed, report)):
        return

    findings, second = check_axes(patient, feed, results[patient.runtimes[0]])
    axes_hold = report.add(findings, "each dynamic axis takes a second size" if second else "")
    nodes = structure.every_node(patient.model) if patient.model else ()
    if random := [n for n in nodes if n.op_type.startswith(("Random", "Multinomial", "Bernoulli"))]:
        message = "It draws random numbers, so the outputs were not compared."
        fix = "To test it, make the noise an input."
        raise Stop(Finding("note", structure.label(random[0]), message, fix, EXPORT))
    if patient.model and structure.training_nodes(patient.model):
        return

    targets: list[np.ndarray] | None = None
    if expected is not None:
        names = [port.name for port in patient.outputs]
        targets = [expected[name] for name in (names if {*names} == {*expected} else expected)]
    agreeing = [*results, *["the expected outputs"] * bool(targets)]
    verdict = "the outputs are finite"
    if len(agreeing) > 1:
        verdict = f"{', '.join(agreeing[:-1])} and {agreeing[-1]} agree"
    verdict += ", on made-up inputs" * (given is None)
    findings = check_outputs(patient, feed, results, targets, made_up=given is None)
    report.add(findings, verdict)
    if not findings and axes_hold and second and len(results) > 1:
        results = _run_all(patient, second, report, " at a second size")
        findings = check_outputs(patient, second, results, None, made_up=True) if results else []
        for one in findings:
            if one.severity == "fault":
                report.add([replace(one, message=f"At a second size: {one.message}")])


def examine(
    model: str | PathLike[str],
    inputs: Arrays | None = None,
    expected: Arrays | None = None,
    *,
    timeout: float = 40,
    progress: bool = True,
) -> Report:
    """Examine an ONNX file, or the .xml of an OpenVINO IR. The report is true if it has no fault.

    `inputs` is a dict of arrays by input name, and `expected` a list in the order of the outputs;
    either may be the path of an .npz file. `timeout` bounds each call to a runtime, in seconds.
    """
    if not isinstance(model, str | PathLike):
        raise WrongCall(f"Give the path of a model file, not a {type(model).__name__}.")
    path = Path(model)
    if not path.is_file():
        raise WrongCall(
            f"{path} is {'a folder, not a model file' if path.is_dir() else 'not there'}."
        )
    if not (math.isfinite(timeout) and timeout > 0):
        raise WrongCall(f"The timeout must be a positive number of seconds, not {timeout}.")
    if expected is not None and inputs is None:
        raise WrongCall("Expected outputs need the inputs that they belong to.")

    report = Report(path.name)
    with (
        TemporaryDirectory(prefix="onnx-doctor-") as folder,
        closing(Runner(Path(folder), timeout, progress)) as runner,
    ):
        try:
            given = None if inputs is None else read_arrays(inputs, "inputs")
            targets = None if expected is None else read_arrays(expected, "expected outputs")
            admit = _admit_ir if path.suffix.lower() == ".xml" else _admit_onnx
            _run(admit(path, runner, report), given, targets, report)
        except Stop as stop:
            report.add([stop.finding])
        except PermissionError as error:
            raise WrongCall(f"Cannot read {error.filename}: permission denied.") from error
    return report
