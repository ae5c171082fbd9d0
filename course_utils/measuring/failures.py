"""Let a failure or a warning really happen, insist that it is the one taught, and show its gist."""

import re
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from onnx_verify.common.messages import full_message, quiet, without_local_paths


@dataclass(frozen=True, repr=False)
class Outcome:
    """What a call did. True when it raised nothing. Prints as "ok", or as the error's type."""

    value: Any
    error: Exception | None
    warnings: list[str]

    def __bool__(self) -> bool:
        return self.error is None

    def __repr__(self) -> str:
        return "ok" if self else type(self.error).__name__


def attempt(function: Callable[..., Any], *arguments: Any, **options: Any) -> Outcome:
    """Call a function quietly and record how it went, for a table of what works and what fails."""
    with quiet() as messages:
        try:
            return Outcome(function(*arguments, **options), None, messages)
        except Exception as error:
            return Outcome(None, error, messages)


def _gist(line: str, phrase: str) -> str:
    """Drop C++ places and signatures, and module paths. Of a very long line, keep one sentence."""
    line = re.sub(r"\S+\.(h|hpp|cc|cpp):\d+:? (onnxruntime::[\w:]+(\([^)]*\))? )?", "", line)
    line = re.sub(r"<class '[\w.]*?(\w+)'>", r"\1", line)
    if len(line) < 300:
        return line
    return next((f"… {part}" for part in re.split(r"(?<=[.)]) ", line) if phrase in part), line)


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
        for line in (_gist(message[first], phrase), *message[first + 1 : first + lines]):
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
