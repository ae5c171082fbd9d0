"""Check a learner's answer, and say what to look at when it is wrong.

The checks are in checks/, one module a chapter. The exercise `03-export` is the
function `export` of `checks/ch03.py`; it takes the answer and raises Mistake if that is wrong.
"""

import ast
import importlib
import sys
from functools import cache
from pathlib import Path

from onnx_verify.common.messages import quiet

from ..libraries import SetupError
from .mistakes import Answer, CannotJudge, Crash, Mistake, NotAttempted, trying
from .names import missing_name
from .verdicts import MARKS, Verdict, record


@cache
def all_exercises() -> tuple[str, ...]:
    """Their names. The checks are only read here, because they import heavy libraries."""
    return tuple(
        f"{file.stem[2:]}-{statement.name.replace('_', '-')}"
        for file in sorted(Path(__file__).with_name("checks").glob("ch*.py"))
        for statement in ast.parse(file.read_bytes()).body
        if isinstance(statement, ast.FunctionDef) and not statement.name.startswith("_")
    )


def _try(exercise: str, answer: Answer) -> None:
    with quiet(), trying("using what your function returned"):
        chapter, name = exercise.split("-", 1)
        checks = importlib.import_module(f".checks.ch{chapter}", __package__)
        getattr(checks, name.replace("-", "_"))(answer)


def _fault_of_the_check(exercise: str, answer: Answer) -> str:
    """The error that the course's own solution meets now, as after a change in a library."""
    from .solutions import solutions_in

    def solution() -> Answer:
        names = getattr(answer, "__globals__", vars(sys.modules["__main__"]))
        return solutions_in(exercise[:2])[exercise].define(names)

    try:
        with quiet(), trying("defining the solution"):
            solved = solution()
        _try(exercise, solved)
    except Crash as crash:
        # A missing name shows only that the learner has not run the chapter's earlier cells.
        return "" if crash.error.startswith(NameError.__name__) else crash.error
    except NotAttempted:
        return ""
    except (Mistake, SetupError) as error:
        return " ".join(str(error).split())[:200]
    return ""


def _judge_a_crash(exercise: str, answer: Answer, crash: Crash) -> tuple[Verdict, str]:
    from .solutions import names_above

    if (name := missing_name(crash.error)) and name in names_above(exercise):
        words = f"not checked: `{name}` comes from a cell above. Run the cells above first."
        return Verdict(exercise, "not checked", crash.error), words
    if fault := _fault_of_the_check(exercise, answer):
        cause = f"the course's own solution fails too, with {fault}"
        advice = "Restart the kernel and run the cells above. If that does not help, report it."
        verdict = Verdict(exercise, "not checked", cause, by_machine=True)
        return verdict, f"not checked: {cause}\n{advice}"
    return Verdict(exercise, "failed", crash.error), f"not right yet\n{crash}"


def _judge(exercise: str, answer: Answer) -> tuple[Verdict, str]:
    """The verdict, and the words for the learner."""
    try:
        _try(exercise, answer)
    except NotAttempted:
        return Verdict(exercise, "not attempted"), "not attempted yet"
    except SetupError as error:
        verdict = Verdict(exercise, "not checked", str(error).partition("\n")[0], by_machine=True)
        return verdict, f"not checked. The problem is the set-up, not your answer.\n{error}"
    except CannotJudge as reason:
        return Verdict(exercise, "not checked", str(reason)), f"not checked. {reason}"
    except Crash as crash:
        return _judge_a_crash(exercise, answer, crash)
    except Mistake as mistake:
        return Verdict(exercise, "failed"), f"not right yet\n{mistake}"
    return Verdict(exercise, "passed"), "passed"


def check(exercise: str, answer: Answer) -> Verdict:
    """Try the function `answer` on several cases and print the verdict. Mistakes raise nothing."""
    known = all_exercises()
    if exercise not in known:
        raise ValueError(f"There is no exercise {exercise!r}. There are: {', '.join(known)}")
    if not callable(answer):
        raise TypeError("Give check() your function itself, without calling it: no brackets.")
    verdict, words = _judge(exercise, answer)
    record(verdict)
    print(f"{MARKS[verdict.status]} {exercise}: {words}")
    return verdict
