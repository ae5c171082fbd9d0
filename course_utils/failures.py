"""Let a failure or a warning really happen, insist that it is the one taught, and show its gist."""

import io
import logging
import os
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from unittest import mock

from .paths import without_local_paths


@contextmanager
def quiet() -> Iterator[list[str]]:
    """Hold back warnings, logs and standard error. Yields the list of warnings and log messages."""
    messages: list[str] = []

    def keep_record(_: logging.Logger, record: logging.LogRecord) -> None:
        messages.append(record.getMessage())

    native_stderr = os.dup(2)
    try:
        with (
            open(os.devnull, "w") as nowhere,
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="always"),
            # PyTorch's loggers have their own handlers, out of reach of the root logger.
            mock.patch.object(logging.Logger, "callHandlers", keep_record),
        ):
            warnings.showwarning = lambda message, *_, **__: messages.append(str(message))
            os.dup2(nowhere.fileno(), 2)
            yield messages
    finally:
        os.dup2(native_stderr, 2)
        os.close(native_stderr)


def full_message(error: BaseException) -> str:
    """An exception's message and those of its causes, without colours or local paths."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    if error.__cause__:
        text += f"\n{type(error.__cause__).__name__}: {full_message(error.__cause__)}"
    return without_local_paths(text)


def _print_indented(line: str) -> None:
    print(textwrap.fill(line.strip(), 100, initial_indent="    ", subsequent_indent="      "))


@contextmanager
def expect_failure(kind: type[Exception], phrase: str, *, lines: int = 1) -> Iterator[None]:
    """The block must raise `kind` with `phrase` in its message, or in that of a cause.

    Prints `lines` lines of the message, starting at the phrase. Any other outcome is an error.
    """
    if not phrase.strip() or "\n" in phrase:
        raise ValueError(f"The phrase must be some words from one line, got {phrase!r}")
    try:
        with quiet():
            yield
    except kind as error:
        message = [line for line in full_message(error).splitlines() if line.strip()]
        first = next((i for i, line in enumerate(message) if phrase in line), None)
        if first is None:
            raise AssertionError(
                f"{type(error).__name__} was raised, but it does not say {phrase!r}."
            ) from error
        print(f"💥 Failed as expected, with {type(error).__name__}:")
        for line in message[first : first + lines]:
            _print_indented(line)
    else:
        raise AssertionError(f"Expected {kind.__name__} saying {phrase!r}, but nothing failed.")


@contextmanager
def expect_warning(*phrases: str) -> Iterator[None]:
    """The block must warn or log each phrase. Prints the sentences that hold them, and no more."""
    with quiet() as messages:
        yield
    sentences = re.split(r"(?<=[.!?])\s+|\n", without_local_paths("\n".join(messages)))
    print("⚠️ Warned as expected:")
    for phrase in phrases:
        sentence = next((sentence for sentence in sentences if phrase in sentence), None)
        if sentence is None:
            raise AssertionError(f"Expected a warning saying {phrase!r}, but got {messages}")
        _print_indented(sentence)
