"""The libraries' errors and warnings: hold them back, or reduce them to what matters."""

import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from unittest import mock

import psutil


@contextmanager
def quiet() -> Iterator[list[str]]:
    """Hold back warnings, logs and native output. Yields the list of warnings and log messages."""
    messages: list[str] = []

    def keep_record(_: logging.Logger, record: logging.LogRecord) -> None:
        messages.append(record.getMessage())

    # In a notebook, only native code writes to descriptor 1. In a script, print does too.
    saved = {fd: os.dup(fd) for fd in ((2,) if sys.stdout is sys.__stdout__ else (1, 2))}
    # Libraries change this level: when ov.convert_model fails, it leaves it at ERROR.
    log_level = logging.root.level
    try:
        logging.root.setLevel(logging.WARNING)
        with (
            open(os.devnull, "w") as nowhere,
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="always"),
            # PyTorch's loggers have their own handlers, out of reach of the root logger.
            mock.patch.object(logging.Logger, "callHandlers", keep_record),
        ):
            warnings.showwarning = lambda message, *_, **__: messages.append(str(message))
            for fd in saved:
                os.dup2(nowhere.fileno(), fd)
            yield messages
    finally:
        logging.root.setLevel(log_level)
        for fd, original in saved.items():
            os.dup2(original, fd)
            os.close(original)


def without_local_paths(text: str) -> str:
    """Shorten paths into the working folder and into site-packages, which differ by machine."""
    here = Path.cwd()
    if here != here.parent:
        text = re.sub(re.escape(str(here)) + r"[\\/]", "", text)
    libraries = re.escape(str(Path(psutil.__file__).parents[1]))
    return re.sub(libraries + r"[\\/]", "", text)


def full_message(error: BaseException) -> str:
    """An exception's message and those of its causes, without colours or local paths."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if error.__cause__:
        text += f"\n{type(error.__cause__).__name__}: {full_message(error.__cause__)}"
    return without_local_paths(text)


def chain_of(error: BaseException, *, with_handled: bool = False) -> list[BaseException]:
    """An error and its causes. The exporter wraps the real error in general ones.

    `with_handled` also follows an error that was merely being handled when the next was raised.
    """
    found: list[BaseException] = []
    one: BaseException | None = error
    while one and one not in found:
        found.append(one)
        one = one.__cause__ or (one.__context__ if with_handled else None)
    return found


def last_line(log: str) -> str:
    """Where a process that has failed says why."""
    return log.strip().rpartition("\n")[2]
