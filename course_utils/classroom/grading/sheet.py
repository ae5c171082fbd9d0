"""The CSV of a class's grades."""

import csv
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from onnx_verify.common.saving import replacing

from ...exercises.checking import all_exercises
from ...showing.tables import Table, table
from .grades import Grade

Row = dict[str, str]
FINGERPRINT = "fingerprint"  # a column of the unfinished sheet only
ENCODING = "utf-8-sig"  # with it, Excel shows names in any script correctly


def as_text(cell: str) -> str:
    """A spreadsheet takes `=1+1` for a formula and `007` for a number. An apostrophe stops it."""
    is_plain = not cell or (cell[0].isalpha() and cell.lower() not in ("true", "false"))
    return cell if is_plain else f"'{cell}"


def as_row(grade: Grade) -> Row:
    cells = {name: "" if one == "not attempted" else one for name, one in grade.statuses().items()}
    problems = as_text("; ".join(grade.reasons()))
    return {"learner": as_text(grade.learner), **cells, "problems": problems}


def write(file: Path, rows: Iterable[Row], *more_columns: str) -> None:
    columns = ["learner", "passed", *all_exercises(), "problems", *more_columns]
    with replacing(file) as draft:
        draft.touch()
        draft.chmod(0o600)  # grades are not for the other accounts of this machine
        with draft.open("w", encoding=ENCODING, errors="replace", newline="") as text:
            sheet = csv.DictWriter(
                text, columns, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC
            )
            sheet.writeheader()
            for row in rows:
                passed = sum(row[name] == "passed" for name in all_exercises())
                sheet.writerow({**row, "passed": passed})


def read_unfinished(file: Path) -> dict[str, Row]:
    """The rows of an interrupted run, by their fingerprints."""
    if not file.exists():
        return {}
    with file.open(encoding=ENCODING, errors="replace", newline="") as text:
        return {row[FINGERPRINT]: row for row in csv.DictReader(text) if row.get(FINGERPRINT)}


def summary(rows: list[Row]) -> Table:
    """For each exercise, how many learners have each status."""
    columns = ("passed", "failed", "not attempted", "not checked")
    counts = {
        name: Counter(row[name] or "not attempted" for row in rows) for name in all_exercises()
    }
    return table(
        {"exercise": name} | {column: str(count[column]) for column in columns}
        for name, count in counts.items()
    )
