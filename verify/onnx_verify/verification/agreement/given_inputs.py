"""Convert the file for OpenVINO, and run each exact version on the user's own inputs."""

import shutil
from collections.abc import Iterator
from functools import partial

from ...common.findings import Cause
from ...common.lessons import WRONG_EXPORT
from ...common.machine import REINSTALL
from ...common.runtimes import ORT, OV
from ..export.exporting import Exported
from ..export.known_causes import ASK_THE_DOCTOR
from ..job import Job, Version
from ..verdict.ledger import Agreed, Differed, Examination, Outcome, Topic
from ..verdict.trouble import Trouble, full_disk
from .closeness import is_close_enough
from .diagnosis import ask_the_doctor, explain, if_meant_to_be_close, with_the_other_runtime
from .judging import Judge, first_mismatch
from .slow_nodes import slow_node


def _convert(job: Job, exported: Exported) -> Outcome:
    path = exported.path
    for case in (*job.cases, *job.calibration):
        case.arrange(list(exported.inputs), exported.outputs)
    job.set_rules(exported.rules)
    versions = [Version(ORT, path), Version("OpenVINO f32", path.with_suffix(".xml"))]
    job.exact = [version for version in versions if version.runtime in job.settings.runtimes]
    if not (cpu := job.child.ask("describe_cpu")):
        raise Trouble(f"OpenVINO cannot describe this CPU: {cpu.error}", REINSTALL)
    job.cpu = cpu.value
    if OV not in job.settings.runtimes:
        return Agreed()
    needed = sum(file.stat().st_size for file in path.parent.glob("*.onnx*")) + 2**20
    if (free := shutil.disk_usage(path.parent).free) < needed:
        raise full_disk(f"the temporary folder has {free:,} bytes, and needs {needed:,}.")
    if reply := job.ask("convert", path):
        return Agreed()
    unknown = Cause(f"OpenVINO cannot convert it: {reply.error}", ASK_THE_DOCTOR, WRONG_EXPORT)
    findings = ask_the_doctor(job, exported, job.cases[0]) or [unknown.at(path.name)]
    job.exact = [version for version in job.exact if version.runtime != OV]
    is_right = job.exact and not first_mismatch(job, job.cases[0])
    return Differed(with_the_other_runtime(findings, job.exact if is_right else []))


def convert(job: Job, exported: Exported) -> bool:
    return job.ledger.examine(Topic.RUNTIMES, "the conversion", partial(_convert, job, exported))


def _on_given_case(job: Job, exported: Exported, number: int) -> Outcome:
    case = job.cases[number]
    if not (mismatch := first_mismatch(job, case)):
        return Agreed()
    if mismatch.is_unclear:
        return Judge(job, case).unclear(mismatch)
    findings = explain(job, exported, case, job.cases[:number], mismatch)
    may_be_meant = job.settings.file and mismatch.outputs and not (job.stored or mismatch.agreeing)
    return Differed(if_meant_to_be_close(job, findings) if may_be_meant else findings)


def _quality(job: Job, version: Version) -> Outcome:
    return is_close_enough(job, version.name, [job.run(version, case).value for case in job.others])


def on_given_inputs(job: Job, exported: Exported) -> bool:
    assert job.reference

    def examinations() -> Iterator[tuple[str, Examination]]:
        for number, case in enumerate(job.cases):
            yield f"the file on {case.title}", partial(_on_given_case, job, exported, number)
        for version in job.exact if job.settings.lossy else ():
            yield f"the quality of {version.name}", partial(_quality, job, version)
        if len(job.exact) > 1 and not job.stored:
            yield "whether a node is far too slow", partial(slow_node, job, exported)

    atol = job.settings.atol
    tolerance = "rounding" if atol is None else f"atol={atol:g}"
    tolerance = "min_quality" if job.settings.lossy else tolerance
    count = {1: "the one set", 2: "both sets"}.get(len(job.cases), f"all {len(job.cases)} sets")
    are_both = len({version.runtime for version in job.exact}) > 1
    who = "both runtimes agree" if are_both else f"{job.exact[0].runtime} agrees"
    claim = f"{who} with {job.reference.setting} within {tolerance}, on {count} of inputs"
    return job.ledger.examine_all(Topic.RUNTIMES, examinations(), claim)
