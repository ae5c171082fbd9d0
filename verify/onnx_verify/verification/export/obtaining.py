"""Export the module, or adopt a file that was exported elsewhere."""

import importlib.metadata
from pathlib import Path

import onnx_ir as ir
import torch

from ...common.findings import Cause, Finding
from ...common.lessons import BAKED_SIZE, DYNAMIC_AXES, SETTINGS
from ..given.cases import Axes, Case, axis_text, equal_axes
from ..job import Job
from ..user_code.calling import Model
from ..verdict.ledger import Agreed, Differed, NotRun, Outcome, Topic, not_run, unless
from ..verdict.trouble import Trouble, require_sound_machine
from .draft import exits_to_numpy, explain_failure
from .exporting import Exported, export, save, saved
from .known_causes import ASK_THE_DOCTOR, blame_decision, gist

_NO_ORIGINAL = Cause(
    "Only a file was given, so nothing shows that it equals the model that it came from.",
    "Set original to the module, or to a function that gives the right outputs.",
    SETTINGS,
)


def _frozen_axes(exported: Exported, cases: list[Case], axes: Axes) -> list[Finding]:
    """Axes that must be dynamic, and have a fixed size in the file."""
    findings = []
    for axis, size in cases[0].sizes.items():
        if axis in exported.dynamic_axes:
            continue
        other = next((case for case in cases if case.sizes[axis] != size), None)
        if axis in axes:
            symptom = f"So {axis_text(axis)} has the fixed size {size} in the file."
            tied = next(group for group in equal_axes(cases, list(axes)) if axis in group)
            changed = cases[0].sizes | dict.fromkeys(tied, size + 1)
            broken = [d for d in exported.decisions if d.line and not d.holds_for(changed)]
            fix = "Give the example a size of 2 or more. If forward needs one size, keep it fixed."
            unknown = Cause(f"The exporter has frozen a size. {symptom}", fix, BAKED_SIZE)
            findings += [blame_decision(one, symptom) for one in broken[:1]] or [
                unknown.at(f"input '{axis[0]}'")
            ]
        elif other:
            message = (
                f"Its axis {axis[1]} is {size} in the example and {other.sizes[axis]} in "
                f"{other.title}, but it is not declared dynamic."
            )
            fix = "Add it to dynamic_shapes, or leave that setting out."
            findings.append(Cause(message, fix, DYNAMIC_AXES).at(f"input '{axis[0]}'"))
    return findings


def _require_working_exporter(job: Job) -> None:
    """After a failed export: in this environment, does even a single layer fail?"""
    example = Case("a known layer", {"input": torch.zeros(2, 2)})
    layer = Model("a known layer", torch.nn.Linear(2, 2), example.tensors, None, job.watchdog)
    try:
        export(layer, example, {}, ["output"])
    except Exception as error:
        names = ("torch", "onnx", "onnxscript", "onnx-ir")
        libraries = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
        raise Trouble(
            f"With {libraries}, the exporter fails even on one Linear layer ({gist(error)}).",
            "Run `python -m pip install --upgrade onnxscript onnx-ir` in this environment.",
        ) from error


def _export(job: Job, subject: Model) -> tuple[Outcome, Exported | None]:
    job.say("exporting")
    try:
        capture = export(subject, job.cases[0], job.axes, job.returns)
    except Exception as error:
        require_sound_machine(error)
        _require_working_exporter(job)
        job.say("the export failed; looking for every cause")
        return Differed(explain_failure(error, subject, job.cases, job.axes)), None
    exported = saved(capture, job.onnx_path)
    findings = exits_to_numpy(subject, job.cases, job.axes) if exported.took_second_attempt else []
    findings += _frozen_axes(exported, job.cases, job.axes)
    return unless(findings + exported.rewrites, "it exports"), exported


def _adopt(job: Job, given: Path) -> tuple[Outcome, Exported | None]:
    """The doctor first sees whether it is whole."""
    job.say("examining the file")
    report = job.ask_the_doctor(given, job.cases[0].feed)
    if report.faults:
        return Differed(report.faults), None
    if not report.ran:
        message = " ".join(finding.message for finding in report.findings)
        return not_run(Trouble(message, ASK_THE_DOCTOR), given.name), None
    if not job.original:
        return NotRun(_NO_ORIGINAL.explanation, [_NO_ORIGINAL.at(given.name, "note")]), None
    exported = save(ir.load(given), job.onnx_path)
    for name, tensor in job.cases[0].tensors.items():  # a file need not declare a shape
        if tensor.ndim and exported.inputs.get(name) == []:
            exported.inputs[name] = ["?"] * tensor.ndim
    return Agreed("the doctor finds no fault in the file" if report else ""), exported


def obtain_file(job: Job) -> Exported | None:
    exported = None

    def obtain() -> Outcome:
        nonlocal exported
        if job.subject:
            outcome, exported = _export(job, job.subject)
        else:
            outcome, exported = _adopt(job, Path(str(job.settings.file)))
        return outcome

    what = "the export" if job.subject else "agreement with the original model"
    job.ledger.examine(Topic.FILE, what, obtain)
    return exported
