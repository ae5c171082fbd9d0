"""Give the learner a copy of the course to work in."""

import os
import tempfile
from pathlib import Path

from .paths import COURSE

FOLDERS = ("notebooks", "assets", "docs")
WELCOME = "notebooks/00_welcome.ipynb"


def course_files() -> list[Path]:
    """The files that make up the course, relative to its root."""
    found = (path for folder in FOLDERS for path in sorted((COURSE / folder).rglob("*")))
    relative = (path.relative_to(COURSE) for path in found if path.is_file())
    return [
        path
        for path in relative
        if not any(
            part.startswith(".") or part in ("scratch", "__pycache__") for part in path.parts
        )
    ]


def _without_outputs(path: Path) -> bytes:
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    return (nbformat.writes(notebook) + "\n").encode()


def copy_course(workspace: Path) -> list[Path]:
    """Copy the files that the workspace lacks, notebooks without outputs. Returns those added."""
    added = []
    for name in course_files():
        source, target = COURSE / name, workspace / name
        if os.path.lexists(target):
            continue
        content = _without_outputs(source) if name.suffix == ".ipynb" else source.read_bytes()
        target.parent.mkdir(parents=True, exist_ok=True)
        # Half a file would never be repaired, since nothing is overwritten: write, then rename.
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as folder:
            draft = Path(folder, name.name)
            draft.write_bytes(content)
            draft.rename(target)
        added.append(name)
    return added
