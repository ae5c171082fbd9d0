"""Does the model write into an argument? PyTorch's caller sees that. A file's caller never does."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ...common.findings import Cause, Finding
from ...common.lessons import TRACING
from ...common.lines import Line, line_after_which
from ..given.cases import Case
from ..given.nesting import Tensors
from ..user_code.calling import Model, alike
from ..user_code.snapshot import same_values


class _AfterEachOperator(TorchDispatchMode):
    def __init__(self, action: Callable[[], object]) -> None:
        super().__init__()
        self.action = action

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.action()
        return result


def _copies(tensors: Tensors) -> Tensors:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _afterwards(model: Model, tensors: Tensors) -> Tensors:
    given = _copies(tensors)
    with model.trial():
        model.call_with(given)
    return given


def _is_only_for_the_caller(model: Model, case: Case, name: str) -> bool:
    """Is the result the same if the write is undone at once? Then it has no other purpose."""
    given = _copies(case.tensors)
    with suppress(Exception), model.trial():
        with _AfterEachOperator(partial(given[name].copy_, case.tensors[name])):
            undone = model.call_with(given)
        return alike(undone, model.first_call(case.tensors))
    return False


def _stores_other_inputs(model: Model, case: Case, name: str) -> bool:
    """A cache, even an empty one, fills with values from the other inputs. `x *= mask` does not."""
    empty = case.tensors | {name: torch.zeros_like(case.tensors[name])}
    changed = {
        other: 2 * tensor + 1 if tensor.is_floating_point() else tensor.roll(1)
        for other, tensor in case.tensors.items()
        if other != name and tensor.dtype != torch.bool
    }
    with suppress(Exception):
        first, second = (_afterwards(model, one)[name] for one in (empty, empty | changed))
        return not same_values(first, second)
    return False


def _line_that_writes(model: Model, case: Case, name: str) -> Line | None:
    given = _copies(case.tensors)
    with model.trial():
        call = partial(model.call_with, given)
        return line_after_which(lambda: not same_values(given[name], case.tensors[name]), call)


def _judge(model: Model, case: Case, name: str) -> Finding:
    line = _line_that_writes(model, case, name) or model.setting
    message = (
        f"{model.setting} writes into its argument '{name}' in place, and does not return it. "
        "The file never changes its caller's arrays."
    )
    if _is_only_for_the_caller(model, case, name) or _stores_other_inputs(model, case, name):
        fix = (
            "Return the new value as one more output, which the caller passes to the next call. "
            "If no caller needs it, write into a .clone() of the argument."
        )
        return Cause(f"{message} So what is stored there is lost.", fix, TRACING).at(line)
    fix = "That is harmless, unless your program reads the argument after the call."
    return Cause(message, fix, TRACING).at(line, "note")


def writes_into_arguments(model: Model, cases: list[Case]) -> list[Finding]:
    findings: dict[str, Finding] = {}
    for case in cases:
        given = _copies(case.tensors)
        with model.trial():
            outputs = model.call_with(given).values()
        for name, tensor in given.items():
            if name in findings or same_values(tensor, case.tensors[name]):
                continue
            if not any(np.array_equal(output, tensor.numpy()) for output in outputs):
                findings[name] = _judge(model, case, name)
    return list(findings.values())
