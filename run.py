#!/usr/bin/env python3
"""Set the course up and start it.

  python3 run.py [DIR] [JupyterLab options]   open the course in JupyterLab
  python3 run.py test [pytest arguments]      re-execute the chapters and run the tests
  python3 run.py update                       get the course's corrections, keeping your work
  python3 run.py progress                     this, or any other command of onnx-course
  python3 run.py setup                        only build the environment

The environment lives in .venv. It is built from environment.yml when micromamba, mamba or conda
is on PATH, and with venv and pip otherwise. If a build fails, the earlier environment stays.
"""

from __future__ import annotations

import difflib
import hashlib
import importlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / ".venv"
# An environment works only at the path where it was built. So the earlier one waits here during a
# build, and moves back if that fails.
EARLIER = ROOT / ".venv-earlier"
STAMP = ENV / "course-ready"  # marks the folder as ours. It is empty until the build has succeeded.
SHORT_PATH = 67  # the longest folder in which pip can install PyTorch on Windows, by default
RECIPE = ("environment.yml", "pyproject.toml", "hatch_build.py", "verify/pyproject.toml")
# ONNX Runtime and OpenVINO have wheels for these only. tools/check_platforms.py tries each.
PIP_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
MACOS = 14  # or newer, on Apple silicon
GLIBC = {"x86_64": (2, 28), "aarch64": (2, 35)}  # on Linux: the oldest for each processor
COMMANDS = (
    "start",
    "copy",
    "update",
    "prepare",
    "progress",
    "verify",
    "doctor",
    "collect",
    "grade",
)
WINDOWS = os.name == "nt"
# conda's PyTorch needs conda's C++ library. pip's wheels would load the system's older one, and a
# process keeps the first that it gets. Python runs this line from a .pth file when it starts.
NEWER_CPP_LIBRARY = 'import ctypes, sys; ctypes.CDLL(sys.base_prefix + "/lib/libstdc++.so.6")\n'
QUIET_SECONDS = 30  # between two signs of life


class BuildFailed(Exception):
    """Its message names the step."""


def is_conda() -> bool:
    return (ENV / "conda-meta").is_dir()


def env_python() -> Path:
    if not WINDOWS:
        return ENV / "bin" / "python"
    return ENV / "python.exe" if is_conda() else ENV / "Scripts" / "python.exe"


def activated() -> dict[str, str]:
    """The variables of a shell in which the environment is active, and only its packages count."""
    folders = [ENV, ENV / "Library" / "bin", ENV / "Scripts"] if WINDOWS else [ENV / "bin"]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    return {**os.environ, "PATH": path, "PYTHONNOUSERSITE": "1"}


def fingerprint() -> str:
    """Changes with the recipe, and with the folder's place: an environment cannot be moved."""
    recipe = b"".join((ROOT / name).read_bytes() for name in RECIPE)
    return hashlib.sha256(os.fsencode(ROOT) + recipe + NEWER_CPP_LIBRARY.encode()).hexdigest()


def as_numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def lacking_in_machine() -> str | None:
    """What this machine would need to be, if the libraries do not exist for it."""
    system, processor = platform.system(), platform.machine().lower()
    if system == "Darwin":
        if processor != "arm64":
            return "a Mac with Apple silicon, and a Python that was built for it"
        if as_numbers(platform.mac_ver()[0]) < (MACOS,):
            return f"macOS {MACOS} or newer"
    elif system == "Windows":
        if processor != "amd64":
            return "Windows on an Intel or AMD processor with 64 bits"
    elif system != "Linux" or processor not in GLIBC:
        return "Linux, macOS or Windows, on an x86-64 or ARM64 processor"
    else:
        library, version = platform.libc_ver()
        if library != "glibc" or as_numbers(version) < GLIBC[processor]:
            return "a Linux with glibc {}.{} or newer".format(*GLIBC[processor])
    return None


def allows_long_paths() -> bool:
    if platform.system() != "Windows":
        return True
    registry = importlib.import_module("winreg")
    settings = r"SYSTEM\CurrentControlSet\Control\FileSystem"
    try:
        with registry.OpenKey(registry.HKEY_LOCAL_MACHINE, settings) as key:
            return bool(registry.QueryValueEx(key, "LongPathsEnabled")[0])
    except OSError:
        return False


def refuse_unsupported(has_conda: bool) -> None:
    """Stop before the download if it cannot succeed. conda brings a Python of its own."""
    if lacking := lacking_in_machine():
        sys.exit(
            f"The course needs {lacking}, because ONNX Runtime and OpenVINO are not built for "
            f"this system ({platform.platform()}).\nYou can still read the notebooks, or work on "
            "a JupyterHub."
        )
    if not has_conda and len(str(ROOT)) > SHORT_PATH and not allows_long_paths():
        sys.exit(
            f"PyTorch cannot be installed in {ROOT}, because Windows limits the length of paths.\n"
            f"Move the course to a folder whose path has at most {SHORT_PATH} characters, such as "
            "C:\\onnx-course, or enable long paths in Windows."
        )
    if not has_conda and not PIP_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        sys.exit(
            "The course needs Python {}.{} to {}.{}, ".format(*PIP_PYTHON, *NEWEST_PYTHON)
            + f"and this is {platform.python_version()}. Use one of those, or put micromamba, "
            "mamba or conda on PATH."
        )


def build_step(title: str, *command: str | Path) -> None:
    print(f"\n=== {title}", flush=True)
    start = time.monotonic()
    with subprocess.Popen(command, cwd=ROOT, env={**os.environ, "PYTHONNOUSERSITE": "1"}) as step:
        try:
            while step.poll() is None:
                try:
                    step.wait(QUIET_SECONDS)
                except subprocess.TimeoutExpired:
                    print(f"=== {title}: {time.monotonic() - start:.0f} s so far", flush=True)
        finally:
            step.kill()
    if step.returncode:
        raise BuildFailed(
            f"Set-up failed: {Path(command[0]).name} stopped with status {step.returncode}. "
            "Its message above names the cause. Mend that, and run this command again."
        )


def conda_packages() -> list[str]:
    """What environment.yml takes from conda-forge, and on Linux the sandbox for `grade`."""
    text = (ROOT / "environment.yml").read_text(encoding="utf-8")
    listed = text.partition("\ndependencies:")[2].partition("- pip:")[0]
    packages = re.findall(r"^ *- *([^#\n]*[^#\s])", listed, re.MULTILINE)
    return packages + (["bubblewrap"] if platform.system() == "Linux" else [])


def build(conda: str | None) -> None:
    ENV.mkdir()
    STAMP.touch()
    if conda:
        # `conda env create` would consult the user's own channels too. In a new Miniconda, those
        # are Anaconda's, and it stops until their terms are accepted.
        only_conda_forge = ("--override-channels", "--channel", "conda-forge")
        (ENV / "conda-meta").mkdir()  # with this and its history, the folder is an environment
        (ENV / "conda-meta" / "history").touch()
        install = (conda, "install", "--yes", "--prefix", str(ENV), *only_conda_forge)
        # As arguments of conda.bat, cmd.exe would take the ">" of a version for a redirection.
        (wanted := ENV / "course-packages.txt").write_text("\n".join(conda_packages()))
        build_step("Step 1 of 2, Python and PyTorch", *install, "--file", wanted)
        if (ENV / "lib" / "libstdc++.so.6").exists():
            for folder in ENV.glob("lib/python3*/site-packages"):
                (folder / "course_cpp_library.pth").write_text(NEWER_CPP_LIBRARY)
    else:
        build_step("Step 1 of 2, an empty environment", sys.executable, "-m", "venv", ENV)
    pip = (str(env_python()), "-m", "pip", "install", "--no-warn-script-location")
    extras = ".[test]" if conda else ".[test,node]"
    build_step("Step 2 of 2, the libraries", *pip, "--editable", extras)
    STAMP.write_text(fingerprint())


def discard(folder: Path) -> None:
    """Delete an environment of ours. The stamp goes last, so that a second try can finish it."""
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        (folder / STAMP.name).write_text("")
        for entry in sorted(folder.iterdir(), key=lambda entry: entry.name == STAMP.name):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        folder.rmdir()


def is_finished(folder: Path) -> bool:
    stamp = folder / STAMP.name
    return stamp.is_file() and bool(stamp.read_text())


def keep_the_one_that_works() -> None:
    """After a build, even one that was killed: leave the newest finished environment in ENV."""
    if not is_finished(ENV):
        discard(ENV)
        if is_finished(EARLIER):
            EARLIER.rename(ENV)
    discard(EARLIER)


def refuse_foreign_folders() -> None:
    for folder in (ENV, EARLIER):
        if (folder / STAMP.name).is_file() or not os.path.lexists(folder):
            continue
        if not folder.is_dir() or any(folder.iterdir()):
            sys.exit(
                f"The course needs the name {folder} for its environment, but run.py did not make "
                "what is there, so it was left as it is.\nRename it, or delete it if you do not "
                "need it, and run this command again. If you installed the course in it yourself, "
                "activate it and run `onnx-course start`."
            )


def asked_for(folder: Path) -> set[str]:
    """The packages that someone installed with pip by name, and not as a dependency."""
    patterns = ("lib/python*/site-packages", "Lib/site-packages")
    marks = [mark for one in patterns for mark in folder.glob(f"{one}/*.dist-info/INSTALLER")]
    return {
        mark.parent.name.partition("-")[0]
        for mark in marks
        if mark.read_text().strip() == "pip" and mark.with_name("REQUESTED").exists()
    }


@contextmanager
def only_one_build() -> Iterator[None]:
    """A second run.py waits for the first. Windows cannot move or delete a folder in use anyway."""
    with open(__file__, "rb") as file:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network drives have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_up_to_date() -> bool:
    return STAMP.is_file() and STAMP.read_text() == fingerprint() and env_python().exists()


def set_up() -> None:
    refuse_foreign_folders()
    keep_the_one_that_works()
    if is_up_to_date():
        return
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    refuse_unsupported(has_conda=bool(conda))
    if Path(sys.prefix).resolve() == ENV.resolve():
        raise BuildFailed("The environment must be rebuilt. Deactivate it and run this again.")
    print(f"Building the environment in {ENV}. This takes a few minutes.", flush=True)
    before = asked_for(ENV)
    try:
        if ENV.exists():
            ENV.rename(EARLIER)
        build(conda)
    finally:
        keep_the_one_that_works()
    if added := sorted(before - asked_for(ENV)):
        print(f"The earlier environment also had these packages: {' '.join(added)}")
        print(f"If you still need one, install it with: {env_python()} -m pip install NAME")


def still_runs() -> bool:
    """Does the environment have the course? It does not after the folder was moved, for example."""
    test = [str(env_python()), "-I", "-c", "import course_utils"]
    return (
        is_finished(ENV)
        and env_python().exists()
        and not subprocess.run(test, capture_output=True).returncode
    )


def hand_over(*arguments: str) -> int:
    """Let the environment's Python take over, so that Ctrl-C and the exit status are its own."""
    command = [str(env_python()), *arguments]
    if not WINDOWS:
        os.execve(command[0], command, activated())
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    return subprocess.call(command, env=activated())


def as_typed_here(text: str) -> str:
    return text.replace("python3 ", "py ") if WINDOWS else text


def refuse_misspelt_command(word: str) -> None:
    """Any other word is the name of a new workspace."""
    known = (*COMMANDS, "setup", "test")
    close = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.75)
    if close and word not in known and Path(word).name == word and not os.path.isdir(word):
        sys.exit(f"Did you mean `{close[0]}`? For a new workspace of this name, type ./{word}")


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(as_typed_here(__doc__))
        return 0
    if arguments:
        refuse_misspelt_command(arguments[0])
    try:
        with only_one_build():
            set_up()
    except (BuildFailed, OSError) as error:
        print(error, file=sys.stderr)
        if not still_runs():
            return 1
        print("The earlier environment is unchanged, and still runs the course.", file=sys.stderr)
        if arguments[:1] in (["setup"], ["test"]):  # these two speak for the new recipe
            return 1
    if arguments[:1] == ["setup"]:
        print(as_typed_here("The environment is ready. Start the course with: python3 run.py"))
        return 0
    if arguments[:1] == ["test"]:
        os.chdir(ROOT)
        return hand_over("-m", "pytest", *arguments[1:])
    os.environ.setdefault("ONNX_COURSE_WORKSPACE", str(ROOT / "workspace"))
    command = [] if arguments and arguments[0] in COMMANDS else ["start"]
    return hand_over("-m", "course_utils", *command, *arguments)


if __name__ == "__main__":
    for name in ("SIGTERM", "SIGHUP"):  # closing the terminal is an interruption too
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit("\nSet-up was interrupted. Nothing was lost. Run the same command again.")
