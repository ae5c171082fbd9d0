"""A process together with all that it has started.

Even a single program may be several processes: in a Windows venv, python.exe is only a launcher.
"""

import ctypes
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

import psutil


def family(pid: int | None = None) -> list[psutil.Process]:
    """The descendants of a process, by default of this one, and last the process itself."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return [*process.children(recursive=True), process]
    return []


def total(processes: Iterable[psutil.Process], amount: Callable[[psutil.Process], float]) -> float:
    found = 0.0
    for process in processes:
        with suppress(psutil.Error):  # it may have ended just now
            found += amount(process)
    return found


def resident_bytes(processes: Iterable[psutil.Process]) -> float:
    return total(processes, lambda process: process.memory_info().rss)


def end_family(pid: int) -> None:
    for process in family(pid):
        with suppress(psutil.Error):
            process.kill()


def end_with_parent() -> None:
    """Linux then ends this process when its parent ends, even if that is killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)


def python_running(module: str) -> list[str]:
    """The command for one of our modules. No file in the working folder can take its place."""
    return [sys.executable, "-P", "-m", module]
