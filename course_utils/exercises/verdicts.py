"""The result of an exercise, and where it is noted for progress and grading."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from ..paths import scratch

Status = Literal["passed", "failed", "not checked", "not attempted"]
# From the best to the worst. "failed" means that the answer was run and was wrong.
MARKS: dict[Status, str] = {
    "passed": "✅",
    "failed": "❌",
    "not checked": "⚠️",
    "not attempted": "⬜",
}
MACHINE_ERRORS = ("SetupError", "ModelMissing")  # by name, as a notebook stores them
LOG_VARIABLE = "ONNX_COURSE_GRADING_LOG"  # a file to which each verdict is added, as a line of JSON


@dataclass(frozen=True)
class Verdict:
    """True when the answer passed."""

    exercise: str
    status: Status
    cause: str = ""  # the error, if one ended the check
    by_machine: bool = False  # was it "not checked" because of this machine or its libraries?

    def __bool__(self) -> bool:
        return self.status == "passed"

    def _ipython_display_(self) -> None:
        """`check` has printed it already."""


_in_this_process: dict[tuple[Path, str], Verdict] = {}  # by working folder and exercise


def log(**event: object) -> None:
    """While a notebook is being graded, tell the grader what has happened."""
    if path := os.environ.get(LOG_VARIABLE):
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps(event), file=file)


def record(verdict: Verdict) -> None:
    log(verdict=asdict(verdict))
    with suppress(OSError):  # in a read-only or deleted folder the verdict still stands
        _in_this_process[Path.cwd().resolve(), verdict.exercise] = verdict
        (scratch("progress") / verdict.exercise).write_text(verdict.status)


def record_files(notebooks: Path) -> list[Path]:
    return list((notebooks / "scratch" / "progress").glob("[0-9]*"))


def recorded(notebooks: Path) -> dict[str, Status]:
    """The last status of each exercise that was attempted with this as the working folder."""
    texts = {file.name: file.read_text(errors="replace") for file in record_files(notebooks)}
    attempts = [status for status in MARKS if status != "not attempted"]
    return {name: status for name, text in texts.items() for status in attempts if status == text}


def given_in(folder: Path) -> list[Verdict]:
    """This process's latest verdicts, which may not have been saved in a notebook yet."""
    given = _in_this_process.items()
    return [verdict for (where, _), verdict in given if where.is_relative_to(folder)]


def status_after_error(error_name: str) -> Status:
    """The status of an answer whose cell raised this error before its check gave a verdict."""
    return "not checked" if error_name in (*MACHINE_ERRORS, "KeyboardInterrupt") else "failed"


def best(verdicts: Iterable[Verdict]) -> dict[str, Verdict]:
    worst_first = sorted(verdicts, key=lambda one: -list(MARKS).index(one.status))
    return {verdict.exercise: verdict for verdict in worst_first}
