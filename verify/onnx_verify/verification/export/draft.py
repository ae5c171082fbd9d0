"""The export has failed. Find every line that is in its way, and not only the first.

PyTorch's draft mode carries the example's real values along, so it can answer a question about
values and go on. Where even that stops, each submodule is drafted alone, with its real inputs.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
import torch._functorch.config
from torch import nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from ...common.findings import Cause, Finding, Severity
from ...common.lines import Line, line_of_error, line_of_frame, owner
from ..given.cases import Axes, Case, differing_axes, tensors_in, with_tensors
from ..user_code.calling import Flat, Model
from .exporting import shapes_argument
from .known_causes import (
    CAUGHT_ERROR,
    NUMPY,
    SCRIPTED,
    SIZE_TO_NUMPY,
    VALUES_TO_PYTHON,
    gist,
    of_decision,
    of_export,
)
from .mending import mended_exporter
from .observing import line_of_caught_error, lines_that_call_numpy
from .recorder import Decision, recording
from .rewrites import Rewritten

_MOST_SUBMODULES = 30
_RULED_OUT = "It is not a decision on a value, a frozen size or NumPy: a draft met none of those."


@dataclass
class Draft:
    obstacles: dict[Line | None, Cause] = field(default_factory=dict)
    # The exporter's second attempt often gets past len() and int(), so these may be harmless.
    conversions: dict[Line | None, Cause] = field(default_factory=dict)
    mere_symptoms: set[Line] = field(default_factory=set)  # of an obstacle on an earlier line
    is_whole: bool = True  # it followed the sizes to the end


class _Exits(TorchFunctionMode):
    """Notes where tensors leave PyTorch. NumPy gets the example's values."""

    def __init__(self) -> None:
        super().__init__()
        self.to_numpy: list[Line | None] = []
        self.lengths: list[Line | None] = []
        self.to_python: dict[Any, Line | None] = {}  # by the symbol of each number

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.__len__:
            self.lengths.append(line_of_frame(sys._getframe(1)))
        if func in (torch.Tensor.numpy, torch.Tensor.__array__):
            self.to_numpy.append(line_of_frame(sys._getframe(1)))
            real = getattr(args[0], "real_tensor", args[0])
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                return real.detach().numpy().copy()
        result = func(*args, **(kwargs or {}))
        if func in (torch.Tensor.tolist, torch.Tensor.item):
            symbols = [one.node.expr for one in tree_leaves(result) if hasattr(one, "node")]
            self.to_python |= dict.fromkeys(symbols, line_of_frame(sys._getframe(1)))
        return result


class _Watched(nn.Module):
    def __init__(self, flat: Flat, exits: _Exits) -> None:
        super().__init__()
        self.flat, self.exits = Rewritten(flat), exits

    def forward(self, *tensors: torch.Tensor) -> Any:
        with self.exits:
            return self.flat(*tensors)


def _is_obstacle(decision: Decision, cases: list[Case], has_left_pytorch: bool) -> bool:
    """What comes back from NumPy has fixed sizes, and PyTorch's functions then freeze others."""
    if decision.on_values:
        return True
    if decision.function and (has_left_pytorch or not decision.is_number):
        return False
    return not all(decision.holds_for(case.sizes) for case in cases)


def _draft(flat: Flat, cases: list[Case], axes: Axes, numpy_lines: set[Line | None]) -> Draft:
    draft, exits, example = Draft(), _Exits(), cases[0]
    shapes = shapes_argument(example, dict.fromkeys(axes, torch.export.Dim.AUTO))
    with (
        mended_exporter(),
        torch._functorch.config.patch(fake_tensor_propagate_real_tensors=True),
        recording(list(example.tensors), keep_symbols=True) as decisions,
    ):
        try:
            tensors = tuple(tensor.clone() for tensor in example.tensors.values())
            torch.export.export(_Watched(flat, exits), tensors, dynamic_shapes=shapes)
        except Exception:  # a draft's own error need not be one of the real export
            draft.is_whole = False

    draft.obstacles = dict.fromkeys(exits.to_numpy, NUMPY)
    draft.is_whole &= not exits.to_numpy
    for decision in decisions:
        if decision.line and _is_obstacle(decision, cases, bool(exits.to_numpy)):
            origins = [exits.to_python[one] for one in decision.symbols & exits.to_python.keys()]
            if origins and decision.is_number and decision.function:
                draft.obstacles.setdefault(origins[0], VALUES_TO_PYTHON)
                draft.mere_symptoms.add(decision.line)
                continue
            is_conversion = decision.is_number and decision.line in exits.lengths
            found = draft.conversions if is_conversion else draft.obstacles
            is_for_numpy = (
                decision.is_number and not decision.on_values and decision.line in numpy_lines
            )
            found.setdefault(
                decision.line, SIZE_TO_NUMPY if is_for_numpy else of_decision(decision)
            )
    return draft


def _drafted(
    model: Model, flat: Flat, cases: list[Case], axes: Axes, numpy_lines: Iterable[Line | None] = ()
) -> Draft:
    with model.trial():
        return model.exporting(lambda: _draft(flat, cases, axes, {*numpy_lines}))


def _calls_of(modules: list[nn.Module], model: Model, case: Case) -> dict[nn.Module, Any]:
    """The arguments of each module's first call."""
    calls: dict[nn.Module, Any] = {}

    def note(module: nn.Module, args: Any, kwargs: Any) -> None:
        given = {f"argument_{place}": value for place, value in enumerate(args)} | kwargs
        if module not in calls:
            with suppress(Exception):  # an argument that cannot be copied
                calls[module] = with_tensors(case.title, given), len(args)

    with model.trial(), ExitStack() as hooks:
        for module in modules:
            hooks.enter_context(module.register_forward_pre_hook(note, with_kwargs=True))
        model.call(case.tensors)
    return calls


def _submodules_alone(model: Model, cases: list[Case]) -> Iterator[Draft]:
    """One module of each class, unless PyTorch itself made the class."""
    classes = {type(module): module for module in reversed(model.modules[1:])}
    codes = {one: getattr(kind.forward, "__code__", None) for kind, one in classes.items()}
    own = [one for one, code in codes.items() if code and owner(code.co_filename) != "machinery"]
    first, *others = (_calls_of(own[-_MOST_SUBMODULES:], model, case) for case in cases)
    for module, (example, in_order) in first.items():
        parts = [
            Case("", tensors_in(calls[module][0])) for calls in [first, *others] if module in calls
        ]
        parts = [part for part in parts if part.sizes.keys() == parts[0].sizes.keys()]
        yield _drafted(model, Flat(module, example, in_order, None), parts, differing_axes(parts))


def exits_to_numpy(model: Model, cases: list[Case], axes: Axes) -> list[Finding]:
    obstacles = _drafted(model, model.flat, cases, axes).obstacles
    return [one.at(line or model.setting) for line, one in obstacles.items() if one is NUMPY]


def explain_failure(error: Exception, model: Model, cases: list[Case], axes: Axes) -> list[Finding]:
    """`cases` starts with the example."""
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules):
        return [SCRIPTED.at(model.setting, evidence=f"PyTorch says: {gist(error)}")]
    drafts = [_drafted(model, model.flat, cases, axes, lines_that_call_numpy(model, cases[0]))]
    if not drafts[0].is_whole:
        drafts += _submodules_alone(model, cases)

    obstacles: dict[Any, Finding] = {}
    conversions: dict[Any, tuple[Line, Cause]] = {}
    for draft in drafts:
        for line, cause in draft.obstacles.items():
            obstacles.setdefault(line and line.innermost, cause.at(line or model.setting))
        for line, cause in draft.conversions.items():
            if line:
                conversions.setdefault(line.innermost, (line, cause))

    # An error without a line, such as "a static shape was inferred", sums up the lines found here.
    line = line_of_error(error)
    is_module_stack = "Unexpected key" in gist(error)  # PyTorch's words when it has lost track
    if is_module_stack and (caught := line_of_caught_error(model, cases[0])):
        obstacles[caught.innermost] = CAUGHT_ERROR.at(caught)
    is_news = line and line not in drafts[0].mere_symptoms
    if is_news or not (obstacles or conversions):
        ruled_out = _RULED_OUT if drafts[0].is_whole and not (obstacles or conversions) else ""
        finding = of_export(error, line, ruled_out).at(line or model.setting)
        obstacles = {line and line.innermost: finding} | obstacles
    severity: Severity = "note" if obstacles else "fault"
    rest = (pair for place, pair in conversions.items() if place not in obstacles)
    return [*obstacles.values(), *(cause.at(line, severity) for line, cause in rest)]
