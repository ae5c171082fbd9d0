"""How a check says that an answer is missing or wrong, and what to look at."""

import errno
import textwrap
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

from onnx_verify.common.comparison import compare, to_array
from onnx_verify.common.messages import full_message

import numpy as np

from ..libraries import SetupError

Answer = Callable[..., Any]


class NotAttempted(Exception):
    """Raised by `todo()`: the blank in an exercise has not been filled in."""


def todo() -> NoReturn:
    """The blank in an exercise. Replace it with your own code."""
    raise NotAttempted("Replace todo() with your own code.")


class CannotJudge(Exception):
    """The answer may be right, but it works in a way that the check cannot follow."""


class Mistake(Exception):
    """A wrong answer: on which case, what it gave, what was wanted, and what to look at."""

    def __init__(self, case: str, yours: object, target: object, hint: str) -> None:
        rows = {"case": case, "yours": _brief(yours), "target": _brief(target), "hint": hint}
        lines = []
        for title, text in rows.items():
            wrapped = "\n".join(textwrap.fill(line, 88) for line in text.splitlines())
            lines.append(f"   {title + ':':<8}" + wrapped.replace("\n", "\n" + " " * 11))
        super().__init__("\n".join(lines))


class Crash(Mistake):
    """An error ended the check. The answer is the likely cause, but the check may be broken."""

    def __init__(self, case: str, error: str, hint: str) -> None:
        super().__init__(case, error, "no error", hint)
        self.error = error.partition("\n")[0][:200]


def _brief(value: object) -> str:
    if isinstance(value, np.ndarray):
        numbers = np.array2string(
            value, precision=4, threshold=24, edgeitems=2, suppress_small=True
        )
        return f"shape {list(value.shape)}\n{numbers}"
    text = str(value)
    return text if len(text) <= 500 else f"{text[:500]} …"


def _is_the_machine(error: BaseException, in_learners_code: bool) -> bool:
    """Would this error have happened to a right answer too?"""
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return True
    is_read_only = isinstance(error, OSError) and error.errno in (errno.EROFS, errno.EACCES)
    return not in_learners_code and (is_read_only or isinstance(error, ImportError))


@contextmanager
def trying(
    case: str, hints: Mapping[str, str] | None = None, *, otherwise: str = ""
) -> Iterator[None]:
    """Turn an error into a Crash, with the hint for one of its phrases, or else `otherwise`."""
    try:
        yield
    except (NotAttempted, CannotJudge, Mistake, SetupError):
        raise
    except Exception as error:
        message = f"{type(error).__name__}: {full_message(error)}"
        # The first frame that is not the check's own is the learner's function.
        frames = traceback.walk_tb(error.__traceback__)
        theirs = [entry for entry in frames if entry[0].f_globals.get("__name__") == "__main__"]
        line = traceback.StackSummary.extract(theirs)[-1].line if theirs else None
        general = f"The error came from: {line}" if line else "Read the error's last lines first."
        hint = next(
            (text for phrase, text in (hints or {}).items() if phrase in message), otherwise
        )
        root: BaseException = error
        while root.__cause__:  # the exporter wraps the telling error in general advice
            root = root.__cause__
        if isinstance(root, NotAttempted | SetupError):
            raise root from None
        shown = f"{type(root).__name__}: {full_message(root)}"
        if _is_the_machine(error, in_learners_code=bool(theirs)):
            raise SetupError(shown) from error
        raise Crash(case, shown, hint or general) from error


def require_equal(case: str, yours: object, target: object, hint: str) -> None:
    if not np.array_equal(np.asarray(yours, dtype=object), np.asarray(target, dtype=object)):
        hint = "Your function returned nothing. Is `return` missing?" if yours is None else hint
        raise Mistake(case, repr(yours), repr(target), hint)


def require_close(case: str, yours: Any, target: Any, hint: str, *, atol: float) -> None:
    if yours is None:
        raise Mistake(case, None, target, "Your function returned nothing. Is `return` missing?")
    with trying(case, otherwise="Return numbers: a NumPy array or a tensor."):
        result = compare(yours, target, atol=atol)
    if not result:
        shown = [to_array(value) if np.ndim(value) else value for value in (yours, target)]
        gap = result.problem or f"off by up to {result.max_difference:.2g}"
        raise Mistake(f"{case} ({gap})", shown[0], shown[1], hint)
