"""The commands that act on a learner's workspace."""

import os
import sys
from pathlib import Path

from ..libraries import SetupError
from .lab import OPEN_FOLDER, open_lab
from .progress import progress
from .workspace import Changes, enclosing_workspace, find_workspace, mark_as_reported, renew

WORKSPACE_VARIABLE = "ONNX_COURSE_WORKSPACE"  # run.py sets it to the workspace beside itself


def _default_workspace() -> Path:
    """The one that we are in, or that is open in the JupyterLab which runs us, or a usual one."""
    return (
        enclosing_workspace(Path())
        or find_workspace(Path(os.environ.get(OPEN_FOLDER, ".")))
        or Path(os.environ.get(WORKSPACE_VARIABLE, "workspace"))
    )


def _report(workspace: Path, changes: Changes) -> None:
    renewed = len(changes.replaced) + len(changes.updated)
    print(f"Your workspace is {workspace} ({len(changes.added)} files added, {renewed} renewed).")
    for name, updates in changes.updated.items():
        print(f"  Updated {name}")
        for remark in dict.fromkeys(remark for update in updates for remark in update.remarks):
            print(f"    {remark}")
        for update in updates:
            print(f"    Your earlier file is kept whole as {workspace / update.backup}")
    if renewed:
        print("If such a chapter is open, reload it before you save it, and restart its kernel.")
        print("In JupyterLab, that is File > Reload Notebook from Disk.")
    if changes.outdated:
        print("These files hold your work, and the course has a newer version of them:")
        print(*(f"  {name}" for name in changes.outdated), sep="\n")
        print("To get it and keep your answers, run `onnx-course update` in JupyterLab's terminal.")
    sys.stdout.flush()


def _renew(workspace: Path, *, carry_work: bool) -> Path:
    workspace = workspace.expanduser().resolve()
    try:
        _report(workspace, renew(workspace, carry_work=carry_work))
        mark_as_reported(workspace)
    except OSError as error:
        raise SetupError(f"Cannot copy the course into {workspace}: {error}") from error
    return workspace


def copy(folder: str | None = None) -> Path:
    return _renew(Path(folder or _default_workspace()), carry_work=False)


def update(folder: str | None = None) -> None:
    named = Path(folder or _default_workspace()).expanduser()
    workspace = find_workspace(named) if named.is_dir() else None
    if workspace is None:
        raise SetupError(f"{named} is not a workspace. Name yours, or run `onnx-course start`.")
    _renew(workspace, carry_work=True)


def start(arguments: list[str]) -> None:
    named = bool(arguments) and not arguments[0].startswith("-")
    open_lab(copy(arguments[0] if named else None), arguments[1:] if named else arguments)


def show_progress(folder: str | None = None) -> None:
    usual = _default_workspace()
    print(progress(folder or (usual if usual.is_dir() else ".")))
