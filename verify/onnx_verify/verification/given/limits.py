"""The sizes that the folder refuses, each with its reason."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import sympy

from ...common.findings import WrongCall
from ...run_model import Record, Sizes
from .cases import Axes, Case
from .conditions import Axis, Condition, size_code

_REASONS = {
    "module": "The PyTorch module refuses such sizes too",
    "declared": "That is outside what dynamic_shapes declares",
    "not tried": "The file was not tried at such sizes",
    "wrong": "The file would not give the module's answer",
}
Kind = Literal["module", "declared", "not tried", "wrong"]


@dataclass(frozen=True)
class Limit:
    refuses: Condition
    kind: Kind
    example: Sizes = field(default_factory=dict, compare=False)  # that the module has refused

    def record(self) -> Record:
        return {
            "refuses": self.refuses.code,
            "kind": self.kind,
            "inputs": sorted({name for name, _ in self.refuses.axes}),
            "why": f"Sizes with {self.refuses} are refused. {_REASONS[self.kind]}.",
        }

    @classmethod
    def of_record(cls, record: Record) -> "Limit":
        return cls(Condition(record["refuses"], frozenset()), record["kind"])

    def __str__(self) -> str:
        return f"It refuses {self.refuses}. {_REASONS[self.kind]}."


def narrowed(limits: list[Limit], answered: Sizes) -> list[Limit]:
    """No limit may say that the module refuses sizes which it has answered."""
    kept = []
    for limit in limits:
        ones = [a for a in sorted(limit.refuses.axes) if answered[a] == 1 != limit.example.get(a)]
        if limit.kind != "module" or not limit.refuses.holds(answered):
            kept.append(limit)
        elif ones:  # a size of 1 is broadcast
            larger = Condition.joined("or", (Condition.on(axis, "!= 1") for axis in ones))
            narrower = Condition.joined("and", [limit.refuses, larger])
            kept.append(Limit(narrower, "module", limit.example))
    return kept


def unequal(axes: list[Axis]) -> Condition:
    pairs = itertools.pairwise(axes)
    return Condition.joined("or", (Condition.on(a, f"!= {size_code(b)}", b) for a, b in pairs))


def outside(axis: Axis, least: int, most: Any) -> Iterator[Condition]:
    if least > 0:
        yield Condition.on(axis, f"< {least}")
    if isinstance(most, int):
        yield Condition.on(axis, f"> {most}")


def _derived(axis: Axis, dim: Any, axes: Axes) -> Iterator[Condition]:
    """For a Dim such as 4 * frames + 1."""
    offset, step = dim.fn(0), dim.fn(1) - dim.fn(0)
    if step > 1:
        yield Condition.on(axis, f"% {step} != {offset % step}")
    for root in (other for other in axes if axes[other] is dim.root):
        yield Condition.on(axis, f"!= {step} * {size_code(root)} + {offset}", root)


def declared_limits(axes: Axes, cases: list[Case]) -> list[Limit]:
    """The bounds of each Dim. Axes with one name must be equal, if they are in the given inputs."""
    found: list[Condition] = []
    by_name: dict[str, list[Axis]] = {}
    for axis, dim in axes.items():
        if name := dim if isinstance(dim, str) else getattr(dim, "__name__", ""):
            by_name.setdefault(name, []).append(axis)
        most = getattr(dim, "max", None)
        most = int(most) if isinstance(most, sympy.Integer) else most
        found += outside(axis, getattr(dim, "min", None) or 0, most)
        found += _derived(axis, dim, axes) if hasattr(dim, "root") else []
    for condition, case in itertools.product(found, cases):
        if condition.holds(case.sizes):
            raise WrongCall(f"dynamic_shapes rules out {condition}, but {case.title} is like that.")
    ties = (unequal(tied) for tied in by_name.values() if len(tied) > 1)
    found += [tie for tie in ties if not any(tie.holds(case.sizes) for case in cases)]
    return [Limit(one, "declared") for one in found]
