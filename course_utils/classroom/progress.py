"""Which exercises have been passed, across the notebooks of a workspace.

A verdict counts if a saved notebook shows it, whatever that file's name, or if it was given in
this process. Of several verdicts on one exercise the best counts, as in grading.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nbformat import NotebookNode

from ..exercises.checking import all_exercises
from ..exercises.names import SET, missing_name, names
from ..exercises.verdicts import MARKS, Verdict, best, given_in, recorded, status_after_error
from ..showing.tables import Table, table
from .notebook_files import (
    UnreadableNotebook,
    code_cells,
    error_in,
    exercises_in,
    find_files,
    is_notebook,
    read_notebook,
)
from .versions import is_as_shipped
from .workspace import find_workspace


def shown_in(cell: NotebookNode) -> Iterator[Verdict]:
    text = "".join(output.get("text", "") for output in cell.get("outputs", []))
    for status, mark in MARKS.items():
        for name in re.findall(rf"^{mark} ([\w-]+):", text, re.MULTILINE):
            yield Verdict(name, status)


def _was_run_too_early(error: NotebookNode, cell: NotebookNode, notebook: NotebookNode) -> bool:
    """As in a fresh kernel: it lacked a name that another cell sets."""
    others = (other.source for other in code_cells(notebook) if other is not cell)
    return missing_name(error.get("evalue", "")) in names(SET, others)


def _saved(path: Path) -> Iterator[Verdict]:
    notebook = read_notebook(path)
    on_record = recorded(path.parent)
    for cell in notebook.cells:
        shown = list(shown_in(cell))
        yield from shown
        if shown or cell.cell_type != "code" or is_as_shipped(cell, notebook):
            continue
        # An answer without a verdict: it failed before its check, or its output was cleared.
        error = error_in(cell)
        for name in exercises_in(cell.source):
            if error and _was_run_too_early(error, cell, notebook):
                yield Verdict(name, on_record.get(name, "not checked"))
            elif error:
                yield Verdict(name, status_after_error(error.ename))
            elif name in on_record:
                yield Verdict(name, on_record[name])


def progress(workspace: str | Path = ".") -> Table:
    """A row for each chapter. `workspace` is the course's folder, or any folder in it."""
    folder = Path(workspace).expanduser().resolve()
    if found := folder.is_dir() and find_workspace(folder):
        folder = found
        notebooks = list(filter(is_notebook, find_files(found)))
    else:
        notebooks = [*folder.glob("*.ipynb"), *folder.glob("notebooks/*.ipynb")]
    if not (found or notebooks):
        raise FileNotFoundError(f"There are no notebooks in {folder}. Name your workspace folder.")

    verdicts = given_in(folder)
    for path in notebooks:
        with suppress(UnreadableNotebook):  # it shows the learner no verdict either
            verdicts += _saved(path)
    results = best(verdicts)
    chapters = defaultdict(list)
    for name in all_exercises():
        chapters[name[:2]].append(results[name].status if name in results else "not attempted")
    return table(
        {
            "chapter": number,
            "passed": f"{states.count('passed')} of {len(states)}",
            "exercises": " ".join(MARKS[state] for state in states),
        }
        for number, states in chapters.items()
    )
