"""Unpack the zip files that learners and course sites make, within limits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath
from zipfile import ZipFile, ZipInfo

from ..notebook_files import is_notebook, may_hold_work

LEARNER_LIMIT = (200, 2000)  # megabytes and files, for all zip files of one learner together
CLASS_LIMIT = (20_000, 200_000)


class CannotUnpack(Exception):
    """The message names the file and the cause."""


@dataclass
class Allowance:
    """How much may still be unpacked."""

    megabytes: float
    files: int

    def spend(self, member: ZipInfo) -> bool:
        """False if it does not fit."""
        if fits := self.files > 0 and member.file_size <= self.megabytes * 1e6:
            self.megabytes -= member.file_size / 1e6
            self.files -= 1
        return fits


def is_archive(file: PurePath) -> bool:
    return file.suffix.lower() == ".zip"


def members(archive: ZipFile) -> Iterator[tuple[PurePath, ZipInfo]]:
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # this reads both kinds of slash
        if not member.is_dir() and all(map(may_hold_work, path.parts)):
            yield path, member


def is_needed(path: PurePath) -> bool:
    return is_notebook(path) or is_archive(path) or path.suffix == ".py"


def unpack(
    file: Path,
    into: Path,
    allowance: Allowance,
    is_wanted: Callable[[PurePath], bool] = is_needed,
) -> None:
    """The wanted files that fit, notebooks first. CannotUnpack then names those that did not."""
    limit, too_large = f"{allowance.megabytes:g} MB in {allowance.files} files", []
    try:
        with ZipFile(file) as archive:
            wanted = [(path, member) for path, member in members(archive) if is_wanted(path)]
            wanted.sort(key=lambda pair: (not is_notebook(pair[0]), pair[1].file_size))
            for path, member in wanted:
                member.filename = path.as_posix()
                if allowance.spend(member):
                    # zipfile writes nothing outside the folder, no links, and no more than stated.
                    archive.extract(member, into)
                else:
                    too_large.append(path.name)
    except Exception as error:  # each kind of damage, compression and password has its own type
        raise CannotUnpack(f"{file.name} cannot be unpacked: {error}") from error
    if too_large:
        more = f" and {len(too_large) - 1} more" if too_large[1:] else ""
        raise CannotUnpack(f"{file.name}: left out {too_large[0]}{more}; the limit is {limit}")
