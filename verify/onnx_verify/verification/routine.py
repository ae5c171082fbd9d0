"""The steps, in order. Each enters its examinations into the ledger."""

import random
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from ..common.child import Child
from ..common.findings import WrongCall
from .agreement.given_inputs import convert, on_given_inputs
from .behaviour.truth import examine_behaviour, record_truth
from .export.obtaining import obtain_file
from .folder.freshness import check_folder
from .folder.packing import pack
from .folder.shipping import Release, ship
from .folder.storage import read_manifest
from .given.settings import NAMES, OF_OTHER_TOOLS, Settings
from .indices import outside_tables
from .job import Job
from .preparation import prepare, recorder_works
from .sizes.probing import at_other_sizes
from .user_code.watchdog import FIRST_SECONDS, Watchdog
from .verdict.ledger import Topic
from .verdict.result import Result
from .versions.recipes import admit
from .versions.speed import choose

DEFAULT_OUT = "deployment"


@contextmanager
def _own_random_numbers() -> Iterator[None]:
    states = np.random.get_state(), random.getstate()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])


def _take_steps(job: Job, out: Path, *, check: bool) -> Release | None:
    ledger = job.ledger
    if not prepare(job, out, check=check):
        return None
    if job.reference:
        job.say("running it in PyTorch")
        if not record_truth(job):
            return None
        examine_behaviour(job)
        if not recorder_works(job):
            return None
        if check:
            check_folder(job, out)
            return None

    if not (exported := obtain_file(job)) or ledger.verdict == "failed":
        return None
    job.say(f"running it in {' and '.join(job.settings.runtimes)}")
    if not (convert(job, exported) and on_given_inputs(job, exported) and ledger.is_clear):
        return None
    job.say("trying other sizes")
    if not (at_other_sizes(job, exported) and outside_tables(job)):
        return None

    admission, shipped = admit(job)
    race = partial(choose, admission, shipped, (read_manifest(out) or {}).get("chosen", ""))
    if not (ledger.is_clear and ledger.examine(Topic.VERSIONS, "the speed", race)):
        return None
    return pack(job, exported, shipped)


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
    watchdog.seconds = settings.timeout or FIRST_SECONDS
    with (
        closing(Child(f"{__package__}.worker", temporary, settings.timeout or 300)) as child,
        _own_random_numbers(),
        watchdog.noticing_interrupts(),
        result.ledger.recording_errors(),
    ):
        child.start()
        job = Job(settings, result, child, watchdog, progress)
        try:
            return _take_steps(job, out, check=check)
        finally:
            for model in job.models:
                model.restore()  # the last trial may have been a quick one
    return None  # an error was recorded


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
    The other settings are original, dynamic_shapes, atol, keep_outputs, calibration, model_type,
    quality, min_quality, lossy, timeout, runtimes and output_names. The tool's README has them.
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
