"""What stops an examination and says nothing about the model: the machine, or a limit."""

import re
import traceback
from pathlib import Path

import psutil

from ..doctor.report import Finding, Stop
from .advice import SETTINGS, Cause
from .lines import Line, line_of_error

MORE_MEMORY = "Close other programs, raise the memory limit, or use a machine with more memory."
MORE_TIME = "If the model is only large or slow, raise timeout."
_NO_MEMORY = re.compile(
    r"bad[ _]alloc|MemoryError|(Failed|Unable) to allocate|[Cc]an(no|')t allocate memory"
    r"|not enough memory|failed to map segment|can't start new thread"
    r"|could not (create|execute) a primitive$"  # oneDNN's words for it
)
_NO_SPACE = re.compile(
    r"No space left on device|Dis[ck] quota exceeded|File too large|not enough space on the disk"
    r"|\d+ requested and \d+ written|iostream error"  # NumPy's words for it, and OpenVINO's
)


class Trouble(BaseException):
    """Not an Exception, so that no handler for the model's own errors can swallow it."""

    def __init__(
        self, message: str = "A limit was reached.", fix: str = MORE_TIME, place: Line | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.fix, self.place = message, fix, place

    def note(self, otherwise_at: str) -> Finding:
        return Cause(self.message, self.fix, SETTINGS).at(self.place or otherwise_at, "note")


def full_disk(detail: str) -> Trouble:
    fix = "Free some space. For the temporary files, you can set TMPDIR to another folder."
    return Trouble(f"The disk is full, which is no fault of the model: {detail}", fix)


def in_message(text: str) -> Trouble | None:
    """Libraries report a full disk or too little memory with many types, and in few words."""
    for line in text.splitlines():
        if _NO_SPACE.search(line):
            return full_disk(line.strip()[:200])
        if _NO_MEMORY.search(line):
            message = "There is too little memory, which is no fault of the model"
            return Trouble(f"{message}: {line.strip()[:200]}", MORE_MEMORY)
    return None


def behind(error: BaseException | None) -> list[BaseException]:
    """An error, and each one that led to it."""
    found: list[BaseException] = []
    while error and error not in found:
        found.append(error)
        error = error.__cause__ or error.__context__
    return found


def in_error(error: BaseException) -> Trouble | None:
    return in_message("\n".join(f"{type(one).__name__}: {one}" for one in behind(error)))


def of_address_limit(crash: str) -> Trouble | None:
    """Under `ulimit -v`, a library that gets no memory may crash without a word."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return None
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_AS)
    if limit == psutil.RLIM_INFINITY:
        return None
    message = f"{crash} Its memory is limited to {limit / 1e9:.1f} GB, which may be too little."
    return Trouble(message, MORE_MEMORY)


def require_sound_machine(error: Exception) -> None:
    """For a failed export: raise Trouble if it failed in a library's import or at a file."""
    root = behind(error)[-1]
    if isinstance(root, ImportError | OSError) and not line_of_error(root):
        raise of_own_error(root)


def of_own_error(error: Exception) -> Trouble:
    """For an error that came from verify or its libraries, and not from the model."""
    if trouble := in_error(error):
        return trouble
    if isinstance(error, Stop):
        told = error.finding.message
        return in_message(told) or of_address_limit(told) or Trouble(told, error.finding.fix)
    if isinstance(error, ImportError):
        return Trouble(f"A library does not load: {error}", "Run `onnx-course prepare`.")
    if isinstance(error, OSError):
        return Trouble(f"A file cannot be read or written: {error}", "Check the folder's rights.")
    last = traceback.extract_tb(error.__traceback__)[-1]
    told = (
        f"verify itself failed, in {Path(last.filename).name}:{last.lineno}, with "
        f"{type(error).__name__}: {error}."
    )
    fix = "That says nothing about your model. Please report it, with your settings."
    return of_address_limit(told) or Trouble(told, fix)
