"""What must be in order before the model is examined, so that a run ends early if it is not."""

import importlib.util
from functools import partial
from pathlib import Path

from ..common.runtimes import OV
from .folder.storage import require_room
from .given.cases import case_like, changed_options, dynamic_axes, unusable_types, with_tensors
from .given.limits import declared_limits
from .given.settings import WHERE_INPUTS_DIFFER
from .job import Job
from .sizes.tracing import require_working_recorder
from .user_code.calling import Model
from .verdict.ledger import Agreed, Outcome, Topic, unless
from .verdict.trouble import MISSING_NNCF, Trouble

_FLOAT = (".onnx", ".onnx.data", ".xml", ".bin")
_SUFFIXES = (*_FLOAT, "_int8.xml", "_int8.bin", *(f"_fast{suffix}" for suffix in _FLOAT))


def _has_nncf() -> Outcome:
    if not importlib.util.find_spec("nncf"):
        raise Trouble(*MISSING_NNCF)
    return Agreed()


def _can_write(job: Job, out: Path) -> Outcome:
    require_room(out, [job.onnx_path.stem + suffix for suffix in _SUFFIXES])
    job.onnx_path.parent.mkdir()
    return Agreed()


def _take_inputs(job: Job) -> Outcome:
    """Fill in the job's cases and models, the dynamic axes and their declared limits."""
    settings = job.settings
    example = with_tensors(*next(iter(settings.tests.items())))
    job.cases = [case_like(example, *pair) for pair in settings.tests.items()]
    job.cases[0].is_example = settings.has_example
    job.calibration = [case_like(example, *pair) for pair in settings.calibration_inputs.items()]
    model = partial(Model, example=example, keep=settings.keep_outputs, watchdog=job.watchdog)
    job.original = None if settings.original is None else model("original", settings.original)
    if not settings.file:
        job.subject = model("subject", settings.subject)
        job.axes = dynamic_axes(settings.dynamic_shapes, example, job.cases)
        # The exporter may treat a size of 1 as fixed, so it gets inputs without one, if it can.
        first = min(job.cases, key=lambda case: any(case.sizes[one] < 2 for one in job.axes))
        job.cases.sort(key=lambda case: case is not first)
    if settings.dynamic_shapes is not WHERE_INPUTS_DIFFER:
        job.limits = declared_limits(job.axes, job.cases)
    options = [changed_options(example, *pair) for pair in settings.tests.items()]
    return unless(unusable_types(example) + [one for findings in options for one in findings])


def prepare(job: Job, out: Path, *, check: bool) -> bool:
    ledger = job.ledger
    if not check:
        needs_nncf = job.settings.calibration and OV in job.settings.runtimes
        if needs_nncf and not ledger.examine(Topic.SETUP, "calibration", _has_nncf):
            return False
        if not ledger.examine(Topic.SETUP, "the output folder", partial(_can_write, job, out)):
            return False
    return ledger.examine(Topic.INPUTS, "the inputs", partial(_take_inputs, job))


def recorder_works(job: Job) -> bool:
    """Before the export, whose failure would otherwise be blamed on the model."""

    def hears_a_known_branch() -> Outcome:
        require_working_recorder("plain")
        return Agreed()

    return job.ledger.examine(Topic.SETUP, "the recorder of assumptions", hears_a_known_branch)
