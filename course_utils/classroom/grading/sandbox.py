"""Run a command in bubblewrap, where it sees the course and its own folder, and nothing else."""

import os
import shutil
import site
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx_verify
from onnx_verify.common.messages import last_line

from ...libraries import SetupError
from ...loading.models import model_places, model_variables
from ...paths import ASSETS, COURSE, PACKAGE

SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib64"),
    *("/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache", "/etc/ssl/certs"),
    "/sys/devices/system",  # the runtimes read the processor's cores here
)
ISOLATION = (
    "--unshare-all",  # its own processes, and its own network with nothing but loopback
    *("--cap-drop", "ALL"),  # otherwise root could make the read-only folders writable
    *("--die-with-parent", "--new-session"),
    *("--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"),
)


@dataclass(frozen=True)
class Launch:
    """What to give to `subprocess.Popen`."""

    command: list[str]
    variables: dict[str, str]


def _needed() -> list[Path]:
    """What a chapter reads. The clone as a whole is left out, because it holds workspaces."""
    python = [sys.prefix, sys.base_prefix, site.getusersitepackages()]
    course = [
        PACKAGE,
        Path(onnx_verify.__file__).parent,
        ASSETS,
        COURSE / "notebooks",
        COURSE / "docs",
    ]
    return [*map(Path, [*SYSTEM, *python]), *course, *model_places()]


def _mounts(needed: Iterable[Path], private: Iterable[Path]) -> list[str]:
    """Options that show the needed folders, and cover any private folder that lies inside one."""
    is_shown = dict.fromkeys(private, False) | {path: True for path in needed if path.exists()}
    mounts, read_only = [], []
    for path in sorted(is_shown):  # a folder comes before those inside it
        in_shown_folder = next((is_shown[up] for up in path.parents if up in is_shown), False)
        if is_shown[path] and not in_shown_folder:
            mounts += ["--ro-bind", str(path), str(path)]
        elif in_shown_folder and not is_shown[path]:
            mounts += ["--tmpfs", str(path)]
            read_only += ["--remount-ro", str(path)]
    return mounts + read_only


@dataclass(frozen=True)
class Sandbox:
    program: str
    private: tuple[Path, ...]

    def launch(self, command: list[str], home: Path, writable_file: Path) -> Launch:
        """`command` can write into `home` and to that one file. They keep their paths inside."""
        temporary, hosts = home / ".tmp", home / ".hosts"
        temporary.mkdir()
        hosts.write_text("127.0.0.1 localhost\n")
        options = [
            *ISOLATION,
            *("--bind", temporary, "/tmp", "--bind", temporary, "/dev/shm"),
            *("--ro-bind", hosts, "/etc/hosts"),
            *("--bind", home, home, "--bind", writable_file, writable_file),
            *_mounts(_needed(), self.private),
            # These two are held in memory, where files would escape every limit.
            *("--remount-ro", "/dev", "--remount-ro", "/"),
        ]
        # bubblewrap itself gets only these variables, as its own can be read from inside.
        variables = {
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(home),
            "USER": "learner",
            "LANG": "C.UTF-8",
            "PYTHONUSERBASE": site.getuserbase(),
            **({} if site.ENABLE_USER_SITE else {"PYTHONNOUSERSITE": "1"}),
            **model_variables(),
        }
        return Launch([self.program, *map(str, options), "--", *command], variables)

    def fault(self) -> str:
        """Why the course cannot run in this sandbox. Empty if it can."""
        with TemporaryDirectory() as folder:
            home, file = Path(folder), Path(folder, "log")
            file.touch()
            trial = self.launch([sys.executable, "-P", "-c", "import course_utils"], home, file)
            done = subprocess.run(
                trial.command, env=trial.variables, cwd=home, capture_output=True, text=True
            )
        if done.returncode == 0:
            return ""
        return last_line(done.stderr) or f"status {done.returncode}"


def find_sandbox(private: Iterable[Path]) -> Sandbox:
    """The first bubblewrap that works here. The `private` folders will be out of its sight."""
    private = (*private, Path.home(), Path.cwd(), COURSE)
    hidden = tuple(path.resolve() for path in private if os.path.isdir(path))
    # Ubuntu may allow only the system's copy to make a sandbox, so every copy gets a try.
    folders = [str(Path(sys.executable).parent), *os.get_exec_path()]
    programs = dict.fromkeys(shutil.which("bwrap", path=folder) for folder in folders)
    faults = []
    for program in filter(None, programs):
        sandbox = Sandbox(program, hidden)
        if not (fault := sandbox.fault()):
            return sandbox
        faults.append(f"{program} does not work here: {fault}")
    raise SetupError(_how_to_get_one(faults))


def _how_to_get_one(faults: list[str]) -> str:
    if sys.platform != "linux":
        advice = "The sandbox, bubblewrap, exists only on Linux. Grade there, or in WSL 2."
    elif not faults:
        advice = "Install bubblewrap, for example with `sudo apt install bubblewrap`."
    else:
        advice = (
            "It needs user namespaces, which containers and some systems forbid. "
            f'See "If there is no sandbox" in {COURSE / "docs" / "grading.md"}.'
        )
    return "\n".join(
        [
            "Nothing was run, because there is no sandbox for the learners' code.",
            *faults,
            advice,
            "If you trust every hand-in with your files and passwords, or this machine holds "
            "nothing to lose, add --trusted.",
        ]
    )
