"""The learner's copy of the course: find it, hand it out, and keep it up to date."""

import itertools
import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

from onnx_verify.common.saving import Changed, next_free, save

from . import versions
from .carry_over import carry_over
from .course_files import Fresh, course_files, fresh
from .notebook_files import BACKUPS, UnreadableNotebook, code_cells, notebook_bytes, read_notebook
from .versions import UNKNOWN, Version

WELCOME = "notebooks/00_welcome.ipynb"
USUAL_NAMES = ("workspace", "course")  # on a laptop, and on the hub
UNREPORTED = f"{BACKUPS}/.unreported.json"  # the updates that the learner has not been told of
_ATTEMPTS = 10


def is_workspace(folder: Path) -> bool:
    """One in format 1 has no manifest, and is known by its files. A clone of the course is none."""
    signs = (versions.MANIFEST, WELCOME, "assets/journey.svg")
    is_clone = os.path.exists(folder / "course_utils" / "cli.py")
    return not is_clone and any(os.path.exists(folder / name) for name in signs)


def enclosing_workspace(folder: Path) -> Path | None:
    folder = folder.expanduser().resolve()
    return next(filter(is_workspace, (folder, *folder.parents)), None)


def find_workspace(folder: Path) -> Path | None:
    """The workspace that is this folder, lies in it under a usual name, or encloses it."""
    folder = folder.expanduser().resolve()
    candidates = (folder, *(folder / name for name in USUAL_NAMES))
    return next(filter(is_workspace, candidates), None) or enclosing_workspace(folder)


def _examine(target: Path, handed_out: list[Version], newest: Version) -> tuple[Version, bool]:
    """The version from which a file began, and whether the learner has since edited or run it.

    `handed_out` holds the versions that it can have begun as. An edited file that is not a
    notebook cannot show which, and counts as the first.
    """
    if target.suffix != ".ipynb":
        theirs = versions.file_version(target.read_bytes())
        is_edited = theirs not in [*handed_out, newest]
        return [*handed_out, UNKNOWN][0] if is_edited else theirs, is_edited
    try:
        notebook = read_notebook(target)
    except UnreadableNotebook:
        return UNKNOWN, True
    base = versions.origin(notebook, [*handed_out, newest])
    was_run = any(c.get("execution_count") or c.get("outputs") for c in code_cells(notebook))
    return base, was_run or versions.notebook_version(notebook) != base


def _place_beside(target: Path, content: bytes) -> Path:
    """For the earlier notebook. A run that was killed may have put it there already."""
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    places = (target.with_stem(f"{target.stem}-before-update{suffix}") for suffix in suffixes)
    return next(one for one in places if not one.exists() or one.read_bytes() == content)


def _with_their_work(
    new: Fresh, target: Path, seen: bytes, base: Version
) -> tuple[bytes, list[str], Path | None]:
    """A file's new version, what the learner must know, and a place for the old one if it stays."""
    try:
        theirs = read_notebook(target) if new.notebook else None
    except UnreadableNotebook:
        theirs = None
    if theirs is None or new.notebook is None:
        return new.content, ["Could not carry over your edits: not a notebook, or damaged."], None
    merged = carry_over(theirs, base, new.notebook)
    beside = None if merged.is_whole else _place_beside(target, seen)
    if beside:
        merged.remarks.append(f"So your earlier notebook stays as {beside.name}, and still counts.")
    return notebook_bytes(merged.notebook), merged.remarks, beside


@dataclass(frozen=True)
class Update:
    """A file that held work, and was renewed."""

    backup: str
    remarks: list[str]


@dataclass
class Changes:
    """What `renew` did. All paths are relative to the workspace."""

    added: list[Path] = field(default_factory=list)
    replaced: list[Path] = field(default_factory=list)  # they held no work
    outdated: list[Path] = field(default_factory=list)  # they hold work, and were left alone
    updated: dict[str, list[Update]] = field(default_factory=dict)  # also by a run that was killed


def _unreported(workspace: Path) -> dict[str, list[Update]]:
    file = workspace / UNREPORTED
    stored = json.loads(file.read_bytes()) if file.exists() else {}
    return {name: [Update(**one) for one in updates] for name, updates in stored.items()}


def mark_as_reported(workspace: Path) -> None:
    (workspace / UNREPORTED).unlink(missing_ok=True)


def _unused_backup_folder(workspace: Path) -> Path:
    return next_free(workspace / BACKUPS / f"{date.today()}_").relative_to(workspace)


def _keep(target: Path, backup: Path) -> None:
    """As a second name for the same file, so that even a save that is under way ends up there."""
    backup.parent.mkdir(parents=True, exist_ok=True)
    backup.unlink(missing_ok=True)
    try:
        os.link(target, backup)
    except OSError:  # a file system without links, such as that of a USB stick
        save(backup, target.read_bytes())


@dataclass
class _Renewal:
    workspace: Path
    carry_work: bool
    changes: Changes
    backups: Path

    def _remember(self, name: Path, remarks: list[str]) -> None:
        update = Update((self.backups / name).as_posix(), remarks)
        earlier = self.changes.updated.get(name.as_posix(), [])
        updates = [one for one in earlier if one.backup != update.backup] + [update]
        self.changes.updated[name.as_posix()] = updates
        save(self.workspace / UNREPORTED, json.dumps(self.changes.updated, default=asdict).encode())

    def attempt(self, name: Path, handed_out: list[Version], new: Fresh) -> bool:
        """Renew one file, and say whether it is now up to date. Raises Changed after a save."""
        target = self.workspace / name
        seen = target.read_bytes()
        base, holds_work = _examine(target, handed_out, new.version)
        if base == new.version:
            return True
        if not holds_work:
            save(target, new.content, in_place_of=seen)
            self.changes.replaced.append(name)
            return True
        if not self.carry_work:
            self.changes.outdated.append(name)
            return False
        content, remarks, beside = _with_their_work(new, target, seen, base)
        _keep(target, self.workspace / self.backups / name)
        if beside:
            save(beside, seen)
        self._remember(name, remarks)
        try:
            save(target, content, in_place_of=seen)
        except Changed:
            if beside:  # the next attempt keeps the newer file
                beside.unlink()
            raise
        return True

    def file(self, name: Path, handed_out: list[Version], new: Fresh) -> bool:
        for _ in range(_ATTEMPTS):
            with suppress(Changed):
                return self.attempt(name, handed_out, new)
        raise Changed(f"{name} is saved again and again. Close it, and run this command once more.")


def renew(workspace: Path, *, carry_work: bool = False) -> Changes:
    """Add missing files, and replace outdated ones that hold no work; with `carry_work`, all.

    Each file is written whole or not at all: first its backup, then what to tell the learner, and
    then its new version. A file's state is read from the file itself, so after a kill at any
    moment the next call goes on correctly. If the learner saves it meanwhile, it is merged again.
    """
    recorded = versions.read_manifest(workspace)
    manifest = dict(recorded)
    changes = Changes(updated=_unreported(workspace))
    renewal = _Renewal(workspace, carry_work, changes, _unused_backup_folder(workspace))
    for name in course_files():
        target, key, new = workspace / name, name.as_posix(), fresh(name)
        last = [recorded[key]] if key in recorded else []
        if not os.path.lexists(target):
            save(target, new.content)
            changes.added.append(name)
        elif target.is_symlink() or not target.is_file():
            continue  # the learner's own arrangement
        elif not renewal.file(name, [*last, *versions.released_versions().get(key, [])], new):
            continue
        manifest[key] = new.version
    if manifest != recorded:
        versions.write_manifest(workspace, manifest)
    return changes
