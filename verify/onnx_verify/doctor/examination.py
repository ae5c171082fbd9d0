"""The examinations, in order. Each needs the ones before it to have left a model to run."""

import errno
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from ..common.child import Feed
from ..common.findings import Finding, Stop, WrongCall
from ..common.lessons import DOCTOR
from ..common.machine import MORE_MEMORY, MORE_SPACE
from ..common.runtimes import ORT, OV
from .admission import admit_ir, admit_onnx
from .admission.loading import load
from .conclusion import compare
from .patient import Patient, Trial
from .probes.inputs import GivenArrays, check_inputs, read_arrays
from .report import DoctorReport
from .running.runner import Runner
from .trials import run_trial, try_out


def _examine(
    patient: Patient,
    given: Feed | None,
    expected: Feed | None,
    report: DoctorReport,
    runtimes: Sequence[str],
) -> None:
    """One runtime does all its work before the next one loads, so the memory holds only one."""
    wanted = [one for one in (ORT, OV) if one in runtimes] if patient.model else [OV]
    trials: list[Trial] = []
    for choice in wanted:
        if (runtime := load(patient, choice, report)) is None:
            continue
        patient.runtimes.append(runtime)
        if len(patient.runtimes) == 1:
            trials = try_out(patient, given, expected, report)
            continue
        # There are no trials if the stricter runtime refused the inputs. This one might crash.
        for trial in trials:
            if not run_trial(patient, trial, runtime, report):
                break

    if given is not None and not patient.runtimes:
        report.add(check_inputs(patient, given))
    rule = patient.broken_rule
    if rule and rule.severity == "note" and patient.runtimes == wanted:
        report.add([replace(rule, message=f"{rule.message} Both runtimes still load it.")])
    if trials:
        compare(patient, trials, report, len(wanted))


def _check_call(model: object, inputs: object, expected: object, timeout: float) -> Path:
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
    return path


def examine(
    model: str | PathLike[str],
    inputs: GivenArrays | None = None,
    expected: GivenArrays | None = None,
    *,
    timeout: float = 40,
    progress: bool = True,
) -> DoctorReport:
    """Examine an ONNX file, or the .xml of an OpenVINO IR.

    The report's `verdict` is "no fault", "fault", or "incomplete" if the doctor could not tell.
    The report is true only for "no fault".
    `inputs` is a dict of arrays by input name, and `expected` a list in the order of the outputs;
    either may be the path of an .npz file. `timeout` bounds each call to a runtime, in seconds.
    """
    path = _check_call(model, inputs, expected, timeout)
    return examine_in(
        path, inputs, expected, runtimes=(ORT, OV), timeout=timeout, progress=progress
    )


def examine_in(
    path: Path,
    inputs: GivenArrays | None,
    expected: GivenArrays | None,
    *,
    runtimes: Sequence[str],
    timeout: float,
    progress: bool = False,
) -> DoctorReport:
    """In these runtimes only."""
    report = DoctorReport(path.name)
    with (
        TemporaryDirectory(prefix="onnx-doctor-") as folder,
        closing(Runner(Path(folder), timeout, progress)) as runner,
    ):
        try:
            given = None if inputs is None else read_arrays(inputs, "inputs")
            targets = None if expected is None else read_arrays(expected, "expected outputs")
            admit = admit_ir if path.suffix.lower() == ".xml" else admit_onnx
            _examine(admit(path, runner, report), given, targets, report, runtimes)
        except Stop as stop:
            report.add([stop.finding])
        except MemoryError:
            message = "This machine ran out of memory, which is no fault of the model."
            report.add([Finding("note", path.name, message, MORE_MEMORY, DOCTOR)])
            report.compared = False
        except PermissionError as error:
            raise WrongCall(f"Cannot read {error.filename}: permission denied.") from error
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            message = "This machine has no disk space left for the doctor's copy of the model."
            report.add([Finding("note", path.name, message, MORE_SPACE, DOCTOR)])
    if runner.limit_reached and report.compared:
        report.compared = False
        report.not_examined.append(f"a run that reached a limit ({runner.limit_reached})")
    if not report.ran:
        report.not_examined.append("its results, because the model was not run")
    return report
