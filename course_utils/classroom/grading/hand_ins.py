"""Read the notebooks in what one learner has handed in: folders, zip files and single files."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from nbformat import NotebookNode

from ..notebook_files import UnreadableNotebook, find_files, is_notebook, read_notebook
from .archives import LEARNER_LIMIT, Allowance, CannotUnpack, is_archive, is_needed, unpack
from .layouts import HandIn

DEEPEST = 3  # zip files in zip files


@dataclass(frozen=True)
class Found:
    path: Path
    name: str  # for the instructor: the way to it, through folders and zip files
    notebook: NotebookNode
    modules: dict[str, Path]  # the learner's Python files, by their paths from its folder


@dataclass
class Contents:
    notebooks: list[Found] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # each with its cause
    left_out: list[str] = field(default_factory=list)


def _files_in(part: Path, contents: Contents) -> list[Path]:
    def note(error: OSError) -> None:
        contents.unreadable.append(f"{Path(error.filename).name} cannot be read: {error.strerror}")

    if not os.path.isdir(part):
        return [part]
    own = []
    for file in find_files(part, note):
        # A link may lead to a classmate's work, or to a file of the instructor's.
        if Path(os.path.realpath(file)).is_relative_to(part.resolve()):
            own.append(file)
        elif is_notebook(file) or is_archive(file):
            contents.left_out.append(f"left out {file.name}, a link to a file outside the hand-in")
    return own


def contents_hash(hand_in: HandIn) -> str:
    """Changes with any file that grading reads."""
    digest = hashlib.sha256()
    for part in hand_in.parts:
        for file in filter(is_needed, _files_in(part, Contents())):
            with suppress(OSError):  # grading will name it
                digest.update(os.fsencode(file.relative_to(part.parent)))
                if file.is_file():  # reading a pipe would never end
                    with file.open("rb") as content:
                        digest.update(hashlib.file_digest(content, "sha256").digest())
    return digest.hexdigest()


def _modules_for(notebook: Path, scripts: list[Path], hand_in: HandIn) -> dict[str, Path]:
    """The scripts in its folder and the one above, at any depth. Of two copies, the last wins."""
    found = {}
    for file in scripts:
        place = os.path.relpath(file.with_name(hand_in.own_name(file)), notebook.parent)
        if Path(place).parts.count("..") <= 1 and "scratch" not in Path(place).parts:
            found[place] = file
    return found


def open_hand_in(hand_in: HandIn, spare_folder: Path) -> Contents:
    """Zip files are unpacked into `spare_folder`."""
    contents, allowance = Contents(), Allowance(*LEARNER_LIMIT)

    def read(files: dict[Path, str], depth: int) -> None:
        scripts = [file for file in files if file.suffix == ".py" and os.path.isfile(file)]
        scripts.sort(key=hand_in.upload_number)
        for file, name in files.items():
            try:
                if is_notebook(file):
                    modules = _modules_for(file, scripts, hand_in)
                    contents.notebooks.append(Found(file, name, read_notebook(file), modules))
                elif is_archive(file) and depth == DEEPEST:
                    raise CannotUnpack(f"{file.name} lies inside {DEEPEST} other zip files")
                elif is_archive(file):
                    read_archive(file, name, depth)
            except (UnreadableNotebook, CannotUnpack) as error:
                contents.unreadable.append(str(error))

    def read_archive(file: Path, name: str, depth: int) -> None:
        folder = Path(mkdtemp(dir=spare_folder))
        try:
            unpack(file, folder, allowance)
        except CannotUnpack as error:  # what could be unpacked still counts
            contents.unreadable.append(str(error))
        read({one: f"{name}/{one.relative_to(folder)}" for one in find_files(folder)}, depth + 1)

    files = {
        file: str(file.relative_to(part.parent))
        for part in hand_in.parts
        for file in _files_in(part, contents)
    }
    read(files, depth=0)
    return contents
