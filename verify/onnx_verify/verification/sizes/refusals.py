"""Learn the limits of the folder: above all, the sizes that the module itself refuses."""

from contextlib import suppress

from ...common.findings import Cause
from ...common.lessons import DYNAMIC_AXES
from ...run_model import Sizes
from ..agreement.judging import first_mismatch, holds_nan, stale, versions_that_answer
from ..given.cases import Case
from ..given.conditions import Axis, Condition
from ..given.limits import Kind, Limit, narrowed, outside, unequal
from ..user_code.calling import Model
from ..verdict.ledger import Agreed, Differed, NotRun, Outcome
from ..verdict.trouble import Trouble
from .paths import Paths
from .resizing import count_values
from .space import FEW_VALUES
from .thresholds import is_due_to_sizes, is_refused, threshold


class Refusals:
    def __init__(self, paths: Paths, reference: Model) -> None:
        self.paths, self.space, self.job, self.reference = paths, paths.space, paths.job, reference

    def ties(self, sizes: Sizes, kind: Kind = "wrong") -> bool:
        """Axes that were always equal may have to stay so, unless the user's code compares them."""
        untied = [group for group in self.space.groups if len({sizes[axis] for axis in group}) > 1]
        traces = [one for traces in self.paths.traces.values() for one in traces]
        is_compared = any(one.compares(group, sizes) for one in traces for group in untied)
        has_its_limits = self.job.stored and not self.job.is_first_format
        if not untied or is_compared or has_its_limits:
            return False
        self.job.limits += [Limit(unequal(group), kind) for group in untied]
        return True

    def _refusal(self, case: Case, error: Exception) -> Condition | None:
        """For which sizes does the module raise this error?"""
        method = self.paths.method_for(self.reference)
        found = self.paths.trace(self.reference, case, "strict" if method == "strict" else "plain")
        conditions = found.refusal(error)
        traced = Condition.joined("and", conditions) if conditions else None
        if traced and any(
            traced.holds(one) and 1 not in one.values() for one in self.space.answered
        ):
            traced = None
        if traced or not found.error:
            self.paths.learn(self.reference, found)
        if traced and not found.ones:
            return traced
        if not (beyond := threshold(self.job, self.space.start, self.space.groups, case)):
            return traced
        # It was measured on this path. Behind another branch, the module may take such sizes.
        elsewhere = (one for one in found.branches if not one.axes <= beyond.axes)
        return Condition.joined("and", [*elsewhere, beyond])

    def _challenge(self, limit: Limit) -> None:
        """Look for sizes that it refuses and the module takes, such as a 1 that is broadcast."""
        for move in [*self.space.groups, *([axis] for axis in self.space.axes)]:
            now = limit.example[move[0]]
            for size in sorted({1, self.space.start.sizes[move[0]], now + 1, 2 * now} - {now}):
                sizes = limit.example | dict.fromkeys(move, size)
                is_inside = limit.refuses.holds(sizes) and count_values(sizes) <= FEW_VALUES
                if is_inside and not is_refused(self.job, self.space.case(sizes)):
                    self.space.waiting.append(sizes)

    def learn_from(self, case: Case, error: Exception) -> Outcome:
        refusal = None
        with suppress(Trouble):  # then no limit is found, and the runtimes must refuse it
            refusal = self._refusal(case, error) if self.space.is_open(case.sizes) else None
        if refusal:
            self.job.limits.append(limit := Limit(refusal, "module", case.sizes))
            for sizes in self.space.answered:
                self.job.limits = narrowed(self.job.limits, sizes)
            self._challenge(limit)
        self.space.refused.append(case)
        return self.folder_refuses(case)

    def folder_refuses(self, case: Case) -> Outcome:
        """For inputs that the module refuses. Without a limit, each runtime must fail by itself."""
        is_answered = self.space.is_open(case.sizes) and versions_that_answer(self.job, case)
        if not is_answered or self.ties(case.sizes):
            return Agreed()
        if self.job.is_first_format or not is_due_to_sizes(self.job, self.space.start, case):
            return NotRun("The module refuses the inputs that verify made.", is_needed=False)
        cause = Cause(
            f"The module refuses {case.title}, and the file answers them. verify found no rule by "
            "which the folder could refuse all such sizes.",
            "Assert at the start of forward what the sizes must be, or declare their bounds in "
            "dynamic_shapes with torch.export.Dim.",
            DYNAMIC_AXES,
        )
        return NotRun("No limit on sizes fits.", [cause.at(self.reference.setting, "note")])

    def of_empty(self, move: list[Axis]) -> Outcome:
        """Runtimes are often wrong on empty tensors. Then the folder refuses those."""
        case = self.space.case(self.space.start.sizes | dict.fromkeys(move, 0))
        if any(not sizes[move[0]] for sizes in self.space.answered) or not self.space.is_open(
            case.sizes
        ):
            return Agreed()
        alone = (axis for axis in move if self.space.is_open(self.space.start.sizes | {axis: 0}))
        is_empty = Condition.joined("or", (Condition.on(one, "== 0") for one in (move[0], *alone)))
        with self.job.watchdog.probing():
            try:
                self.job.give_truth(case)
            except Exception:
                self.job.limits.append(Limit(is_empty, "module"))
                return Agreed()
            with suppress(Trouble):  # a runtime may also hang
                if not (holds_nan(case) or first_mismatch(self.job, case)):
                    return Agreed()
        self.job.limits.append(Limit(is_empty, "wrong"))
        return Agreed()

    def limit_to_the_tried(self) -> Outcome:
        for axis in self.space.axes:
            tried = [sizes[axis] for sizes in self.space.answered]
            self.job.limits += [
                Limit(one, "not tried") for one in outside(axis, min(tried), max(tried))
            ]
        return Agreed()

    def still_refused(self) -> Outcome:
        """For `--check`: today's module may refuse more than the one that was verified."""
        for case in (case for case in self.space.refused if not self.space.is_open(case.sizes)):
            if versions := versions_that_answer(self.job, case):
                message = f"The module now refuses {case.title}, and {versions[0].name} answers."
                return Differed([stale("subject", message)])
        return Agreed()
