"""Run one of the environment's command-line tools. Unlike `!tool`, a failure fails the cell."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from onnx_verify.common.messages import without_local_paths


def _command(tool: str | Path, arguments: tuple[str | Path, ...]) -> list[str]:
    """With full paths, so that it works in any folder and with any PATH."""
    given = (tool, *arguments)
    program, *words = (str(word.absolute()) if isinstance(word, Path) else word for word in given)
    return [shutil.which(program, path=sysconfig.get_path("scripts")) or program, *words]


def print_command(tool: str | Path, *arguments: str | Path) -> None:
    """Print a line to paste into a terminal: a Unix shell, or PowerShell on Windows."""
    words = _command(tool, arguments)
    if sys.platform == "win32":
        words[0] = shutil.which(words[0]) or words[0]  # PowerShell has its own `curl`, for example
        print("&", *("'" + word.replace("'", "''") + "'" for word in words))
    else:
        print(shlex.join(words))


def run_command(tool: str | Path, *arguments: str | Path) -> str:
    """Print the command line, run it without a shell, and return what it wrote."""
    print_command(tool, *arguments)
    try:
        done = subprocess.run(
            _command(tool, arguments),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "PYTHONIOENCODING": "utf-8"},
        )
    except FileNotFoundError:
        message = f"There is no command called {str(tool)!r} in this environment."
        raise FileNotFoundError(message) from None
    output = without_local_paths(done.stdout)
    if done.returncode:
        raise RuntimeError(f"{tool} stopped with status {done.returncode}:\n{output}")
    return output
