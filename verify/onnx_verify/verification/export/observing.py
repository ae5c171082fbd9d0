"""Watch an ordinary call of the model, for what the exporter's own errors do not show."""

import sys
from contextlib import ExitStack
from types import FrameType
from typing import Any

from torch import Tensor, nn, squeeze
from torch.overrides import TorchFunctionMode

from ...common.lines import Line, line_of_frame, owner
from ..given.cases import Case
from ..user_code.calling import Model


def lines_that_call_numpy(model: Model, case: Case) -> set[Line | None]:
    found = set()

    def on_call(frame: FrameType, event: str, function: Any) -> None:
        if event == "call":  # of a Python function, whose own frame this is
            module, caller = frame.f_globals.get("__name__"), frame.f_back
        else:
            module, caller = event == "c_call" and function.__module__, frame
        is_numpy = str(module).partition(".")[0] == "numpy"
        if is_numpy and caller and owner(caller.f_code.co_filename) != "machinery":
            found.add(line_of_frame(caller))

    before = sys.getprofile()
    sys.setprofile(on_call)
    try:
        model.first_call(case.tensors)
    finally:
        sys.setprofile(before)
    return found


def line_of_caught_error(model: Model, case: Case) -> Line | None:
    """Where a submodule is called that raises, although the whole call succeeds."""
    unfinished: list[tuple[nn.Module, Line | None]] = []

    def on_start(module: nn.Module, _arguments: object) -> None:
        unfinished.append((module, line_of_frame(sys._getframe(1))))

    def on_success(module: nn.Module, _arguments: object, _result: object) -> None:
        del unfinished[max(place for place, (one, _) in enumerate(unfinished) if one is module)]

    with model.trial(), ExitStack() as hooks:
        for module in model.modules[1:]:
            hooks.enter_context(module.register_forward_pre_hook(on_start))
            hooks.enter_context(module.register_forward_hook(on_success))
        model.call(case.tensors)
    return unfinished[0][1] if unfinished else None


class _Squeezes(TorchFunctionMode):
    def __init__(self, model: Model, case: Case) -> None:
        super().__init__()
        self.removed: list[tuple[Line | None, int]] = []  # the number of axes, for each call
        with model.trial():
            model.call_with({name: one.clone() for name, one in case.tensors.items()}, self)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_squeeze = args and func in (Tensor.squeeze, Tensor.squeeze_, squeeze)
        before, result = is_squeeze and args[0].ndim, func(*args, **(kwargs or {}))
        if is_squeeze:
            self.removed.append((line_of_frame(sys._getframe(1)), before - result.ndim))
        return result


def lines_that_lose_an_axis(model: Model, right: Case, wrong: Case) -> list[Line]:
    pairs = zip(_Squeezes(model, right).removed, _Squeezes(model, wrong).removed, strict=False)
    return [one[0] for one, other in pairs if one[0] and one[0] == other[0] and one != other]
