"""Record what the exporter decides from sizes and values, and at which line.

While it exports, each dynamic size is a symbol. Code that needs a plain answer, such as
`if width > 40` or `range(length)`, gets the example's. PyTorch keeps the assumption as a *guard*,
but an ONNX file has no guards, so for other sizes it silently computes something else.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch._guards import TracingContext
from torch.fx.experimental.symbolic_shapes import ShapeEnv, free_unbacked_symbols

from ...common.lines import Line, frames_of_model, line_of_frame, owner
from ...run_model import Sizes
from ..given.conditions import Axis, Condition

_SYMBOL_FILES = ("sym_node.py", "symbolic_shapes.py", "__init__.py")
# In each attempt of the exporter. The body of a loop or a branch has arguments with other names.
_INPUT_AXIS = re.compile(r"L\['(?:tensors|flat_args)'\]\[(\d+)\]\.size\(\)\[(\d+)\]")


@dataclass(frozen=True)
class Decision:
    condition: Condition | None  # what was assumed, if that is about the inputs' sizes alone
    line: Line | None
    function: str  # the PyTorch function that asked, or empty if it was plain Python
    is_number: bool  # or else a yes or no
    on_values: bool  # or else on sizes alone
    attempt: ShapeEnv  # each attempt of the exporter has its own
    symbols: frozenset[Any]  # of the sizes and values that it is about

    @property
    def is_users(self) -> bool:
        return self.line is not None and owner(self.line.innermost[0]) == "user"

    def holds_for(self, sizes: Sizes) -> bool:
        return self.condition is None or self.condition.holds(sizes)

    def __str__(self) -> str:
        return str(self.condition or "a condition on sizes")


def _axes_of(expression: Any, env: ShapeEnv, names: list[str]) -> dict[Any, Axis]:
    axes = {}
    for symbol in expression.free_symbols:
        for source in env.var_to_sources.get(symbol, [])[:1]:
            if found := _INPUT_AXIS.fullmatch(source.name):
                axes[symbol] = names[int(found[1])], int(found[2])
    return axes


def _condition(expression: Any, axes: dict[Any, Axis]) -> Condition | None:
    try:
        condition = Condition.of(expression, axes)
        condition.holds(dict.fromkeys(axes.values(), 2))
    except Exception:  # a symbol without an axis, or a function that Python lacks
        return None
    return condition


def _line(frame: FrameType) -> Line | None:
    """The exporter runs the model's code, or interprets it, or works on a node made from it."""
    interpreted = [(one.filename, one.lineno or 0) for one in TracingContext.extract_stack()]
    stored = torch.fx.traceback.get_current_meta().get("stack_trace") or ""
    return line_of_frame(frame) or Line.of(reversed(interpreted)) or Line.of_text(stored)


def _function(frame: FrameType) -> str:
    """The outermost PyTorch function between the model's line and this frame."""
    name = ""
    for one in frames_of_model(frame):
        file = Path(one.f_code.co_filename)
        if owner(str(file)) != "machinery" or "_dynamo" in file.parts:
            return name
        if one.f_code.co_name in ("__torch_function__", "__torch_dispatch__"):
            name = getattr(one.f_locals.get("func"), "__name__", name).partition(".")[0]
        elif file.name in ("functional.py", "_tensor.py") or not (
            name or file.name in _SYMBOL_FILES
        ):
            name = one.f_code.co_name
    return name


@contextmanager
def recording(names: list[str], *, keep_symbols: bool = False) -> Iterator[list[Decision]]:
    """`names` are the inputs'. `keep_symbols` lets a size stay a symbol after it was frozen.

    PyTorch has no public way to see each decision with its stack, so this wraps private methods.
    """
    decisions: list[Decision] = []
    evaluate, expect = ShapeEnv.evaluate_sym_node, ShapeEnv.guard_or_defer_runtime_assert
    conditions: dict[tuple[ShapeEnv, Any], Condition | None] = {}
    answering: list[Any] = []  # PyTorch stores its answer to a question as a check

    def note(env: ShapeEnv, assumed: Any, *, is_number: bool, on_values: bool) -> None:
        if (env, assumed) not in conditions:
            conditions[env, assumed] = _condition(assumed, _axes_of(assumed, env, names))
        frame = sys._getframe(2)
        decisions.append(
            Decision(
                conditions[env, assumed],
                _line(frame),
                _function(frame),
                is_number,
                on_values,
                env,
                frozenset(assumed.free_symbols),
            )
        )

    def record_check(env: ShapeEnv, asked: Any, *more: Any, **options: Any) -> Any:
        """For what PyTorch requires of sizes, such as that two can be added."""
        if asked.free_symbols and not free_unbacked_symbols(asked) and not answering:
            is_met = bool(asked.xreplace(env.backed_var_to_val))
            note(env, asked if is_met else sympy.Not(asked), is_number=False, on_values=False)
            if not is_met:  # PyTorch would put the error off, or raise one of its own
                return False
        return expect(env, asked, *more, **options)

    def record(env: ShapeEnv, node: Any, *more: Any, **options: Any) -> Any:
        asked = node.expr
        if not asked.free_symbols:
            return evaluate(env, node, *more, **options)
        on_values = bool(free_unbacked_symbols(asked))
        has_default = options.get("fallback_value") is not None
        if on_values and (has_default or env._maybe_evaluate_static(asked) is not None):
            return evaluate(env, node, *more, **options)

        is_number = not node.is_bool()
        if keep_symbols and is_number and not on_values:
            answer = node.hint
        else:
            answering.append(asked)
            try:
                answer = evaluate(env, node, *more, **options)
            finally:
                answering.pop()
        if is_number:
            condition = sympy.Eq(asked, answer, evaluate=False)
        else:
            condition = asked if answer else sympy.Not(asked)
        note(env, condition, is_number=is_number, on_values=on_values)
        return answer

    with (
        mock.patch.object(ShapeEnv, "evaluate_sym_node", record),
        mock.patch.object(ShapeEnv, "guard_or_defer_runtime_assert", record_check),
    ):
        yield decisions
