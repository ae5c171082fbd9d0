"""Which exercises have been passed, across the chapters of a workspace.

Each check leaves its last verdict in scratch/progress/<exercise>. Where that is gone, the verdict
in the saved notebook counts.
"""

import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from .exercises import all_exercises
from .tables import Table, table

_MARKS = {"passed": "✅", "failed": "❌"}


def recorded(notebooks: Path) -> dict[str, str]:
    files = (notebooks / "scratch" / "progress" / name for name in all_exercises())
    return {file.name: file.read_text() for file in files if file.is_file()}


def _saved(notebooks: Path) -> dict[str, str]:
    import nbformat

    found = {}
    for path in sorted(notebooks.glob("*.ipynb")):
        with suppress(ValueError, nbformat.ValidationError):  # a damaged notebook shows nothing
            cells = nbformat.read(path, as_version=4).cells
            text = "".join(o.get("text", "") for cell in cells for o in cell.get("outputs", []))
            for mark, name in re.findall(r"^([✅❌]) ([\w-]+):", text, re.MULTILINE):
                found[name] = "passed" if mark == "✅" else "failed"
    return found


def progress(workspace: str | Path = ".") -> Table:
    """A row for each chapter. `workspace` is the course's folder, or the notebooks folder in it."""
    folder = (
        Path(workspace, "notebooks") if Path(workspace, "notebooks").is_dir() else Path(workspace)
    )
    if not any(folder.glob("*.ipynb")):
        raise FileNotFoundError(f"There are no notebooks in {folder}. Name your workspace folder.")
    verdicts, chapters = _saved(folder) | recorded(folder), defaultdict(list)
    for name in all_exercises():
        chapters[name[:2]].append(verdicts.get(name, ""))
    return table(
        {
            "chapter": number,
            "passed": f"{states.count('passed')} of {len(states)}",
            "exercises": " ".join(_MARKS.get(state, "⬜") for state in states),
        }
        for number, states in chapters.items()
    )
