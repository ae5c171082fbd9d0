"""`onnx-course collect`: copy each learner's work from their home folder on a hub.

A child process reads each workspace with that learner's rights, so a link in it cannot fetch
anyone else's files. It sends the files back as a zip file.
"""

import grp
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from zipfile import ZipFile

from onnx_verify.common.messages import last_line
from onnx_verify.common.saving import next_free

from ..exercises.verdicts import record_files
from ..libraries import SetupError
from .notebook_files import find_files, is_notebook
from .versions import MANIFEST

WORKSPACE = "course"  # in each home folder
MARK = ".collected"  # in a folder that this command has made
ABSENT = 4  # the child's exit status if there is no workspace
INCOMPLETE = 3


def _send_workspace() -> int:
    """Runs as the learner: all that `progress` reads, and the Python files."""
    workspace = Path.home() / WORKSPACE
    if not os.path.lexists(workspace):
        return ABSENT
    errors: list[OSError] = []
    files = find_files(workspace, errors.append)
    folders = {file.parent for file in files if is_notebook(file)}
    wanted = [file for file in files if is_notebook(file) or file.suffix == ".py"]
    wanted += [file for folder in folders for file in record_files(folder)]
    with ZipFile(sys.stdout.buffer, "w", strict_timestamps=False) as archive:
        for file in [*wanted, *workspace.glob(MANIFEST)]:
            try:
                if file.is_file():  # reading a pipe would never end
                    archive.write(file, file.relative_to(workspace))
            except OSError as error:
                errors.append(error)
    print(*errors, sep="; ", file=sys.stderr)
    return INCOMPLETE if errors else 0


def _fetch(account: pwd.struct_passwd, into: Path) -> tuple[str, bool]:
    """What happened, in words, and whether all was read."""
    into.mkdir()
    with TemporaryFile() as packed:
        child = subprocess.run(
            [sys.executable, "-I", "-m", __name__],
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=os.getgrouplist(account.pw_name, account.pw_gid),
            env={"HOME": account.pw_dir},
            cwd="/",
            start_new_session=True,
            stdin=subprocess.DEVNULL,
            stdout=packed,
            stderr=subprocess.PIPE,
        )
        if child.returncode in (0, INCOMPLETE):
            with ZipFile(packed) as archive:
                archive.extractall(into)  # it writes nothing outside the folder, and no links
    if child.returncode == ABSENT:
        return "has no workspace, so they have never logged in", True
    if child.returncode:
        cause = last_line(child.stderr.decode(errors="replace"))
        return f"could not be read whole: {cause!r}", False
    return f"{sum(map(is_notebook, find_files(into)))} notebooks", True


def _members(group: str) -> list[pwd.struct_passwd]:
    try:
        found = grp.getgrnam(group)
    except KeyError:
        raise SetupError(f"There is no group {group!r}. Name the class's with --group.") from None
    accounts = sorted(pwd.getpwall())
    return [one for one in accounts if one.pw_gid == found.gr_gid or one.pw_name in found.gr_mem]


def _account(name: str) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name)
    except KeyError:
        raise SetupError(f"There is no account {name!r} to own the hand-ins.") from None


def _put_in_place(draft: Path, folder: Path) -> None:
    if (folder / MARK).exists():
        earlier = folder.rename(next_free(folder.with_name(f"{folder.name}-earlier-")))
        print(f"The earlier collection is now {earlier}")
    draft.rename(folder)


def collect(folder: Path, group: str, owner: str | None) -> int:
    """Make `folder`, with a folder for each learner. Returns the exit status."""
    if os.geteuid() != 0:
        raise SetupError("Only root can read the learners' work. Run this command with sudo.")
    folder = folder.resolve()
    if folder.exists() and any(folder.iterdir()) and not (folder / MARK).exists():
        raise SetupError(f"{folder} holds other files. Name a new folder.")
    reader = _account(owner or os.environ.get("SUDO_USER", "root"))
    learners = _members(group)
    if not learners:
        raise SetupError(f"The group {group!r} has no members.")

    status = 0
    with TemporaryDirectory(dir=folder.parent, prefix=".collecting-") as private:
        (draft := Path(private, "hand-ins")).mkdir(mode=0o700)
        (draft / MARK).touch()
        for account in learners:
            outcome, is_whole = _fetch(account, draft / account.pw_name)
            print(f"{account.pw_name}: {outcome}", flush=True)
            status = status if is_whole else INCOMPLETE
        for path in (*draft.rglob("*"), draft):
            shutil.chown(path, reader.pw_uid, reader.pw_gid)
        _put_in_place(draft, folder)
    print(f"Wrote {folder}, which only {reader.pw_name} can read.")
    return status


if __name__ == "__main__":
    sys.exit(_send_workspace())
