"""A condition on the inputs' sizes, in a form that the folder can evaluate too."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sympy
from torch.utils._sympy.printers import PythonPrinter

from ...run_model import Sizes, condition

Axis = tuple[str, int]  # an input's name, and a place in its shape


class _Printer(PythonPrinter):
    """PyTorch's own, without the calls that need PyTorch, and with an axis for each symbol."""

    def __init__(self, axes: Mapping[Any, Axis]) -> None:
        super().__init__()
        self.axes = axes

    def _print_Symbol(self, symbol: Any) -> str:
        return size_code(self.axes[symbol])

    def _print_Not(self, expr: Any) -> str:
        return f"(not ({self._print(expr.args[0])}))"

    def _print_ToFloat(self, expr: Any) -> str:
        return f"float({self._print(expr.args[0])})"

    def _helper_sqrt(self, expr: Any) -> str:
        return f"math.sqrt({self._print(expr)})"


def size_code(axis: Axis) -> str:
    return f"size[{axis[0]!r}, {axis[1]}]"


@dataclass(frozen=True)
class Condition:
    code: str  # Python, such as "size['x', 1] <= 40"
    axes: frozenset[Axis]
    numbers: frozenset[int] = field(default=frozenset(), compare=False)
    order: str = field(default="", compare=False)  # for a == b or a != b, the code of a < b

    @classmethod
    def of(cls, expression: Any, axes: Mapping[Any, Axis]) -> "Condition":
        """From sympy. `axes` has the axis for each symbol."""
        code = _Printer(axes).doprint
        is_equation = isinstance(expression, sympy.Eq | sympy.Ne)
        order = " < ".join(f"({code(side)})" for side in expression.args) if is_equation else ""
        numbers = frozenset(abs(int(one)) for one in expression.atoms(sympy.Integer, sympy.Float))
        return cls(code(expression), frozenset(axes.values()), numbers, order)

    @classmethod
    def on(cls, axis: Axis, rest: str, *others: Axis) -> "Condition":
        return cls(f"{size_code(axis)} {rest}", frozenset([axis, *others]))

    @classmethod
    def joined(cls, word: str, parts: Iterable["Condition"]) -> "Condition":
        parts = list(dict.fromkeys(parts))
        code = f" {word} ".join(f"({part.code})" if parts[1:] else part.code for part in parts)
        return cls(code, frozenset().union(*(part.axes for part in parts)))

    @cached_property
    def _function(self) -> Any:
        return condition(self.code)

    def holds(self, sizes: Sizes) -> bool:
        return bool(self._function(sizes))

    def __str__(self) -> str:
        text = self.code
        for axis in self.axes:
            text = text.replace(size_code(axis), f"{axis[0]}.shape[{axis[1]}]")
        return re.sub(r"\(-(\d+)\) \+ (\w+\.shape\[\d+\])(?! ?[*/%])", r"\2 - \1", text)
