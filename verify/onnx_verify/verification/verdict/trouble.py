"""What stops an examination and says nothing about the model: the machine, or a limit."""

import traceback
from pathlib import Path

import psutil

from ...common.findings import Cause, Finding, Stop
from ...common.lessons import SETTINGS
from ...common.lines import Line, line_of_error
from ...common.machine import MORE_MEMORY, MORE_SPACE, NO_MEMORY, NO_SPACE, REINSTALL
from ...common.messages import chain_of

MORE_TIME = "If the model is only large or slow, raise timeout."
MISSING_NNCF = (
    "INT8 needs the library NNCF, which is the extra 'nncf' of onnx-verify, and is not installed.",
    "Run `python -m pip install nncf` in this environment. Or remove the settings for INT8.",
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
    return Trouble(f"The disk is full, which is no fault of the model: {detail}", MORE_SPACE)


def in_message(text: str) -> Trouble | None:
    """For a library's message that speaks of a full disk, or of too little memory."""
    for line in text.splitlines():
        if NO_SPACE.search(line):
            return full_disk(line.strip()[:200])
        if NO_MEMORY.search(line):
            message = "There is too little memory, which is no fault of the model"
            return Trouble(f"{message}: {line.strip()[:200]}", MORE_MEMORY)
    return None


def in_error(error: BaseException) -> Trouble | None:
    errors = chain_of(error, with_handled=True)
    return in_message("\n".join(f"{type(one).__name__}: {one}" for one in errors))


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
    root = chain_of(error, with_handled=True)[-1]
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
        return Trouble(f"A library does not load: {error}", REINSTALL)
    if isinstance(error, OSError):
        return Trouble(f"A file cannot be read or written: {error}", "Check the folder's rights.")
    last = traceback.extract_tb(error.__traceback__)[-1]
    told = (
        f"verify itself failed, in {Path(last.filename).name}:{last.lineno}, with "
        f"{type(error).__name__}: {error}."
    )
    fix = "That says nothing about your model. Please report it, with your settings."
    return of_address_limit(told) or Trouble(told, fix)
