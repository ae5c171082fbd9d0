"""Which cells of a handed-in notebook to run, and what their results say about each answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, zip_longest

from nbformat import NotebookNode

from ...exercises.checking import all_exercises
from ...exercises.names import READ, SET, names
from ...exercises.solutions import solutions_in
from ...exercises.verdicts import MACHINE_ERRORS, Verdict
from ..notebook_files import code_cells, error_in, exercises_in
from ..progress import shown_in
from ..versions import chapters_with, is_as_shipped
from .run import CellResult

FILE_ERRORS = ("FileNotFoundError", "ModuleNotFoundError", "ImportError", "NoSuchFile")


@dataclass(frozen=True)
class Cell:
    code: str
    is_the_learners: bool
    saw_pass: frozenset[str]  # the exercises that its stored output shows as passed
    saw_fail: bool  # does that output show an error, or a failed answer?


def _as_cell(cell: NotebookNode, notebook: NotebookNode) -> Cell:
    shown = list(shown_in(cell))
    saw_fail = bool(error_in(cell)) or any(one.status == "failed" for one in shown)
    saw_pass = frozenset(one.exercise for one in shown if one)
    return Cell(cell.source, not is_as_shipped(cell, notebook), saw_pass, saw_fail)


def chapters_in(notebook: NotebookNode) -> list[str]:
    """The numbers of the chapters whose exercises or cells it holds. Usually there is one."""
    cells = code_cells(notebook)
    names = {name for cell in cells for name in exercises_in(cell.source)} & set(all_exercises())
    return sorted({name[:2] for name in names}) or chapters_with(cells)


def cells_to_run(notebook: NotebookNode) -> list[Cell]:
    """Up to the last that is a check or the learner's. A deleted check is put back."""
    cells = [_as_cell(one, notebook) for one in code_cells(notebook)]
    for chapter in chapters_in(notebook):
        for name, solution in solutions_in(chapter).items():
            own = [place for place, cell in enumerate(cells) if cell.is_the_learners]
            definition = re.compile(rf"^(async def|def|class) {solution.function}\b", re.MULTILINE)
            defining = [place for place in own if definition.search(cells[place].code)]
            below = cells[defining[-1] :] if defining else []
            if below and not any(name in exercises_in(cell.code) for cell in below):
                check = f"\n__import__('course_utils').check({name!r}, {solution.function})"
                cells[defining[-1]] = replace(below[0], code=below[0].code + check)

    def is_spare(cell: Cell) -> bool:
        return not cell.is_the_learners and not exercises_in(cell.code)

    return list(dropwhile(is_spare, reversed(cells)))[::-1]


def _own_verdicts(cell: Cell, result: CellResult | None) -> Iterator[Verdict]:
    """What the cell's checks said, and a verdict on each answer whose check said nothing."""
    given = result.verdicts if result else []
    yield from given
    silent = set(exercises_in(cell.code)) - {verdict.exercise for verdict in given}
    for name in silent if cell.is_the_learners else ():
        if result is None:
            yield Verdict(name, "not checked", "its cell was not reached")
        elif result.error_name == "NotAttempted":
            yield Verdict(name, "not attempted")
        elif not result.error:
            yield Verdict(name, "not checked", "its cell ran, but did not call the check")
        elif result.was_stopped or result.error_name in MACHINE_ERRORS:
            yield Verdict(name, "not checked", result.error, _is_the_machine(cell, result))
        else:
            yield Verdict(name, "failed", result.error)


def _is_the_machine(cell: Cell, result: CellResult) -> bool:
    return result.error_name in MACHINE_ERRORS or (result.was_stopped and not cell.is_the_learners)


def _lacks_a_file(cell: Cell, error: str) -> bool:
    """Only notebooks and Python files reach the sandbox."""
    return error.startswith(FILE_ERRORS) and not cell.saw_fail


def _doubt(verdict: Verdict, cell: Cell, cells: list[Cell]) -> str:
    """Why an answer that has failed here may be right in the learner's own kernel."""
    if _lacks_a_file(cell, verdict.cause):
        return f"it needs a file that grading does not have: {verdict.cause}"
    others = [other.code for other in cells if other.is_the_learners and other is not cell]
    taken = names(READ, [cell.code]) - names(SET, [cell.code])
    needs_others = taken & names(SET, others) or verdict.cause.startswith(NameError.__name__)
    if verdict.exercise in cell.saw_pass and needs_others:
        doubt = "the learner saw it pass, but it fails when the cells run in their order"
        return f"{doubt}: {verdict.cause}" if verdict.cause else doubt
    return ""


def verdicts_of(cells: list[Cell], results: list[CellResult]) -> Iterator[Verdict]:
    """After trouble that is not the learner's, a right answer may fail too. So none is "failed"."""
    trouble, by_machine = "", not results  # without any result, the kernel did not start
    for cell, result in zip_longest(cells, results):
        for verdict in _own_verdicts(cell, result):
            is_refused = verdict.status == "failed" or verdict.cause.startswith(NameError.__name__)
            if is_refused and (doubt := trouble or _doubt(verdict, cell, cells)):
                verdict = replace(verdict, status="not checked", cause=doubt)
            if verdict.status == "not checked" and by_machine:
                verdict = replace(verdict, by_machine=True)
            yield verdict
        if result and not trouble and is_trouble(cell, result):
            trouble = f"an earlier cell failed: {result.error}"
            by_machine = _is_the_machine(cell, result)


def is_trouble(cell: Cell, result: CellResult) -> bool:
    """Did the machine fail, or a cell of the course, or a cell that other cells may need?"""
    is_answer = bool(exercises_in(cell.code))  # no cell depends on an answer
    is_not_theirs = (
        not cell.is_the_learners or result.was_stopped or _lacks_a_file(cell, result.error)
    )
    return bool(result.error) and (
        result.error_name in MACHINE_ERRORS or (is_not_theirs and not is_answer)
    )
