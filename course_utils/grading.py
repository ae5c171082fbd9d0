"""Run handed-in workspaces, and write a CSV of verdicts. This executes the learners' code."""

import csv
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import nbformat
import psutil

from .exercises import all_exercises
from .paths import COURSE
from .progress import recorded

# No check reads the chapters' own benchmarks, so those only have to deliver some result.
SHORT_BENCHMARKS = """
import functools, course_utils
course_utils.benchmark = functools.partial(course_utils.benchmark, rounds=6, block_seconds=0)
"""


def as_text(cell: str) -> str:
    """A spreadsheet takes `=1+1` for a formula and `007` for a number. An apostrophe stops it."""
    is_plain = not cell or (cell[0].isalpha() and cell.lower() not in ("true", "false"))
    return cell if is_plain else f"'{cell}"


def _code(path: Path) -> list[str]:
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code" and cell.source.strip()]


def _execute(path: Path, seconds: float) -> None:
    """Runs in a child process. A cell that hangs is interrupted, so later answers still count."""
    from nbclient import NotebookClient

    cells = [nbformat.v4.new_code_cell(code) for code in (SHORT_BENCHMARKS, *_code(path))]
    NotebookClient(
        nbformat.v4.new_notebook(cells=cells),
        kernel_name="python3",
        timeout=max(int(seconds / 3), 1),
        interrupt_on_timeout=True,
        allow_errors=True,
    ).execute()


def _run_copy(notebook: Path, seconds: float) -> tuple[dict[str, str], str]:
    """The verdicts from a fresh run in a temporary folder, and what went wrong, if anything."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for file in (notebook, *notebook.parent.glob("*.py")):
            shutil.copyfile(file, Path(folder, file.name))
        child = psutil.Popen(
            [sys.executable, "-P", "-m", __name__, notebook.name, str(seconds)],
            cwd=folder,
            env=os.environ | {"JUPYTER_PREFER_ENV_PATH": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            problem = "the kernel died" if child.wait(seconds) else ""
        except psutil.TimeoutExpired:
            problem = f"stopped after {seconds:g} s"
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*child.children(recursive=True), child):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()
                child.wait()
        return recorded(Path(folder)), problem


def _grade_one(workspace: Path, seconds: float) -> tuple[dict[str, str], list[str]]:
    verdicts: dict[str, str] = {}
    problems, found_any = [], False
    for shipped in sorted((COURSE / "notebooks").glob("*.ipynb")):
        copies = sorted(workspace.rglob(shipped.name))
        found_any |= bool(copies)
        try:
            changed = [copy for copy in copies if _code(copy) != _code(shipped)]
        except (OSError, ValueError, AttributeError, nbformat.ValidationError):
            problems.append(f"chapter {shipped.name[:2]}: not a readable notebook")
            continue
        if changed:
            print(f"{workspace.name!r}: {shipped.stem}", file=sys.stderr, flush=True)
            results, problem = _run_copy(changed[0], seconds)
            verdicts |= results
            problem = problem or ("several copies, the first was run" if changed[1:] else "")
            problems += [f"chapter {shipped.name[:2]}: {problem}"] * bool(problem)
    return verdicts, problems if found_any else ["no chapter found; unpack it if it is an archive"]


def grade(folder: Path, output: TextIO, seconds: float) -> None:
    """One row for each entry of `folder`. Chapters whose code is as shipped are not run."""
    names, writer = list(all_exercises()), csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["learner", "passed", *names, "problems"])
    for workspace in sorted(folder.iterdir()):
        if workspace.name.startswith((".", "__MACOSX")) or workspace.suffix == ".csv":
            continue
        verdicts, problems = _grade_one(workspace, seconds)
        row = [verdicts.get(name, "") for name in names]
        writer.writerow([as_text(workspace.name), row.count("passed"), *row, "; ".join(problems)])
        output.flush()


if __name__ == "__main__":
    _execute(Path(sys.argv[1]), float(sys.argv[2]))
