"""Who has handed in what? Each entry of the class's folder is one learner, except in downloads.

| Site | A learner's file or folder |
|:-|:-|
| Canvas | NAME[_LATE]_USERID_FILEID_FILENAME, or [LATE_]anon_ID_FILEID_FILENAME |
| Moodle | NAME_ID_assignsubmission_KIND, as a folder or as the start of a file's name |
| Gradescope | A folder or file that submission_metadata.yml names, with its submitters |
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from tempfile import mkdtemp
from zipfile import BadZipFile, ZipFile

import yaml

from ...libraries import SetupError
from ..notebook_files import find_files, is_notebook, may_hold_work
from ..workspace import is_workspace
from .archives import CLASS_LIMIT, Allowance, CannotUnpack, is_archive, members, unpack

GRADESCOPE = "submission_metadata.yml"
_MOODLE = re.compile(r"(?P<learner>.+?)_assignsubmission_")
_CANVAS = re.compile(
    r"(?:LATE_)?(?P<name>anon_|\S+?_)(?:LATE_)?(?P<id>(?<=anon_)[^\W_]+|\d+)"
    r"_(?:(?P<file>\d+)_.|(?:text|link)\.html)"
)
_PREFIX = re.compile(r".+_assignsubmission_file_|\S*?(anon_[^\W_]+|\d+)_\d+_")
_COPY_NUMBER = re.compile(r"-\d+(?=\.py$)")  # Canvas makes helpers-1.py of a second helpers.py


@dataclass
class HandIn:
    learner: str
    parts: list[Path] = field(default_factory=list)  # files and folders

    def own_name(self, file: Path) -> str:
        """The file's name before Canvas or Moodle put the learner's in front of it."""
        if file not in self.parts:
            return file.name
        return _COPY_NUMBER.sub("", _PREFIX.sub("", file.name, count=1))

    def upload_number(self, file: Path) -> int:
        """Canvas numbers the files in the order in which they arrive."""
        match = _CANVAS.match(file.name) if file in self.parts else None
        return int(match["file"] or 0) if match else 0


def _entries(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir())
    return [entry for entry in found if may_hold_work(entry.name) and entry.suffix != ".csv"]


def _learners_in_names(names: list[str]) -> dict[str, str]:
    """The learner behind each name that Canvas or Moodle has made."""
    moodle = {name: match["learner"] for name in names if (match := _MOODLE.match(name))}
    canvas = {name: match for name in names if (match := _CANVAS.match(name))}
    # Canvas gives no two files one id. In `task_1_2_kim` and `task_1_2_lee`, the 2 is no id.
    ids = Counter(match["file"] for match in canvas.values() if match["file"])
    canvas = {name: match for name, match in canvas.items() if ids[match["file"]] <= 1}
    return {name: match["name"] + match["id"] for name, match in canvas.items()} | moodle


def _submitters(metadata: Path) -> dict[str, list[str]]:
    """The members of a group share one submission. E-mail addresses tell namesakes apart."""
    try:
        submissions = yaml.load(metadata.read_bytes(), yaml.BaseLoader)  # makes only texts
        return {
            entry: [f"{one[':name']} <{one[':email']}>" for one in about[":submitters"]]
            for entry, about in submissions.items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise SetupError(
            f"Cannot read the learners' names from {metadata.name}: {error}\nExport the "
            "submissions again, or unpack them and delete that file to get a row for each."
        ) from error


def _is_download(files: list[PurePath]) -> bool:
    """Are these the files of several learners, from a course site? A folder may enclose them."""
    names = {file.parts[0] for file in files}
    learners = _learners_in_names(list(names))
    work = {file.parts[0] for file in files if is_notebook(file) or is_archive(file)}
    is_mostly_named = len(work & learners.keys()) >= len(work - learners.keys())
    if GRADESCOPE in names or (is_mostly_named and len({*learners.values()}) > 1):
        return True
    inside = [PurePath(*file.parts[1:]) for file in files if file.parts[0] in work]
    return len(work) == 1 and _is_download([file for file in inside if file.parts])


def _holds_a_class(entry: Path) -> bool:
    with suppress(OSError, BadZipFile):  # grading it as one learner's will name the trouble
        if entry.is_dir():
            files = find_files(entry)
            work = [file for file in files if is_notebook(file) or is_archive(file)]
            return _is_download([file.relative_to(entry) for file in files]) or (
                len(work) == 1 and _holds_a_class(work[0])
            )
        if is_archive(entry):
            with ZipFile(entry) as archive:
                return _is_download([path for path, _ in members(archive)])
    return False


def _owners(place: Path, spare_folder: Path) -> Iterator[tuple[str, Path]]:
    if place.is_file():
        archive, place = place, Path(mkdtemp(dir=spare_folder))
        try:  # all of it, so that a learner who has handed in only a PDF gets a row too
            unpack(archive, place, Allowance(*CLASS_LIMIT), is_wanted=lambda _: True)
        except CannotUnpack as error:
            raise SetupError(f"{error}\nUnpack it yourself, and grade that folder.") from error
    entries = [entry for entry in _entries(place) if entry.name != GRADESCOPE]
    named = _learners_in_names([entry.name for entry in entries])
    groups = _submitters(place / GRADESCOPE) if (place / GRADESCOPE).exists() else {}
    for entry in entries:
        if entry.name in groups:
            yield from ((learner, entry) for learner in groups[entry.name] or [entry.name])
        elif entry.name in named:
            yield named[entry.name], entry
        elif _holds_a_class(entry):
            yield from _owners(entry, spare_folder)
        else:
            yield entry.name, entry


def find_hand_ins(place: Path, spare_folder: Path) -> list[HandIn]:
    """`place` is a folder or a zip file. Downloads are unpacked into `spare_folder`."""
    if is_workspace(place):
        return [HandIn(place.resolve().name, [place])]
    parts = defaultdict(list)
    for learner, entry in _owners(place, spare_folder):
        parts[learner].append(entry)
    return [HandIn(learner, entries) for learner, entries in parts.items()]
