"""Test each assumption about sizes from its other side.

A *probe* is a set of inputs of other sizes. If the module answers it, the file must give the same
answer. If the module refuses it, the folder must refuse it too. A probe that takes a new path
through the model's code is traced, and the assumptions on that path join the queue.
"""

import itertools
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...common.findings import Cause
from ...common.lessons import SIZE_BRANCH
from ...run_model import Sizes
from ..agreement.diagnosis import explain
from ..agreement.judging import first_mismatch, holds_nan
from ..export.exporting import Exported
from ..given.cases import Case, axis_text
from ..given.conditions import Axis
from ..given.limits import narrowed
from ..job import Job
from ..user_code.calling import Model
from ..verdict.ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic, not_run
from ..verdict.trouble import Trouble
from .paths import Paths
from .refusals import Refusals
from .resizing import count_values
from .search import SizeSearch, spread
from .space import ADD_AN_INPUT, FEW_VALUES, MOST_VALUES, Space, Unsettled, Untraced
from .tracing import Assumption, Method, Trace, require_working_recorder

MOST_PROBES = 200
FAR_TIMES, FAR_SECONDS = 1000, 2  # a climb ends at so many times the given size, or at a slow call
_ATTEMPTS = 4  # sizes for one assumption, while they show nothing
_CLAIM = "they agree at other sizes too, even where these break an assumption of the export"


def _key(sizes: Sizes) -> frozenset[tuple[Axis, int]]:
    return frozenset(sizes.items())


class Prober:
    def __init__(self, job: Job, exported: Exported) -> None:
        assert job.reference
        self.job, self.exported = job, exported
        self.space = Space(job, list(exported.dynamic_axes))
        self.paths = Paths(self.space, exported)
        self.refusals = Refusals(self.paths, job.reference)
        self.outcomes: dict[object, Outcome] = {_key(one): Agreed() for one in self.space.answered}
        self.last_seconds = 0.0  # of the module's latest answer

    def probe(self, sizes: Sizes) -> Outcome:
        if _key(sizes) not in self.outcomes:
            try:
                with self.job.watchdog.probing():
                    self.outcomes[_key(sizes)] = self._probe(sizes)
            except Trouble as trouble:
                self.outcomes[_key(sizes)] = not_run(
                    trouble, self.space.title(sizes), is_needed=False
                )
        return self.outcomes[_key(sizes)]

    def _probe(self, sizes: Sizes) -> Outcome:
        given = max(count_values(case.sizes) for case in self.job.cases)
        if count_values(sizes) > max(MOST_VALUES, 2 * given):
            return NotRun("Such sizes are too large to try.", is_needed=False)
        if len(self.outcomes) > MOST_PROBES + len(self.job.cases):
            return NotRun(f"verify tries at most {MOST_PROBES} other sizes.", is_needed=False)
        case, started = self.space.case(sizes), time.monotonic()
        try:
            self.job.give_truth(case)
        except Exception as error:
            return self.refusals.learn_from(case, error)
        self.last_seconds = time.monotonic() - started

        mismatch = first_mismatch(self.job, case)
        if mismatch and mismatch.is_unclear:
            return NotRun(mismatch.text, is_needed=False)
        if mismatch and self.refusals.ties(sizes):
            return Agreed()
        if mismatch:
            told = replace(mismatch, text=f"It agrees at the sizes that you gave. {mismatch.text}")
            return Differed(explain(self.job, self.exported, case, self.job.cases, told))
        if holds_nan(case):
            return NotRun("The module's answer holds NaN, which proves nothing.", is_needed=False)
        self.space.answered.append(sizes)
        self.job.probes.append(partial(self.space.case, sizes))
        self.job.limits = narrowed(self.job.limits, sizes)
        self.space.follow(case)
        return Agreed()

    def _as_extra(self, sizes: Sizes) -> Outcome:
        """A probe that no assumption asks for."""
        return self.probe(sizes) if self.space.is_promised(sizes) else Agreed()

    def _follow(self, model: Model, case: Case) -> Outcome:
        saw_all = self.paths.sees_all
        outcome = self.paths.follow(model, case)
        if isinstance(outcome, NotRun) and self.refusals.ties(case.sizes, "not tried"):
            self.paths.sees_all = saw_all  # the folder refuses the path that could not be traced
            return Agreed()
        return outcome

    def _settle(self, assumption: Assumption, found: Trace) -> Outcome:
        decision, target = assumption.decision, assumption.condition
        is_needed = assumption.is_branch or decision.is_number

        def unsettled(because: str) -> Outcome:
            cause = Cause(f"It holds only for {decision}. {because}", ADD_AN_INPUT, SIZE_BRANCH)
            notes = [cause.at(decision.line or "subject", "note")] if is_needed else []
            return NotRun(because, notes, is_needed)

        if target is None:
            return unsettled("verify cannot evaluate this condition.")
        others = [one for one in found.conditions if one != target]
        search = SizeSearch(
            found.sizes, self.space.groups, target, assumption.path, self.space.is_open
        )
        tried = [sizes for sizes in self.space.answered if search.fits(sizes)]
        if tried and not is_needed:
            return Agreed()
        candidates = search.found(others)
        if not is_needed:  # PyTorch asks much about sizes that no memory can hold
            candidates = [one for one in candidates if count_values(one) < 2**31]
        if not candidates:
            return Agreed()  # no size that the folder takes is on the other side

        further = spread(candidates, candidates[0], others) if is_needed else []
        # A refusal may bring a limit. The next attempt is then a size that this limit leaves open.
        attempts = itertools.islice(filter(self.space.is_open, candidates), _ATTEMPTS)
        outcomes = []
        for sizes in itertools.chain(tried[:1], attempts, further):
            outcomes.append(outcome := self.probe(sizes))
            if not isinstance(outcome, Agreed) and outcome.is_needed:
                return outcome
            if isinstance(outcome, Agreed) and (sizes in self.space.answered or not is_needed):
                self.space.waiting += further
                return outcome
        # What is left: sizes that showed nothing, and sizes that module and file both refuse.
        blind = [one for one in outcomes if isinstance(one, NotRun)]
        return unsettled(blind[0].because) if blind else Agreed()

    def _climb(self, move: list[Axis]) -> Outcome:
        """Ever larger sizes. One step is enough where the traces show every branch."""
        size = given = max(case.sizes[axis] for case in self.job.cases for axis in move)
        most_values, self.last_seconds = FEW_VALUES if self.paths.sees_all else MOST_VALUES, 0
        while True:
            sizes = self.space.start.sizes | dict.fromkeys(move, size := 3 * size + 2)
            is_cheap = count_values(sizes) <= most_values and self.last_seconds < FAR_SECONDS
            if not (is_cheap and size <= FAR_TIMES * given and self.space.is_open(sizes)):
                return Agreed()
            outcome = self.probe(sizes)
            if not isinstance(outcome, Agreed) or self.paths.sees_all:
                return outcome

    def _waiting(self) -> Iterator[tuple[str, Examination]]:
        while self.space.waiting:
            match self.space.waiting.popleft():
                case Unsettled(assumption, found):
                    what = f"sizes for which {assumption.decision} is false"
                    yield what, partial(self._settle, assumption, found)
                case Untraced(model, case):
                    what = f"the branches of {model.setting} on sizes"
                    yield what, partial(self._follow, model, case)
                case dict() as sizes:
                    yield self.space.title(sizes), partial(self._as_extra, sizes)

    def _begin(self) -> Outcome:
        method: Method = "strict" if self.exported.took_second_attempt else "plain"
        if method == "strict":  # the plain one was tested before the export
            require_working_recorder(method)
        if self.job.subject and (program := self.exported.program):
            exported = Trace.of(
                self.exported.decisions, self.job.cases[0].sizes, method, program.graph
            )
            self.paths.learn(self.job.subject, exported)
        if not all(self.space.start.sizes.values()):
            cause = Cause("All the inputs are empty.", "Give inputs with values.", SIZE_BRANCH)
            return NotRun(cause.explanation, [cause.at("other_inputs", "note")])
        for case in self.job.cases:
            self.space.follow(case)
        return Agreed()

    def examinations(self) -> Iterator[tuple[str, Examination]]:
        yield "the assumptions of the export", self._begin
        start = self.space.start.sizes
        apart = [[axis] for group in self.space.groups for axis in group if len(group) > 1]
        # These go first: if the axes must stay equal, many other probes are not needed.
        for move in apart:
            sizes = start | dict.fromkeys(move, 1)
            yield self.space.title(sizes), partial(self._as_extra, sizes)
        yield from self._waiting()

        # PyTorch assumes in many places that no size is 1, and does not say so.
        for move in [*self.space.groups, self.space.axes]:
            self.space.waiting.append(start | dict.fromkeys(move, 1))
        for move in [*self.space.groups, *apart]:
            self.space.waiting.append(start | dict.fromkeys(move, start[move[0]] + 1))
        yield from self._waiting()
        climbs = list(self.space.groups)
        if len(climbs) > 1 and not self.paths.sees_all:
            climbs.append(self.space.axes)  # a hidden branch may need all of them large
        for move in climbs:
            yield f"far larger sizes on {axis_text(move[0])}", partial(self._climb, move)
            yield from self._waiting()

        if self.job.stored:
            if not self.job.is_first_format:
                yield "the sizes that the module refuses", self.refusals.still_refused
            return
        # A limit that covered a refused case may have been too wide, and may be gone.
        for case in self.space.refused:
            was_covered = isinstance(self.outcomes[_key(case.sizes)], Agreed)
            if was_covered and self.space.is_open(case.sizes):
                yield self.space.title(case.sizes), partial(self.refusals.folder_refuses, case)
        for move in self.space.groups:
            yield f"a size of 0 on {axis_text(move[0])}", partial(self.refusals.of_empty, move)
        if not self.job.subject:
            yield "the range of sizes that was tried", self.refusals.limit_to_the_tried


def at_other_sizes(job: Job, exported: Exported) -> bool:
    if not exported.dynamic_axes:
        return job.ledger.examine(Topic.SIZES, "other sizes, which the folder refuses", Agreed)
    return job.ledger.examine_all(Topic.SIZES, Prober(job, exported).examinations(), _CLAIM)
