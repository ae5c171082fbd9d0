"""The steps, in order. Each enters its examinations into the ledger."""

import importlib.metadata
import random
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import torch

from ..doctor import examination as doctor
from ..doctor.admission.portability import oldest_runtime
from ..doctor.report import WrongCall
from . import blame, comparing, folder, lossy, speed, trouble
from .advice import SETTINGS, WRONG_EXPORT, Cause
from .calling import Model
from .cases import Axes, case_like, changed_options, dynamic_axes, unusable_types, with_tensors
from .checking import check_folder, source_hashes
from .draft import exits_to_numpy, explain_failure
from .exporting import Exported, export, save, saved
from .in_pytorch import examine_behaviour, record_truth
from .job import AllLoaded, Job, Version
from .ledger import Agreed, Differed, NotRun, Outcome, Topic, not_run, unless
from .result import Result
from .settings import NAMES, OF_OTHER_TOOLS, WHERE_INPUTS_DIFFER, Settings
from .shipping import Release, ship
from .sizes.limits import declared_limits
from .sizes.probing import at_other_sizes
from .tables import outside_tables
from .watchdog import FIRST_SECONDS, Watchdog

DEFAULT_OUT = "deployment"
_SUFFIXES = (".onnx", ".onnx.data", ".xml", ".bin", "_int8.xml", "_int8.bin")
_MODELS = "models"  # not the runtimes' working folder, where they could find a file by chance
_NO_ORIGINAL = Cause(
    "Only a file was given, so nothing shows that it equals the model that it came from.",
    "Set original to the module, or to a function that gives the right outputs.",
    SETTINGS,
)


@contextmanager
def _own_random_numbers() -> Iterator[None]:
    states = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


def _pinned(name: str) -> str:
    return f"{name}=={importlib.metadata.version(name)}"


@dataclass
class _Routine:
    job: Job
    out: Path
    axes: Axes = field(default_factory=dict)
    exported: Exported | None = None
    cpu: dict[str, str] = field(default_factory=dict)
    release: Release | None = None

    @property
    def path(self) -> Path:
        file = self.job.settings.file
        return self.job.runner.folder / _MODELS / f"{file.stem if file else 'mine'}.onnx"

    def _room(self) -> Outcome:
        folder.require_room(self.out, [self.path.stem + suffix for suffix in _SUFFIXES])
        return Agreed()

    def _take_inputs(self) -> Outcome:
        """Fill in the job's cases and models, the dynamic axes and their declared limits."""
        job, settings = self.job, self.job.settings
        example = with_tensors(*next(iter(settings.tests.items())))
        job.cases = [case_like(example, *pair) for pair in settings.tests.items()]
        job.calibration = [
            case_like(example, *pair) for pair in settings.calibration_inputs.items()
        ]
        model = partial(Model, example=example, keep=settings.keep_outputs, watchdog=job.watchdog)
        job.original = None if settings.original is None else model("original", settings.original)
        if not settings.file:
            job.subject = model("subject", settings.subject)
            self.axes = dynamic_axes(settings.dynamic_shapes, example, job.cases)
            # The exporter may treat a size of 1 as fixed, so it gets inputs without one, if it can.
            first = min(job.cases, key=lambda case: any(case.sizes[one] < 2 for one in self.axes))
            job.cases.sort(key=lambda case: case is not first)
        if settings.dynamic_shapes is not WHERE_INPUTS_DIFFER:
            job.limits = declared_limits(self.axes, job.cases)
        options = [changed_options(example, *pair) for pair in settings.tests.items()]
        return unless(unusable_types(example) + [one for findings in options for one in findings])

    def _export(self) -> Outcome:
        job, subject, axes = self.job, self.job.subject, self.axes
        assert subject
        job.say("exporting")
        try:
            with subject.trial():
                program, decisions = export(subject, job.cases[0], axes, job.returns)
        except Exception as error:
            trouble.require_sound_machine(error)
            job.say("the export failed; looking for every cause")
            return Differed(explain_failure(error, subject, job.cases, axes))
        self.exported = exported = saved(program, decisions, self.path)
        findings = exits_to_numpy(subject, job.cases, axes) if exported.took_second_attempt else []
        return unless(findings + blame.frozen_axes(exported, job.cases, axes), "it exports")

    def _adopt(self) -> Outcome:
        """A file that was exported elsewhere. The doctor first sees whether it is whole."""
        job, given = self.job, Path(str(self.job.settings.file))
        job.say("examining the file")
        report = doctor.examine(
            given, job.cases[0].feed, timeout=job.runner.timeout, progress=False
        )
        if report.faults:
            return Differed(report.faults)
        if not report.ran:
            message = " ".join(finding.message for finding in report.findings)
            return not_run(trouble.Trouble(message, "Run the doctor on it."), given.name)
        if not job.original:
            return NotRun(_NO_ORIGINAL.message, [_NO_ORIGINAL.at(given.name, "note")])
        self.exported = save(ir.load(given), self.path)
        for name, tensor in job.cases[0].tensors.items():  # a file need not declare a shape
            if tensor.ndim and self.exported.inputs.get(name) == []:
                self.exported.inputs[name] = ["?"] * tensor.ndim
        return Agreed("the doctor finds no fault in the file" if report else "")

    def _convert(self, exported: Exported) -> Outcome:
        job = self.job
        for case in (*job.cases, *job.calibration):
            case.arrange(list(exported.inputs), exported.outputs)
        job.set_rules(exported.rules)
        xml = self.path.with_suffix(".xml")
        job.exact = [Version("ONNX Runtime", self.path), Version("OpenVINO f32", xml)]
        needed = sum(file.stat().st_size for file in self.path.parent.glob("*.onnx*")) + 2**20
        if (free := shutil.disk_usage(self.path.parent).free) < needed:
            raise trouble.full_disk(
                f"the temporary folder has {free:,} bytes, and needs {needed:,}."
            )
        if reply := job.ask("convert", self.path):
            self.cpu = reply.value
            return Agreed()
        message = f"OpenVINO cannot convert it: {reply.error}"
        unknown = Cause(message, "Run the doctor on it.", WRONG_EXPORT).at(self.path.name)
        return Differed(
            blame.ask_the_doctor(exported, job.cases[0], job.runner.timeout) or [unknown]
        )

    def _pack(self, exported: Exported, versions: list[Version]) -> Outcome:
        job, result = self.job, self.job.result
        result.ports, result.limits = exported.ports, list(map(str, job.limits))
        result.oldest_runtime = oldest_runtime(onnx.load(self.path, load_external_data=False))
        files = [self.path, self.path.with_name(f"{self.path.name}.data")]
        for xml in dict.fromkeys(version.file for version in versions[1:]):
            files += [xml, xml.with_suffix(".bin")]
        records = {
            one.name: {
                "file": one.file.name,
                "precision": one.precision,
                "lossy": one.is_lossy,
                "requires": [
                    "numpy",
                    _pinned("onnxruntime" if one.file == self.path else "openvino"),
                ],
            }
            for one in versions
        }
        manifest = {"chosen": result.chosen, "versions": records, **job.rules}
        manifest |= {"limits": [limit.record() for limit in job.limits]}
        manifest |= {"returns": job.returns, "weights": source_hashes(job)}
        libraries = ", ".join(map(_pinned, ("torch", "onnxruntime", "openvino"))).replace("==", " ")
        self.release = Release(files, manifest, f"{self.cpu['name']}\n{libraries}")
        return Agreed()

    def _choose(self, exported: Exported) -> None:
        job = self.job
        admitted = lossy.admit(job, self.cpu["precision"])
        good, earlier = job.exact + admitted.good, folder.read_manifest(self.out) or {}
        choose = partial(speed.choose, job, admitted.scores, good, earlier.get("chosen", ""))
        steps = {"the speed": choose, "the manifest": partial(self._pack, exported, good)}
        if job.ledger.is_clear:
            job.ledger.examine_all(Topic.VERSIONS, steps.items())

    def run(self, *, check: bool) -> None:
        job, ledger = self.job, self.job.ledger
        if not ledger.examine(Topic.SETUP, "the folder for out", Agreed if check else self._room):
            return
        if not ledger.examine(Topic.INPUTS, "the inputs", self._take_inputs):
            return
        if job.reference:
            job.say("running it in PyTorch")
            if not record_truth(job):
                return
            examine_behaviour(job)
            if check:
                return check_folder(job, self.out)

        if job.subject:
            ledger.examine(Topic.FILE, "the export", self._export)
        else:
            ledger.examine(Topic.FILE, "agreement with the original model", self._adopt)
        if not (exported := self.exported) or ledger.verdict == "failed":
            return
        job.say("running it in ONNX Runtime and OpenVINO")
        if not ledger.examine(Topic.RUNTIMES, "the conversion", partial(self._convert, exported)):
            return
        if comparing.on_given_inputs(job, exported) and ledger.is_clear:
            job.say("trying other sizes")
            if at_other_sizes(job, exported) and outside_tables(job):
                self._choose(exported)


def examine(
    settings: Settings,
    result: Result,
    watchdog: Watchdog,
    temporary: Path,
    out: Path,
    *,
    check: bool,
    progress: bool = True,
) -> Release | None:
    """Fill the result's ledger. What may be shipped is left in the temporary folder."""
    (temporary / _MODELS).mkdir()
    watchdog.seconds = settings.timeout or FIRST_SECONDS
    with (
        closing(AllLoaded(temporary, settings.timeout or 300, progress=False)) as runner,
        _own_random_numbers(),
        watchdog.noticing_interrupts(),
    ):
        routine = _Routine(Job(settings, result, runner, watchdog, progress), out)
        with result.ledger.recording_errors():
            routine.run(check=check)
    return routine.release


def verify(
    subject: Any,
    inputs: Any = None,
    other_inputs: Any = None,
    *,
    out: str | PathLike[str] = DEFAULT_OUT,
    check: bool = False,
    progress: bool = True,
    **more: Any,
) -> Result:
    """Export a module, compare the file with it in both runtimes, and write a folder to ship.

    The result's `verdict` is "verified", "failed" or "incomplete". It is true only for "verified".
    With `check`, the files in `out` are tested against the module, and nothing is written.
    docs/verify.md explains the other settings: original, dynamic_shapes, atol, keep_outputs,
    calibration, model_type, quality, min_quality and timeout.
    """
    for name in (name for name in more if name not in NAMES):
        advice = OF_OTHER_TOOLS.get(name, f"The settings are {', '.join(NAMES)}.")
        raise WrongCall(f"There is no setting {name}. {advice}")
    settings = Settings(subject, inputs, other_inputs, **more)
    result = Result(title=settings.title)
    with result.ledger.recording_errors(), TemporaryDirectory(prefix="onnx-verify-") as temporary:
        places = Path(temporary), Path(out)
        if release := examine(
            settings, result, Watchdog(), *places, check=check, progress=progress
        ):
            ship(result, release, Path(out))
    return result
