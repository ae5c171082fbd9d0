"""Which version of a course file is this? docs/workspace.md describes the manifest."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache
from pathlib import Path

from onnx_verify.common.saving import save

from nbformat import NotebookNode

from ..libraries import SetupError
from ..paths import COURSE
from .notebook_files import read_notebook

MANIFEST = ".onnx-course.json"
FORMAT = 2
STAMP = "onnx_course"  # the key in a notebook's metadata that holds the version handed out


@dataclass(frozen=True)
class Version:
    hash: str
    # The hash of each cell, by its id
    cells: dict[str, str] = field(default_factory=dict, compare=False)


UNKNOWN = Version("")


def _hash(content: bytes) -> str:
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def text_hash(cell_type: str, source: str) -> str:
    return _hash(f"{cell_type}\n{source.strip()}".encode(errors="backslashreplace"))


def cell_hash(cell: NotebookNode) -> str:
    return text_hash(cell.cell_type, cell.source)


def file_version(content: bytes) -> Version:
    return Version(_hash(content))


def notebook_version(notebook: NotebookNode) -> Version:
    """Only the cells' sources count. Empty cells do not, as JupyterLab adds them by itself."""
    cells = [cell for cell in notebook.cells if cell.source.strip()]
    hashes = {cell.get("id", str(place)): cell_hash(cell) for place, cell in enumerate(cells)}
    return Version(_hash(" ".join(hashes.values()).encode()), hashes)


def stamp(notebook: NotebookNode) -> None:
    """Note in a notebook which version it is, so that this stays known when it has been edited."""
    notebook.metadata[STAMP] = asdict(notebook_version(notebook))


def stamped_version(notebook: NotebookNode) -> Version | None:
    match notebook.metadata.get(STAMP):
        case {"hash": str(whole), "cells": dict(cells)}:
            return Version(whole, cells)
    return None


def origin(notebook: NotebookNode, candidates: list[Version]) -> Version:
    """The version that the learner started from: by its stamp, or else by the cells in common."""
    theirs, stamped = notebook_version(notebook), stamped_version(notebook)
    if theirs in candidates:
        return theirs
    if stamped:
        return stamped
    cells = set(theirs.cells.values())
    # Of versions that fit equally well this takes the first, so that no correction is missed.
    return max([UNKNOWN, *candidates], key=lambda one: len(cells & {*one.cells.values()}))


def read_manifest(workspace: Path) -> dict[str, Version]:
    """Each file as it was last handed out. Without the manifest, no file is put at risk."""
    with suppress(FileNotFoundError, ValueError):
        match json.loads((workspace / MANIFEST).read_bytes()):
            case {"format": int(number)} if number > FORMAT:
                raise SetupError(f"{workspace} was made by a newer course. Get that course first.")
            case {"files": dict(hashes)} as manifest:
                cells = manifest.get("cells", {})
                return {name: Version(whole, cells.get(name, {})) for name, whole in hashes.items()}
    return {}


def write_manifest(workspace: Path, files: dict[str, Version]) -> None:
    hashes = {name: version.hash for name, version in files.items()}
    cells = {name: version.cells for name, version in files.items() if version.cells}
    manifest = {"format": FORMAT, "files": hashes, "cells": cells}
    save(workspace / MANIFEST, json.dumps(manifest, indent=1).encode())


@cache
def released_versions() -> dict[str, list[Version]]:
    """What was handed out without a list of its cells in a manifest, the oldest first."""
    files = json.loads(Path(__file__).with_name("released.json").read_bytes())
    return {name: [Version(**one) for one in known] for name, known in files.items()}


@cache
def _known_cells() -> dict[str, set[str]]:
    """For each chapter's number, the hashes of its cells in any version."""
    cells = {}
    for file in (COURSE / "notebooks").glob("*.ipynb"):
        earlier = released_versions().get(f"notebooks/{file.name}", [])
        versions = [notebook_version(read_notebook(file)), *earlier]
        cells[file.name[:2]] = {cell for version in versions for cell in version.cells.values()}
    return cells


def chapters_with(cells: list[NotebookNode]) -> list[str]:
    """The numbers of the chapters from which at least three of these cells come."""
    hashes = set(map(cell_hash, cells))
    return sorted(number for number, known in _known_cells().items() if len(known & hashes) >= 3)


def is_as_shipped(cell: NotebookNode, notebook: NotebookNode) -> bool:
    """Is this code cell of the notebook the course's, in any version, and not a learner's?"""
    handed_out = (stamped_version(notebook) or UNKNOWN).cells.values()
    return any(cell_hash(cell) in known for known in (handed_out, *_known_cells().values()))
