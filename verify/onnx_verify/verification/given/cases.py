"""The given inputs as named tensors, and the axes on which their sizes may change."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ...common.child import Feed
from ...common.findings import Cause, Finding, WrongCall
from ...common.lessons import SETTINGS, TYPES
from .conditions import Axis
from .nesting import Tensors, named, rebuilt
from .settings import WHERE_INPUTS_DIFFER, Inputs

Axes = dict[Axis, Any]  # for each dynamic axis, a name or a torch.export.Dim


def in_order_of(names: list[str], outputs: Feed) -> Feed:
    """The outputs under these names. Equal names are matched first, and the rest in order."""
    if len(names) != len(outputs):
        return outputs
    rest = (array for name, array in outputs.items() if name not in names)
    return {name: outputs[name] if name in outputs else next(rest) for name in names}


@dataclass(eq=False)
class Case:
    """One set of inputs, and the right outputs for it."""

    title: str
    tensors: Tensors
    truth: Feed = field(default_factory=dict)
    is_example: bool = False  # it is the setting `inputs`

    @property
    def feed(self) -> Feed:
        return {name: tensor.numpy() for name, tensor in self.tensors.items()}

    @property
    def sizes(self) -> dict[Axis, int]:
        shapes = {name: tensor.shape for name, tensor in self.tensors.items()}
        return {(name, place): n for name, shape in shapes.items() for place, n in enumerate(shape)}

    def arrange(self, inputs: list[str], outputs: list[str]) -> None:
        """Follow a file's order."""
        self.tensors = {name: self.tensors[name] for name in inputs}
        self.truth = in_order_of(outputs, self.truth)


def axis_text(axis: Axis) -> str:
    return f"axis {axis[1]} of '{axis[0]}'"


def with_tensors(title: str, inputs: Inputs) -> dict[str, Any]:
    """The inputs in a new dict, with a tensor of our own for each array and tensor."""

    def convert(name: str, part: object) -> object:
        if isinstance(part, np.ndarray | np.generic):
            if part.dtype.kind not in "fiubc":
                raise WrongCall(f"In {title}, '{name}' holds {part.dtype}, and not numbers.")
            part = torch.from_numpy(np.array(part, order="C"))
        return part.detach().cpu().contiguous().clone() if torch.is_tensor(part) else part

    plain = dict(inputs)
    return dict(rebuilt(plain, (convert(*pair) for pair in named(plain).items())))


def tensors_in(inputs: Inputs) -> Tensors:
    return {name: part for name, part in named(inputs).items() if torch.is_tensor(part)}


def case_like(example: Inputs, title: str, inputs: Inputs) -> Case:
    """The inputs must have the example's tensors, with the same types and numbers of axes."""
    wanted, given = tensors_in(example), tensors_in(with_tensors(title, inputs))
    if not wanted:
        raise WrongCall(f"{title} holds no tensor and no array.")
    if given.keys() != wanted.keys():
        raise WrongCall(
            f"{title} has the tensors {list(given)}, but the example has {list(wanted)}. "
            "A graph has fixed inputs, so every list must also have the same length."
        )
    for name, right in wanted.items():
        if (given[name].dtype, given[name].ndim) != (right.dtype, right.ndim):
            raise WrongCall(
                f"In {title}, '{name}' is {given[name].dtype} with {given[name].ndim} axes. In the "
                f"example it is {right.dtype} with {right.ndim}. A graph takes only one of them."
            )
    return Case(title, {name: given[name] for name in wanted})


def changed_options(example: Inputs, title: str, inputs: Inputs) -> list[Finding]:
    """What is not a tensor becomes a constant. An option that is left out keeps its value."""
    options = named(example)
    findings = []
    for name, value in named(with_tensors(title, inputs)).items():
        if not torch.is_tensor(value) and (name not in options or options[name] != value):
            first = repr(options[name]) if name in options else "left out"
            message = (
                f"'{name}' is {first} in inputs, and {value!r} in {title}. It is not a tensor, so "
                "the export makes it a constant, and the file cannot take another value."
            )
            fix = "Give it as a tensor in every dict, or export one file for each value."
            findings.append(Cause(message, fix, SETTINGS).at(f"input '{name}'"))
    return findings


def differing_axes(cases: list[Case]) -> Axes:
    axes = (axis for axis in cases[0].sizes if len({case.sizes[axis] for case in cases}) > 1)
    return {axis: f"size_{number}" for number, axis in enumerate(axes)}


def equal_axes(cases: list[Case], axes: list[Axis]) -> list[list[Axis]]:
    """Groups of axes, from different inputs, that have one size in each case."""
    groups: list[list[Axis]] = []
    for axis in axes:
        for group in groups:
            is_equal = all(case.sizes[axis] == case.sizes[group[0]] for case in cases)
            if is_equal and axis[0] not in (name for name, _ in group):
                group.append(axis)
                break
        else:
            groups.append([axis])
    return groups


def _declared_axes(declared: Any, example: Inputs) -> Axes:
    tensors = tensors_in(example)
    if isinstance(declared, list | tuple) and len(declared) == len(tensors):
        declared = dict(zip(tensors, declared, strict=True))
    if not isinstance(declared, Mapping):
        raise WrongCall('dynamic_shapes must be None, or a dict such as {"x": {0: "batch"}}.')

    axes: Axes = {}
    entries = list(declared.items())
    for name, entry in entries:
        parts = dict(enumerate(entry)) if isinstance(entry, list | tuple) else entry or {}
        is_known = name in example or any(f"{one}_".startswith(f"{name}_") for one in tensors)
        if not is_known:
            raise WrongCall(f"dynamic_shapes names '{name}', but the inputs are {list(tensors)}.")
        if not isinstance(parts, Mapping):
            raise WrongCall(f'In dynamic_shapes, give "{name}" a dict such as {{0: "batch"}}.')
        if name not in tensors:  # a list or a dict of tensors
            entries += [(f"{name}_{key}", part) for key, part in parts.items()]
            continue
        for place, size in parts.items():
            if place not in range(-tensors[name].ndim, tensors[name].ndim):
                raise WrongCall(f"dynamic_shapes names axis {place!r} of '{name}', which it lacks.")
            if not isinstance(size, int | None) and size != torch.export.Dim.STATIC:
                axes[name, place % tensors[name].ndim] = size
    return axes


def dynamic_axes(declared: Any, example: Inputs, cases: list[Case]) -> Axes:
    if declared is WHERE_INPUTS_DIFFER:
        return differing_axes(cases)
    return _declared_axes(declared or {}, example)


def unusable_types(example: Inputs) -> list[Finding]:
    """The runtimes take NumPy's arrays, and NumPy has neither bfloat16 nor sparse tensors."""
    findings = []
    for name, tensor in tensors_in(example).items():
        try:
            tensor.numpy()
        except TypeError:
            message = f"It is a {tensor.dtype} tensor, which cannot be handed to a runtime."
            fix = (
                "Give float32 inputs, with .float(). If the module is bfloat16, call .float() too."
            )
            findings.append(Cause(message, fix, TYPES).at(f"input '{name}'"))
    return findings
