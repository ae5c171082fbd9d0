"""The folder that is shipped, and its manifest. Only files that the manifest lists are ours.

A release is first written whole into a hidden draft. One rename then makes it the folder's
release, and after that its files are moved to their places. `load` and `--check` look in both
places, so a run that is killed at any moment leaves the old release or the new one.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock

from ...common.findings import WrongCall
from ...common.saving import next_free, replacing, save
from ...run_model import INCOMING, MANIFEST, Record, has_hash, read_file

FORMAT = 2
REPORT, SCRIPT, REQUIREMENTS = "report.txt", "run_model.py", "requirements.txt"
_MAKER = "onnx-course verify"  # marks the format, whichever command wrote it
_DRAFT, _LOCK = ".incoming-draft", ".incoming-lock"
_GRAPHS = (".onnx", ".xml")


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parsed(content: bytes) -> Record | None:
    """None if it is another program's."""
    try:
        manifest = json.loads(content)
        is_ours = manifest["made_by"] == _MAKER and {"weights", "versions"} <= manifest.keys()
        is_inside = all(Path(name).name == name for name in manifest["files"])
    except (ValueError, KeyError, TypeError):
        return None
    return manifest if is_ours and is_inside else None


def read_manifest(out: Path) -> Record | None:
    try:
        manifest = _parsed(read_file(out, MANIFEST))
    except (FileNotFoundError, NotADirectoryError):
        return None
    if manifest and manifest.setdefault("format", 1) > FORMAT:
        raise WrongCall(
            f"{out} was written by a newer verify. Update onnx-verify, or the course, first."
        )
    return manifest


def _foreign_files(out: Path, names: list[str]) -> list[str]:
    manifest = read_manifest(out)
    ours = [MANIFEST, *manifest["files"]] if manifest else []
    if (out / INCOMING).exists():  # the release before may have left files too
        with suppress(FileNotFoundError):
            ours += (_parsed((out / MANIFEST).read_bytes()) or {}).get("files", {})
    return [name for name in names if name not in ours and os.path.lexists(out / name)]


def require_room(out: Path, names: list[str]) -> None:
    """Raises WrongCall if the user's files are in the way, and OSError if it cannot be written."""
    nearest = next(place for place in (out, *out.absolute().parents) if place.exists())
    if not nearest.is_dir():
        raise WrongCall(f"out is {out}, and {nearest} is not a folder.")
    if taken := _foreign_files(out, [*names, REPORT, SCRIPT, MANIFEST]):
        raise WrongCall(
            f"{out} holds {', '.join(taken)}, which verify did not write and will not replace. "
            "Move that away, or choose another folder for out."
        )
    try:
        TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(nearest)) from error


@contextmanager
def _one_run_at_a_time(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / _LOCK):
        try:
            yield
        finally:
            with suppress(PermissionError):  # on Windows, the library deletes it afterwards
                (out / _LOCK).unlink()


def _keep_if_edited(path: Path, written: str) -> list[Path]:
    if not path.is_file() or has_hash(path.name, path.read_bytes(), written):
        return []
    kept = next_free(path.with_name(f"{path.name}.edited-"))
    with replacing(kept) as draft:
        shutil.copyfile(path, draft)
    return [kept]


def _move_in(out: Path) -> None:
    """It can be stopped and called again. No graph ever lies beside another release's weights."""
    incoming = out / INCOMING
    if (incoming / MANIFEST).exists():
        new, old = json.loads((incoming / MANIFEST).read_bytes()), {}
        with suppress(FileNotFoundError):
            old = _parsed((out / MANIFEST).read_bytes()) or {}
        if (incoming / SCRIPT).exists():  # first, because it knows where to look for the others
            (incoming / SCRIPT).replace(out / SCRIPT)
        for name in sorted(old.get("files", {}), key=lambda name: not name.endswith(_GRAPHS)):
            if (incoming / name).exists() or name not in new["files"]:
                (out / name).unlink(missing_ok=True)
        for name in [*sorted(new["files"], key=lambda name: name.endswith(_GRAPHS)), MANIFEST]:
            if (incoming / name).exists():
                (incoming / name).replace(out / name)
    shutil.rmtree(incoming, ignore_errors=True)


def ship(out: Path, files: list[Path], contents: Record) -> tuple[list[str], list[Path]]:
    """Replace our earlier files. Returns the new names, and copies of what the user had edited."""
    with _one_run_at_a_time(out):
        _move_in(out)  # the last run may have been killed
        theirs = _foreign_files(out, [REQUIREMENTS])  # the manifest lists the requirements too
        files = [file for file in files if file.name not in theirs]
        require_room(out, [file.name for file in files])
        earlier = (read_manifest(out) or {}).get("files", {})
        hashes = {file.name: file_hash(file) for file in files}
        manifest = {"made_by": _MAKER, "format": FORMAT, "files": hashes, **contents}

        draft, kept = out / _DRAFT, []
        try:
            shutil.rmtree(draft, ignore_errors=True)
            for file in files:
                with replacing(draft / file.name) as copy:
                    shutil.copyfile(file, copy)
            save(draft / MANIFEST, json.dumps(manifest, indent=2).encode())
            for name, written in earlier.items():
                kept += _keep_if_edited(out / name, written)
            draft.rename(out / INCOMING)
            with suppress(KeyboardInterrupt):  # it comes too late: the new release is the folder's
                _move_in(out)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _move_in(out)
    return [*hashes, MANIFEST], kept
