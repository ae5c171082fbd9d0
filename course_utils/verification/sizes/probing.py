"""Test each assumption about sizes from its other side.

A *probe* is a set of inputs of other sizes. If the module answers it, the file must give the same
answer. If the module refuses it, the folder must refuse it too. A probe that takes a new path
through the model's code is traced, and the assumptions on that path join the queue.
"""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from .. import comparing
from ..advice import DYNAMIC_AXES, SIZE_BRANCH, Cause
from ..calling import Model
from ..cases import Case, axis_text, equal_axes
from ..exporting import Exported
from ..job import Job
from ..ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic, not_run
from ..trouble import Trouble
from .conditions import Axis, Condition, Sizes
from .limits import Limit, narrowed, outside, unequal
from .resizing import count_values, resized
from .search import Search, spread
from .thresholds import is_due_to_sizes, is_refused, threshold
from .tracing import Assumption, Method, Trace, require_working_recorder, trace

MOST_PROBES, MOST_TRACES = 200, 40
MOST_VALUES = 2**23  # in the inputs of one probe, unless a given input is larger
FAR_VALUES, FAR_SECONDS = 2**20, 0.5  # beyond these, no further size is tried without a reason
_ATTEMPTS = 4  # sizes for one assumption, while they show nothing
_CLAIM = "they also agree at other sizes, and on the other side of each assumption about sizes"
_UNSETTLED = "Add such an input to other_inputs, or remove the branch that you do not need."


def _key(sizes: Sizes) -> frozenset[tuple[Axis, int]]:
    return frozenset(sizes.items())


class Prober:
    def __init__(self, job: Job, exported: Exported) -> None:
        assert job.reference
        self.job, self.exported, self.reference = job, exported, job.reference
        self.axes = list(exported.dynamic_axes)
        self.groups = equal_axes(job.cases, self.axes)
        self.answered = [case.sizes for case in job.cases]  # by the module, and alike by the file
        self.outcomes: dict[object, Outcome] = {_key(one): Agreed() for one in self.answered}
        self.refused: list[Case] = []  # by the module
        self.traces: dict[Model, list[Trace]] = {model: [] for model in job.models}
        self.queue: deque[tuple[str, Examination]] = deque()
        self.queued: set[object] = set()
        self.last_seconds = 0.0  # of the module's latest answer
        self.sees_all = job.subject is not None  # is each branch of the truth in a trace?
        not_empty = [case for case in job.cases if all(case.sizes.values())]
        self.start = min(not_empty or job.cases, key=self._awkwardness)

    def _awkwardness(self, case: Case) -> tuple[bool, int]:
        return any(case.sizes[axis] < 2 for axis in self.axes), count_values(case.sizes)

    def _is_open(self, sizes: Sizes) -> bool:
        return not any(limit.refuses.holds(sizes) for limit in self.job.limits)

    def _is_promised(self, sizes: Sizes) -> bool:
        """What the module refuses may still be probed, to see whether that limit is too wide."""
        return not any(one.refuses.holds(sizes) for one in self.job.limits if one.kind != "module")

    # Paths through the code

    def _learn(self, model: Model, found: Trace) -> None:
        """Queue its new assumptions. PyTorch's last ones go first, as they often imply others."""
        known = {number for one in self.traces[model] for number in one.numbers}
        self.traces[model].append(found)
        if not self.job.subject and not found.error:  # a file has no decisions of its own to blame
            self.exported.decisions += [one.decision for one in found.assumptions if one.is_branch]
        branches = [one for one in found.assumptions if one.is_branch]
        for one in [*branches, *(a for a in found.assumptions[::-1] if not a.is_branch)]:
            key = one.decision.line if one.decision.is_number else one.condition, one.path
            if (key, one.is_branch) not in self.queued:
                self.queued.add((key, one.is_branch))
                what = f"sizes for which {one.decision} is false"
                self.queue.append((what, partial(self._settle, one, found)))
        if len(self.traces[model]) > 1:
            self._queue_beyond(found, found.numbers - known)
        for axis in (axis for one in found.ones for axis in one.axes if not found.error):
            group = next(group for group in self.groups if axis in group)
            self._queue_probe(found.sizes | {one: self.start.sizes[one] for one in group})

    def _queue_beyond(self, found: Trace, numbers: set[int]) -> None:
        """A branch such as x[:, :1000] may change nothing until a size passes its number."""
        for group in self.groups:
            for number in sorted(numbers):
                sizes = found.sizes | dict.fromkeys(group, number + 1)
                is_on_path = all(one.holds(sizes) for one in found.branches)
                is_involved = any(one.axes & {*group} for one in found.branches)
                if found.sizes[group[0]] <= number < 2**31 and is_involved and is_on_path:
                    self._queue_probe(sizes)

    def _queue_probe(self, sizes: Sizes) -> None:
        self.queue.append((self._title(sizes), partial(self._as_extra, sizes)))

    def _trace(self, model: Model, case: Case, method: Method) -> Trace:
        if sum(map(len, self.traces.values())) >= MOST_TRACES:
            raise Trouble(f"The model has more than {MOST_TRACES} paths.", _UNSETTLED)
        return trace(model, case, self.axes, method)

    def _method(self, model: Model) -> Method:
        return self.traces[model][0].method if self.traces[model] else "plain"

    def _follow(self, model: Model, case: Case) -> Outcome:
        """For sizes that the module answers: is their path through the code known?"""
        known = (one for one in self.traces[model] if not one.error or one.method == "draft")
        if any(all(branch.holds(case.sizes) for branch in one.branches) for one in known):
            return Agreed()
        methods: list[Method] = [self._method(model), "strict", "draft"]
        for method in dict.fromkeys(methods):
            if not (found := self._trace(model, case, method)).error:
                break
        self._learn(model, found)
        hides_branches = found.error or any(
            one.is_branch and one.decision.is_number for one in found.assumptions
        )
        self.sees_all &= not hides_branches
        if not found.error:
            return Agreed()
        because = f"{model.setting} cannot be traced to its end, so they are not known."
        cause = Cause(f"On {case.title}, {because}", _UNSETTLED, SIZE_BRANCH)
        # An original need not be exportable. Far sizes are tried in place of its branches.
        is_needed = model is self.job.subject
        return NotRun(because, [cause.at(model.setting, "note")] * is_needed, is_needed)

    def _queue_following(self, case: Case) -> None:
        for model in self.job.models:
            what = f"the branches of {model.setting} on sizes"
            self.queue.appendleft((what, partial(self._follow, model, case)))

    # One probe

    def _title(self, sizes: Sizes) -> str:
        changed = [axis for axis in self.axes if sizes[axis] != self.start.sizes[axis]]
        return ", ".join(f"{axis_text(axis)} at {sizes[axis]}" for axis in changed or self.axes)

    def probe(self, sizes: Sizes) -> Outcome:
        if _key(sizes) not in self.outcomes:
            try:
                with self.job.watchdog.probing():
                    self.outcomes[_key(sizes)] = self._probe(sizes)
            except Trouble as trouble:
                self.outcomes[_key(sizes)] = not_run(trouble, self._title(sizes), is_needed=False)
        return self.outcomes[_key(sizes)]

    def _probe(self, sizes: Sizes) -> Outcome:
        given = max(count_values(case.sizes) for case in self.job.cases)
        if count_values(sizes) > max(MOST_VALUES, 2 * given):
            return NotRun("Such sizes are too large to try.", is_needed=False)
        if len(self.outcomes) > MOST_PROBES + len(self.job.cases):
            return NotRun(f"verify tries at most {MOST_PROBES} other sizes.", is_needed=False)
        case, started = resized(self.job.cases, self.start, sizes), time.monotonic()
        try:
            self.job.give_truth(case)
        except Exception as error:
            return self._refused(case, error)
        self.last_seconds = time.monotonic() - started

        mismatch = comparing.first_mismatch(self.job, case)
        if mismatch and mismatch.is_unclear:
            return NotRun(mismatch.text, is_needed=False)
        if mismatch and self._ties(sizes):
            return Agreed()
        if mismatch:
            right = self.job.cases
            return Differed(comparing.explain(self.job, self.exported, case, right, mismatch))
        if comparing.holds_nan(case):
            return NotRun("The module's answer holds NaN, which proves nothing.", is_needed=False)
        self.answered.append(sizes)
        self.job.limits = narrowed(self.job.limits, sizes)
        self._queue_following(case)
        return Agreed()

    def _ties(self, sizes: Sizes) -> bool:
        """Axes that were always equal may have to stay so, unless the user's code compares them."""
        untied = [group for group in self.groups if len({sizes[axis] for axis in group}) > 1]
        traces = [one for traces in self.traces.values() for one in traces]
        is_compared = any(one.compares(group, sizes) for one in traces for group in untied)
        if not untied or is_compared or self.job.stored:
            return False
        self.job.limits += [Limit(unequal(group), "wrong") for group in untied]
        return True

    def _refusal(self, case: Case, error: Exception) -> Condition | None:
        """For which sizes does the module raise this error?"""
        method = self._method(self.reference)
        found = self._trace(self.reference, case, "strict" if method == "strict" else "plain")
        conditions = found.refusal(error)
        traced = Condition.joined("and", conditions) if conditions else None
        if traced and any(traced.holds(one) and 1 not in one.values() for one in self.answered):
            traced = None
        if traced or not found.error:
            self._learn(self.reference, found)
        if traced and not found.ones:
            return traced
        if not (beyond := threshold(self.job, self.start, self.groups, case)):
            return traced
        # It was measured on this path. Behind another branch, the module may take such sizes.
        elsewhere = (one for one in found.branches if not one.axes <= beyond.axes)
        return Condition.joined("and", [*elsewhere, beyond])

    def _challenge(self, limit: Limit) -> None:
        """Look for sizes that it refuses and the module takes, such as a 1 that is broadcast."""
        for move in [*self.groups, *([axis] for axis in self.axes)]:
            now = limit.example[move[0]]
            for size in sorted({1, self.start.sizes[move[0]], now + 1, 2 * now} - {now}):
                sizes = limit.example | dict.fromkeys(move, size)
                is_inside = limit.refuses.holds(sizes) and count_values(sizes) <= FAR_VALUES
                if is_inside and not is_refused(
                    self.job, resized(self.job.cases, self.start, sizes)
                ):
                    self._queue_probe(sizes)

    def _refused(self, case: Case, error: Exception) -> Outcome:
        refusal = None
        with suppress(Trouble):  # then no limit is found, and the runtimes must refuse it
            refusal = self._refusal(case, error) if self._is_open(case.sizes) else None
        if refusal:
            self.job.limits.append(limit := Limit(refusal, "module", case.sizes))
            for sizes in self.answered:
                self.job.limits = narrowed(self.job.limits, sizes)
            self._challenge(limit)
        self.refused.append(case)
        return self._folder_refuses(case)

    def _folder_refuses(self, case: Case) -> Outcome:
        """For inputs that the module refuses. Without a limit, each runtime must fail by itself."""
        is_answered = self._is_open(case.sizes) and comparing.versions_that_answer(self.job, case)
        if not is_answered or self._ties(case.sizes):
            return Agreed()
        if self.job.is_first_format or not is_due_to_sizes(self.job, self.start, case):
            return NotRun("The module refuses the inputs that verify made.", is_needed=False)
        cause = Cause(
            f"The module refuses {case.title}, and the file answers them. verify found no rule by "
            "which the folder could refuse all such sizes.",
            "Assert at the start of forward what the sizes must be, or declare their bounds in "
            "dynamic_shapes with torch.export.Dim.",
            DYNAMIC_AXES,
        )
        return NotRun("No limit on sizes fits.", [cause.at(self.reference.setting, "note")])

    # Examinations

    def _as_extra(self, sizes: Sizes) -> Outcome:
        """A probe that no assumption asks for."""
        return self.probe(sizes) if self._is_promised(sizes) else Agreed()

    def _settle(self, assumption: Assumption, found: Trace) -> Outcome:
        decision, target = assumption.decision, assumption.condition
        is_needed = assumption.is_branch or decision.is_number

        def unsettled(because: str) -> Outcome:
            cause = Cause(f"It holds only for {decision}. {because}", _UNSETTLED, SIZE_BRANCH)
            notes = [cause.at(decision.line or "subject", "note")] if is_needed else []
            return NotRun(because, notes, is_needed)

        if target is None:
            return unsettled("verify cannot evaluate this condition.") if is_needed else Agreed()
        others = [one for one in found.conditions if one != target]
        search = Search(found.sizes, self.groups, target, assumption.path, self._is_open)
        tried = [sizes for sizes in self.answered if search.fits(sizes)]
        if tried and not is_needed:
            return Agreed()
        candidates = search.found(others)
        if not is_needed:  # PyTorch asks much about sizes that no memory can hold
            candidates = [one for one in candidates if count_values(one) < 2**31]
        if not candidates:
            return Agreed()  # no size that the folder takes is on the other side

        further = spread(candidates, candidates[0], others) if is_needed else []
        outcomes = []
        for sizes in [*tried[:1], *candidates[:_ATTEMPTS], *further]:
            outcomes.append(outcome := self.probe(sizes))
            if not isinstance(outcome, Agreed) and outcome.is_needed:
                return outcome
            is_known = sizes in self.answered or not self._is_open(sizes)
            if isinstance(outcome, Agreed) and (is_known or not is_needed):
                for one in further:
                    self._queue_probe(one)
                return outcome
        # What is left: sizes that showed nothing, and sizes that module and file both refuse.
        blind = [one for one in outcomes if isinstance(one, NotRun)]
        return unsettled(blind[0].because) if blind else Agreed()

    def _climb(self, move: list[Axis]) -> Outcome:
        """Ever larger sizes. One step is enough where the traces show every branch."""
        size = max(sizes[axis] for sizes in self.answered[: len(self.job.cases)] for axis in move)
        while True:
            sizes = self.start.sizes | dict.fromkeys(move, size := 3 * size + 2)
            is_cheap = count_values(sizes) <= FAR_VALUES and self.last_seconds < FAR_SECONDS
            if not (is_cheap and self._is_open(sizes)):
                return Agreed()
            outcome = self.probe(sizes)
            if not isinstance(outcome, Agreed) or self.sees_all:
                return outcome

    def _empty(self, move: list[Axis]) -> Outcome:
        """Runtimes are often wrong on empty tensors. Then the folder refuses those."""
        case = resized(self.job.cases, self.start, self.start.sizes | dict.fromkeys(move, 0))
        if any(not sizes[move[0]] for sizes in self.answered) or not self._is_open(case.sizes):
            return Agreed()
        alone = (axis for axis in move if self._is_open(self.start.sizes | {axis: 0}))
        is_empty = Condition.joined("or", (Condition.on(one, "== 0") for one in (move[0], *alone)))
        with self.job.watchdog.probing():
            try:
                self.job.give_truth(case)
            except Exception:
                self.job.limits.append(Limit(is_empty, "module"))
                return Agreed()
            with suppress(Trouble):  # a runtime may also hang
                if not (comparing.holds_nan(case) or comparing.first_mismatch(self.job, case)):
                    return Agreed()
        self.job.limits.append(Limit(is_empty, "wrong"))
        return Agreed()

    def _limit_to_the_tried(self) -> Outcome:
        for axis in self.axes:
            tried = [sizes[axis] for sizes in self.answered]
            self.job.limits += [
                Limit(one, "not tried") for one in outside(axis, min(tried), max(tried))
            ]
        return Agreed()

    def _still_refused(self) -> Outcome:
        """For `--check`: today's module may refuse more than the one that was verified."""
        for case in (case for case in self.refused if not self._is_open(case.sizes)):
            if versions := comparing.versions_that_answer(self.job, case):
                message = f"The module now refuses {case.title}, and {versions[0].name} answers."
                return Differed([comparing.stale("subject", message)])
        return Agreed()

    def _drain(self) -> Iterator[tuple[str, Examination]]:
        while self.queue:
            yield self.queue.popleft()

    def _begin(self) -> Outcome:
        strict = self.exported.took_second_attempt
        require_working_recorder("strict" if strict else "plain")
        if self.job.subject and (program := self.exported.program):
            sizes, method = self.job.cases[0].sizes, "strict" if strict else "plain"
            exported = Trace.of(self.exported.decisions, sizes, method, program.graph)  # type: ignore[arg-type]
            self._learn(self.job.subject, exported)
        if not all(self.start.sizes.values()):
            cause = Cause("All the inputs are empty.", "Give inputs with values.", SIZE_BRANCH)
            return NotRun(cause.message, [cause.at("other_inputs", "note")])
        for case in self.job.cases:
            self._queue_following(case)
        return Agreed()

    def examinations(self) -> Iterator[tuple[str, Examination]]:
        yield "the recorder of assumptions", self._begin
        start = self.start.sizes
        apart = [[axis] for group in self.groups for axis in group if len(group) > 1]
        # These go first: if the axes must stay equal, many other probes are not needed.
        for move in apart:
            sizes = start | dict.fromkeys(move, 1)
            yield self._title(sizes), partial(self._as_extra, sizes)
        yield from self._drain()

        # PyTorch assumes in many places that no size is 1, and does not say so.
        for move in [*self.groups, self.axes]:
            self._queue_probe(start | dict.fromkeys(move, 1))
        for move in [*self.groups, *apart]:
            self._queue_probe(start | dict.fromkeys(move, start[move[0]] + 1))
        yield from self._drain()
        for move in [*self.groups, *([self.axes] if self.groups[1:] and not self.sees_all else [])]:
            self.last_seconds = 0
            yield f"far larger sizes on {axis_text(move[0])}", partial(self._climb, move)
            yield from self._drain()

        if self.job.stored:
            if not self.job.is_first_format:
                yield "the sizes that the module refuses", self._still_refused
            return
        for case in self.refused:  # a limit that covered it may have been too wide, and is gone
            if isinstance(self.outcomes[_key(case.sizes)], Agreed) and self._is_open(case.sizes):
                yield self._title(case.sizes), partial(self._folder_refuses, case)
        for move in self.groups:
            yield f"a size of 0 on {axis_text(move[0])}", partial(self._empty, move)
        if not self.job.subject:
            yield "the range of sizes that was tried", self._limit_to_the_tried


def at_other_sizes(job: Job, exported: Exported) -> bool:
    if not exported.dynamic_axes:
        return job.ledger.examine(Topic.SIZES, "other sizes, which the folder refuses", Agreed)
    return job.ledger.examine_all(Topic.SIZES, Prober(job, exported).examinations(), _CLAIM)
