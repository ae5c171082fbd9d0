"""Find and read notebooks as learners save them, and see which exercises they hold."""

import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path, PurePath

import nbformat
from nbformat import NotebookNode

BACKUPS = "backup-before-update"  # the folder of a workspace in which `update` keeps old files
_NOT_WORK = {BACKUPS, "__MACOSX", "__pycache__", "site-packages"}


class UnreadableNotebook(ValueError):
    """The file is not a notebook, or is damaged."""


def may_hold_work(name: str) -> bool:
    """Is a file or folder of this name worth looking into for a learner's answers?"""
    return not name.startswith(".") and name not in _NOT_WORK


def is_notebook(file: PurePath) -> bool:
    """Some browsers add a second ending when they download a notebook."""
    return file.name.lower().endswith((".ipynb", ".ipynb.txt", ".ipynb.json"))


def find_files(folder: Path, on_error: Callable[[OSError], None] | None = None) -> list[Path]:
    """The learner's files, at any depth. `on_error` hears of each folder that cannot be read."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = filter(may_hold_work, folders)
        found += [Path(parent, name) for name in names if may_hold_work(name)]
    return sorted(found)


def read_notebook(path: Path) -> NotebookNode:
    try:
        if not path.is_file():  # reading a pipe would never end
            raise ValueError("it is not a file")
        with warnings.catch_warnings(action="ignore"):  # nbformat mends cell ids, and says so
            notebook = nbformat.reads(path.read_text(encoding="utf-8-sig"), as_version=4)
        if not all(cell.cell_type and isinstance(cell.source, str) for cell in notebook.cells):
            raise ValueError("a cell has no text")
    except OSError as error:
        raise UnreadableNotebook(f"{path.name} cannot be read: {error.strerror}") from error
    except Exception as error:  # on JSON of another shape, nbformat fails with many types
        raise UnreadableNotebook(f"{path.name} is not a readable notebook") from error
    return notebook


def notebook_bytes(notebook: NotebookNode) -> bytes:
    return f"{nbformat.writes(notebook)}\n".encode(errors="backslashreplace")


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code" and cell.source.strip()]


def exercises_in(code: str) -> list[str]:
    """The exercises that this code checks. It need not be valid Python."""
    call = r"""\bcheck\(\s*(?:exercise\s*=\s*)?["'](\d\d-[\w-]+)["']"""
    return re.findall(call, re.sub("#.*", "", code))


def error_in(cell: NotebookNode) -> NotebookNode | None:
    return next((output for output in cell.get("outputs", []) if "ename" in output), None)
