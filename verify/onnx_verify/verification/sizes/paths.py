"""The paths through each model's code that are known so far. A new one brings new assumptions."""

from ...common.findings import Cause
from ...common.lessons import SIZE_BRANCH
from ..export.exporting import Exported
from ..given.cases import Case
from ..user_code.calling import Model
from ..verdict.ledger import Agreed, NotRun, Outcome
from ..verdict.trouble import Trouble
from .space import ADD_AN_INPUT, Space, Unsettled
from .tracing import Method, Trace, trace

MOST_TRACES = 40


class Paths:
    def __init__(self, space: Space, exported: Exported) -> None:
        self.space, self.job, self.exported = space, space.job, exported
        self.traces: dict[Model, list[Trace]] = {model: [] for model in self.job.models}
        self.queued: set[object] = set()
        self.sees_all = self.job.subject is not None  # is each branch of the truth in a trace?

    def learn(self, model: Model, found: Trace) -> None:
        """Queue its new assumptions. PyTorch's last ones go first, as they often imply others."""
        known = {number for one in self.traces[model] for number in one.numbers}
        self.traces[model].append(found)
        if not self.job.subject and not found.error:  # a file has no decisions of its own to blame
            self.exported.decisions += [
                one.decision for one in found.assumptions if one.is_branch or one.decision.is_number
            ]
        branches = [one for one in found.assumptions if one.is_branch]
        for one in [*branches, *(a for a in found.assumptions[::-1] if not a.is_branch)]:
            key = one.decision.line if one.decision.is_number else one.condition, one.path
            if (key, one.is_branch) not in self.queued:
                self.queued.add((key, one.is_branch))
                self.space.waiting.append(Unsettled(one, found))
        if len(self.traces[model]) > 1:
            self._queue_beyond(found, found.numbers - known)
        for axis in (axis for one in found.ones for axis in one.axes if not found.error):
            group = next(group for group in self.space.groups if axis in group)
            self.space.waiting.append(
                found.sizes | {one: self.space.start.sizes[one] for one in group}
            )

    def _queue_beyond(self, found: Trace, numbers: set[int]) -> None:
        """A branch such as x[:, :1000] may change nothing until a size passes its number."""
        for group in self.space.groups:
            for number in sorted(numbers):
                sizes = found.sizes | dict.fromkeys(group, number + 1)
                is_on_path = all(one.holds(sizes) for one in found.branches)
                is_involved = any(one.axes & {*group} for one in found.branches)
                if found.sizes[group[0]] <= number < 2**31 and is_involved and is_on_path:
                    self.space.waiting.append(sizes)

    def trace(self, model: Model, case: Case, method: Method) -> Trace:
        if sum(map(len, self.traces.values())) >= MOST_TRACES:
            raise Trouble(f"The model has more than {MOST_TRACES} paths.", ADD_AN_INPUT)
        return trace(model, case, self.space.axes, method)

    def method_for(self, model: Model) -> Method:
        return self.traces[model][0].method if self.traces[model] else "plain"

    def follow(self, model: Model, case: Case) -> Outcome:
        """For sizes that the module answers: is their path through the code known?"""
        known = (one for one in self.traces[model] if not one.error or one.method == "draft")
        if any(all(branch.holds(case.sizes) for branch in one.branches) for one in known):
            return Agreed()
        methods: list[Method] = [self.method_for(model), "strict", "draft"]
        for method in dict.fromkeys(methods):
            if not (found := self.trace(model, case, method)).error:
                break
        self.learn(model, found)
        hides_branches = found.error or any(
            one.is_branch and one.decision.is_number for one in found.assumptions
        )
        self.sees_all &= not hides_branches
        if not found.error:
            return Agreed()
        because = f"{model.setting} cannot be traced to its end, so they are not known."
        cause = Cause(f"On {case.title}, {because}", ADD_AN_INPUT, SIZE_BRANCH)
        # An original need not be exportable. Far sizes are tried in place of its branches.
        is_needed = model is self.job.subject
        notes = [cause.at(model.setting, "note")] if is_needed else []
        return NotRun(because, notes, is_needed)
