"""Check the options of `onnx-course grade`, write the CSV, and tell the instructor the outcome."""

import io
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from onnx_verify.common.saving import replacing

from ...libraries import SetupError
from .archives import is_archive
from .grades import Conditions, Grade, grade_class, summary
from .layouts import find_hand_ins
from .limits import Patience
from .sandbox import find_sandbox

UNREADABLE = 3  # the exit status, as for the doctor's "incomplete"


def _write(
    folder: Path, output: Path, trusted: bool, patience: Patience, memory: float | None
) -> list[Grade]:
    with TemporaryDirectory() as spare_folder:
        hand_ins = find_hand_ins(folder, Path(spare_folder))
        if not hand_ins:
            raise SetupError(f"{folder} holds no hand-ins: no folder, zip file or notebook.")
        private = [folder, output.parent, *(part for one in hand_ins for part in one.parts)]
        sandbox = None if trusted else find_sandbox(private)
        where = "each notebook in a sandbox" if sandbox else "with your rights and no limits"
        print(f"Running the learners' code, {where}.", file=sys.stderr)
        with replacing(output) as draft:
            draft.touch()  # now, so that a wrong path is found before the work is done
            draft.chmod(0o600)  # grades are not for the other accounts of this machine
            rows = io.StringIO()
            grades = grade_class(hand_ins, rows, Conditions(sandbox, patience, memory))
            # With this encoding, Excel shows names in any script correctly.
            draft.write_text(rows.getvalue(), encoding="utf-8-sig", errors="replace", newline="")
    return grades


def grade(
    folder: Path, output: Path, *, timeout: float | None, memory: float | None, trusted: bool
) -> int:
    """Write the CSV, print a summary, and return the exit status."""
    if not (folder.is_dir() or (folder.is_file() and is_archive(folder))):
        raise SetupError(f"{folder} is not a folder or a zip file of hand-ins.")
    for option, value in {"--timeout": timeout, "--memory": memory}.items():
        if value is not None and not (math.isfinite(value) and value > 0):
            raise SetupError(f"{option} must be a positive number, not {value}.")
    if output.exists():
        raise SetupError(f"{output} exists. Move it, or choose another --output.")

    patience = Patience(timeout, timeout / 3) if timeout else Patience()
    grades = _write(folder, output, trusted, patience, memory)
    print(summary(grades))
    print(f"Wrote {output}", flush=True)
    for one in grades:
        for text in (*one.unreadable, *one.doubts):
            print(f"{one.learner!r}: {text}.", file=sys.stderr)
    if incomplete := sum(bool(one.unreadable) for one in grades):
        print(f"{incomplete} of {len(grades)} hand-ins could not be read whole.", file=sys.stderr)
    return UNREADABLE if incomplete else 0
