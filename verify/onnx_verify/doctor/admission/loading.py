"""Does a runtime load the model?"""

from dataclasses import replace

from ...common.findings import Finding
from ...common.lessons import CUSTOM_DOMAIN
from ...common.runtimes import ORT, OV
from ..causes.optimiser import level_that_cures
from ..causes.refusals import Refusal, explain_refusal
from ..patient import Patient
from ..queries import training_nodes
from ..report import DoctorReport


def _check_own_functions(patient: Patient) -> list[Finding]:
    if patient.before_inlining is None or patient.runner.run(OV, patient.before_inlining, None):
        return []
    message = "OpenVINO cannot read the model's own functions. The doctor inlined them first."
    fix = "Call onnx.inliner.inline_local_functions before converting."
    return [Finding("note", patient.name, message, fix, CUSTOM_DOMAIN)]


def _report_refusal(refusal: Refusal, report: DoctorReport) -> None:
    model = refusal.patient.model
    if model and refusal.says("Training mode") and training_nodes(model):
        return  # already reported, in plainer words
    finding = explain_refusal(refusal)
    for place, earlier in enumerate(report.findings):
        if (earlier.where, earlier.fix) == (finding.where, finding.fix):  # one cause, one finding
            message = f"{earlier.message} For the same reason, {refusal.runtime} cannot load it."
            report.findings[place] = replace(earlier, message=message)
            return
    report.add([finding])


def load(patient: Patient, runtime: str, report: DoctorReport) -> str | None:
    """The runtime to go on with: this one, this one with less optimisation, or none."""

    def loads(one: str) -> bool:
        return bool(patient.runner.run(one, patient.path, None))

    patient.runner.say(f"loading it in {runtime}")
    if runtime == OV:
        report.add(_check_own_functions(patient))
    if reply := patient.runner.run(runtime, patient.path, None):
        what = "a copy of it" if runtime in patient.loads_only_as_copy else "it"
        report.passed.append(f"{runtime} loads {what}")
        return runtime

    cured_by = level_that_cures(loads) if runtime == ORT and not reply.reached_limit else None
    _report_refusal(Refusal(patient, runtime, reply, cured_by), report)
    return cured_by
