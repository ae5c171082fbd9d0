"""Grade what one learner has handed in."""

import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from ...exercises.checking import all_exercises
from ...exercises.verdicts import Verdict, best
from ...libraries import SetupError
from ...loading.models import model_folder, models_used_in
from ..workspace import enclosing_workspace
from .answers import Cell, cells_to_run, chapters_in, is_trouble, verdicts_of
from .hand_ins import Found, open_hand_in
from .layouts import HandIn
from .limits import FreeMemory, Limits, Patience, memory_gb_for
from .run import Runner, TimedCell
from .sandbox import Sandbox

_ONE_DOWNLOAD = threading.Lock()


@dataclass(frozen=True)
class Conditions:
    """How each notebook is run."""

    sandbox: Sandbox | None  # None if the hand-ins are trusted
    patience: Patience
    memory_gb: float | None  # None for each chapter's own limit
    free_memory: FreeMemory
    cancelled: threading.Event = field(default_factory=threading.Event)


@dataclass
class Grade:
    """One learner's verdicts, from all their notebooks."""

    learner: str
    verdicts: list[Verdict] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about whether this is one learner

    def statuses(self) -> dict[str, str]:
        found = best(self.verdicts)
        return {
            name: found[name].status if name in found else "not attempted"
            for name in all_exercises()
        }

    def troubles_of_the_machine(self) -> list[str]:
        names = [name for name, one in best(self.verdicts).items() if one.by_machine]
        return [f"this machine could not check {', '.join(sorted(names))}"] if names else []

    def remarks(self) -> list[str]:
        return [*self.unreadable, *self.troubles_of_the_machine(), *self.doubts]

    def reasons(self) -> list[str]:
        """All that the statuses alone do not tell. A learner without any verdict always has one."""
        results = sorted(best(self.verdicts).items())
        causes = [
            f"exercise {name} {one.status}: {one.cause}" for name, one in results if one.cause
        ]
        problems = [*self.unreadable, *self.doubts, *self.problems]
        if not problems and set(self.statuses().values()) == {"not attempted"}:
            return ["every exercise: not attempted"]
        return [*dict.fromkeys(problems), *causes]


@cache
def _fetch(model: str) -> None:
    """A sandbox has no network, so the model must be on this machine before a chapter starts."""
    try:
        model_folder(model)
    except SetupError as error:
        print(error, file=sys.stderr)  # the answers that need it will be "not checked"


def _run(found: Found, cells: list[Cell], conditions: Conditions, grade: Grade) -> None:
    chapters, patience = chapters_in(found.notebook), conditions.patience
    with _ONE_DOWNLOAD:
        for model in models_used_in(chapters):
            _fetch(model)
    plan = [
        TimedCell(cell.code, patience.for_cell(cell.is_the_learners), cell.is_the_learners)
        for cell in cells
    ]
    memory_gb = conditions.memory_gb or memory_gb_for(chapters)
    limits = Limits(memory_gb) if conditions.sandbox else None
    runner = Runner(conditions.sandbox, limits, patience.notebook, conditions.cancelled)
    with conditions.free_memory.reserve(memory_gb):
        sys.stderr.write(f"    running {found.name!r}\n")
        results, run_problems = runner.run_cells(plan, found.modules)
    pairs = zip(cells, results, strict=False)
    troubles = [result.error for cell, result in pairs if is_trouble(cell, result)]
    title = f"chapter {' and '.join(chapters)}"
    grade.problems += [f"{title}: {problem}" for problem in run_problems or troubles[:1]]
    grade.verdicts += verdicts_of(cells, results)


def _doubts(worked: list[Found]) -> list[str]:
    """Several copies of a chapter may be several learners', unless they share a workspace."""
    copies: dict[str, dict[Path, str]] = defaultdict(dict)
    for found in worked:
        for chapter in chapters_in(found.notebook):
            copies[chapter][enclosing_workspace(found.path.parent) or found.path] = found.name
    return [
        f"chapter {chapter}: the best verdicts of {len(names)} notebooks count "
        f"({', '.join([*names.values()][:3])}). If they are by different learners, give each "
        "learner a folder of their own, directly in the folder that you grade"
        for chapter, names in copies.items()
        if len(names) > 1
    ]


def grade_one(hand_in: HandIn, conditions: Conditions) -> Grade:
    """Notebooks whose code is as shipped are not run."""
    with TemporaryDirectory() as spare_folder:
        contents = open_hand_in(hand_in, Path(spare_folder))
        grade = Grade(hand_in.learner, [], contents.left_out, contents.unreadable)
        chapters = [found for found in contents.notebooks if chapters_in(found.notebook)]
        worked, already_run = [], []
        for found in chapters:
            cells = cells_to_run(found.notebook)
            if any(cell.is_the_learners for cell in cells):
                worked.append(found)
                if (cells, found.modules) not in already_run:
                    already_run.append((cells, found.modules))
                    _run(found, cells, conditions, grade)
        grade.doubts = _doubts(worked)
    if not (chapters or grade.problems or grade.unreadable):
        grade.problems.append("no chapter found; hand in .ipynb files, a folder or a .zip")
    return grade
