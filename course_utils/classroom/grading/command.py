"""`onnx-course grade`: check the options, grade the class, and tell the instructor the outcome."""

import hashlib
import math
import os
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ...exercises.checking import all_exercises
from ...libraries import SetupError
from . import sheet
from .archives import is_archive
from .grades import Conditions, Grade, grade_one
from .hand_ins import contents_hash
from .layouts import HandIn, find_hand_ins
from .limits import FreeMemory, Patience
from .sandbox import find_sandbox

INCOMPLETE = 3  # the exit status, as for the doctor


def _fingerprint(hand_in: HandIn, conditions: Conditions) -> str:
    """All that a row depends on."""
    limits = (conditions.patience, conditions.memory_gb, bool(conditions.sandbox))
    facts = (hand_in.learner, contents_hash(hand_in), limits, all_exercises())
    return "sha-" + hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _grade_class(
    hand_ins: list[HandIn], conditions: Conditions, unfinished: Path
) -> tuple[list[sheet.Row], list[Grade]]:
    """A row for each learner, and the grades of this run. `unfinished` gets each row at once."""
    keys = [_fingerprint(hand_in, conditions) for hand_in in hand_ins]
    rows = {key: row for key, row in sheet.read_unfinished(unfinished).items() if key in keys}
    if rows:
        print(f"Going on from the {len(rows)} rows in {unfinished}.", file=sys.stderr)
    sheet.write(unfinished, rows.values(), sheet.FINGERPRINT)  # a wrong path is found now

    pool, grades = ThreadPoolExecutor(os.cpu_count()), []
    try:
        to_do = {key: one for key, one in zip(keys, hand_ins, strict=True) if key not in rows}
        jobs = {pool.submit(grade_one, one, conditions): key for key, one in to_do.items()}
        for job in as_completed(jobs):
            grades.append(grade := job.result())
            # Without its fingerprint, a row is graded again, so that its remarks are not missed.
            fingerprint = "" if grade.remarks() else jobs[job]
            rows[jobs[job]] = sheet.as_row(grade) | {sheet.FINGERPRINT: fingerprint}
            sheet.write(unfinished, rows.values(), sheet.FINGERPRINT)
            sys.stderr.write(f"[{len(rows)}/{len(keys)}] {grade.learner!r}\n")
    except KeyboardInterrupt:
        print(f"{unfinished} has the finished rows. The same command goes on.", file=sys.stderr)
        raise
    finally:
        conditions.cancelled.set()
        pool.shutdown(cancel_futures=True)
    return [rows[key] for key in keys], grades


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
    unfinished = output.with_name(f"{output.stem}.unfinished.csv")
    with TemporaryDirectory() as spare_folder:
        hand_ins = find_hand_ins(folder, Path(spare_folder))
        if not hand_ins:
            raise SetupError(f"{folder} holds no hand-ins: no folder, zip file or notebook.")
        private = [folder, output.parent, *(part for one in hand_ins for part in one.parts)]
        sandbox = None if trusted else find_sandbox(private)
        where = "each notebook in a sandbox" if sandbox else "with your rights and no limits"
        print(f"Running the learners' code, {where}.", file=sys.stderr)
        free_memory = FreeMemory(psutil.virtual_memory().available / 1e9)
        conditions = Conditions(sandbox, patience, memory, free_memory)
        rows, grades = _grade_class(hand_ins, conditions, unfinished)
    sheet.write(output, rows)
    unfinished.unlink()

    print(sheet.summary(rows))
    print(f"Wrote {output}", flush=True)
    for one in grades:
        for remark in one.remarks():
            print(f"{one.learner!r}: {remark}.", file=sys.stderr)
    if count := sum(bool(one.unreadable or one.troubles_of_the_machine()) for one in grades):
        print(f"{count} of {len(rows)} hand-ins could not be graded whole.", file=sys.stderr)
    return INCOMPLETE if count else 0
