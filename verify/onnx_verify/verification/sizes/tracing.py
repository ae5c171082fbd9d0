"""The conditions on sizes that a model meets on one path through its code."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
import torch._functorch.config
from torch.export import Dim
from torch.fx.experimental import _config as shape_settings

from ...common.lines import line_of_error
from ...run_model import Sizes
from ..export.exporting import shapes_argument
from ..export.known_causes import gist
from ..export.mending import mended_exporter
from ..export.recorder import Decision, recording
from ..export.rewrites import Rewritten
from ..given.cases import Case
from ..given.conditions import Axis, Condition
from ..user_code.calling import Flat, Model
from ..verdict.trouble import Trouble, in_error

TESTED_PYTORCH = ("2.11", "2.14")
# The exporter's first attempt, its second, and one that knows the example's values.
Method = Literal["plain", "strict", "draft"]


@dataclass(frozen=True)
class Assumption:
    decision: Decision
    condition: Condition | None  # None if it cannot be evaluated
    path: tuple[Condition, ...]  # the branches that lead to it

    @property
    def is_branch(self) -> bool:
        """In the model's own Python, and not inside one of PyTorch's functions."""
        return not self.decision.function


@dataclass
class Trace:
    sizes: Sizes
    assumptions: list[Assumption]
    method: Method
    error: Exception | None = None
    numbers: set[int] = field(default_factory=set)  # the whole numbers in its graph
    ones: tuple[Condition, ...] = ()  # a size of 1 is traced as a fixed one
    last: Decision | None = None

    @classmethod
    def of(
        cls,
        decisions: list[Decision],
        sizes: Sizes,
        method: Method,
        graph: Any,
        ones: tuple[Condition, ...] = (),
    ) -> "Trace":
        assumptions: dict[object, Assumption] = {}
        path = ones
        for decision in (one for one in decisions if not one.on_values):
            # Inside its functions, PyTorch may take a size of 1 for a larger one.
            condition = decision.condition if decision.holds_for(sizes) else None
            if decision.function and condition != decision.condition:
                continue
            key = condition or decision.line, not decision.function
            one = assumptions.setdefault(key, Assumption(decision, condition, path))
            if one.is_branch and condition and not decision.is_number and condition not in path:
                path += (condition,)
        return cls(sizes, list(assumptions.values()), method, None, _numbers_in(graph), ones)

    @property
    def conditions(self) -> list[Condition]:
        return [one.condition for one in self.assumptions if one.condition]

    @property
    def branches(self) -> list[Condition]:
        """All that selects this path."""
        own = (one for one in self.assumptions if one.is_branch and not one.decision.is_number)
        return [*self.ones, *(one.condition for one in own if one.condition)]

    def compares(self, axes: list[Axis], sizes: Sizes) -> bool:
        """Does the user's own code compare two of these axes, and branch off for these sizes?"""
        users = (one for one in self.assumptions if one.is_branch and one.decision.is_users)
        conditions = (one.condition for one in users if one.condition)
        return any(len(one.axes & {*axes}) > 1 and not one.holds(sizes) for one in conditions)

    def refusal(self, error: Exception) -> list[Condition]:
        """The conditions under which the model raises this error. Empty if they are not known."""
        line = line_of_error(error)
        if not self.error or self.method == "draft" or not line:
            return []
        is_same_kind = self.method == "strict" or isinstance(self.error, type(error))
        traced = line_of_error(self.error)
        if not (is_same_kind and traced and traced.innermost == line.innermost):
            return []
        if any(one.is_branch and one.decision.is_number for one in self.assumptions):
            return []  # what Python then does with the number is not recorded
        if self.last and self.last.line == traced:
            return [*self.branches, self.last.condition] if self.last.condition else []
        return self.branches


def _numbers_in(graph: Any) -> set[int]:
    arguments = [(node.args, node.kwargs) for node in graph.nodes] if graph else []
    return {abs(one) for one in torch.utils._pytree.tree_leaves(arguments) if type(one) is int}


def _trace(flat: Flat, case: Case, axes: list[Axis], method: Method) -> Trace:
    ones = tuple(Condition.on(axis, "== 1") for axis in axes if case.sizes[axis] == 1)
    shapes = shapes_argument(case, {one: Dim.AUTO for one in axes if case.sizes[one] != 1})
    graph = failure = None
    with (
        mended_exporter(),
        shape_settings.patch(backed_size_oblivious=True),  # type: ignore[attr-defined]
        torch._functorch.config.patch(fake_tensor_propagate_real_tensors=method == "draft"),
        recording(list(case.tensors), keep_symbols=method == "draft") as decisions,
    ):
        try:
            graph = torch.export.export(
                Rewritten(flat),
                tuple(tensor.clone() for tensor in case.tensors.values()),
                dynamic_shapes=shapes,
                strict=method == "strict",
                prefer_deferred_runtime_asserts_over_guards=True,
            ).graph
        except (Exception, SystemExit) as error:
            if in_error(error):
                raise
            failure = error if isinstance(error, Exception) else RuntimeError(error)
    found = Trace.of(decisions, case.sizes, method, graph, ones)
    found.error, found.last = failure, decisions[-1] if decisions else None
    return found


def trace(model: Model, case: Case, axes: list[Axis], method: Method) -> Trace:
    """As far as it gets. Except in a draft, no tensor has values, so large sizes cost nothing."""
    ordered = Case(case.title, {name: case.tensors[name] for name in model.flat.names})
    with model.trial():
        return model.exporting(lambda: _trace(model.flat, ordered, axes, method))


def require_working_recorder(method: Method) -> None:
    """It rests on private parts of PyTorch. If they change, it may hear nothing, in silence."""
    # Compiled under another file's name, because lines of verify itself are never a model's.
    branch = eval(compile("lambda x: x + 1 if x.shape[1] > 40 else x - 1", "<known>", "eval"), {})
    case = Case("a known branch", {"x": torch.zeros(2, 5)})
    flat = Flat(branch, case.tensors, 0, None)
    try:
        found = _trace(flat, case, [("x", 1)], method)
        heard, error = found.branches, found.error
    except (AttributeError, ImportError, TypeError) as lacking:  # a private part has changed
        heard, error = [], lacking
    failure = "It missed a known branch, so it would miss yours too."
    if error:
        failure = f"It fails on a known branch ({gist(error)})."
    answers = [[one.holds({("x", 0): 2, ("x", 1): size}) for size in (40, 41)] for one in heard]
    if error or answers != [[True, False]]:
        raise Trouble(
            f"With PyTorch {torch.__version__}, verify cannot hear what the exporter assumes about "
            f"sizes. {failure}",
            f"Use a release of PyTorch from {TESTED_PYTORCH[0]} to {TESTED_PYTORCH[1]}.",
        )
