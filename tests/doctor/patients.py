"""Small models for the doctor, written in ONNX's text syntax."""

import onnx_verify
from course_utils.exercises.checks._models import parse
from onnx_verify.common.child import Reply
from onnx_verify.common.runtimes import OV
from onnx_verify.doctor.running.runner import Runner

import onnx


def save(folder, graph, **weights):
    model = parse(f"g {graph}", **weights) if isinstance(graph, str) else graph
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def faults(*arguments, **options):
    """All that the doctor says about faults, as one text."""
    report = onnx_verify.examine(*arguments, **options)
    return " ".join(f"{one.where}: {one.message} {one.fix}" for one in report.faults)


def notes(*arguments, **options):
    """All that the doctor says about a model that it has compared and found no fault in."""
    report = onnx_verify.examine(*arguments, **options)
    assert report.verdict == "no fault", report
    return [f"{one.where}: {one.message} {one.fix}" for one in report.findings]


def why_incomplete(*arguments, **options):
    report = onnx_verify.examine(*arguments, **options)
    assert report.verdict == "incomplete", report
    return " ".join(f"{one.where}: {one.message} {one.fix}" for one in report.findings)


def make_openvino_wrong(monkeypatch, is_affected, change):
    """Plant a fault in OpenVINO's results, for the graphs that `is_affected` picks."""
    real_run = Runner.run

    def run(runner, runtime, path, feed):
        reply = real_run(runner, runtime, path, feed)
        graph = onnx.load(path, load_external_data=False).graph
        if runtime != OV or not reply.value or not is_affected(graph):
            return reply
        return Reply([change(output) for output in reply.value])

    monkeypatch.setattr(Runner, "run", run)
