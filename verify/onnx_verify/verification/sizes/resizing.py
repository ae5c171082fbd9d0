"""Inputs of other sizes, made from the given ones."""

import torch

from ...common.experiments import with_shape
from ...run_model import Sizes
from ..given.cases import Case
from ..given.conditions import Axis


def count_values(sizes: Sizes) -> int:
    counts: dict[str, int] = {}
    for (name, _), size in sizes.items():
        counts[name] = counts.get(name, 1) * size
    return sum(counts.values())


def _measured_axes(name: str, cases: list[Case]) -> list[tuple[Axis, int]]:
    """Does the input hold lengths, or last positions? Then its largest value follows a size."""
    tensors = [case.tensors[name] for case in cases]
    if tensors[0].dtype not in (torch.int32, torch.int64) or tensors[0].ndim > 1:
        return []
    found = []
    for axis in (axis for axis in cases[0].sizes if axis[0] != name):
        pairs = [(case.sizes[axis], one) for case, one in zip(cases, tensors, strict=True)]
        gaps = {size - int(one.max()) for size, one in pairs if one.numel()}
        if len({size for size, _ in pairs}) > 1 and gaps in ({0}, {1}):
            found.append((axis, gaps.pop()))
    return found


def case_at(cases: list[Case], start: Case, sizes: Sizes) -> Case:
    """The values of `start`. Stretched floats change slightly, to avoid ties."""
    noise = torch.Generator().manual_seed(0)
    tensors = {}
    for name, given in start.tensors.items():
        shape = [sizes[name, place] for place in range(given.ndim)]
        tensor = torch.from_numpy(with_shape(given.numpy(), shape))
        is_whole = not given.is_floating_point() or torch.equal(given, given.round())
        if tensor.numel() > given.numel() and not is_whole:
            tensor = tensor * (1 - 0.01 * torch.rand(tensor.shape, generator=noise)).to(given.dtype)
        if tensor.numel() and (measured := _measured_axes(name, cases)):
            axis, gap = measured[0]
            largest = sizes[axis] - gap
            tensor = torch.where(tensor == tensor.max(), largest, tensor.clamp(max=largest))
        tensors[name] = tensor
    shapes = ", ".join(f"'{name}' as {list(tensor.shape)}" for name, tensor in tensors.items())
    return Case(f"inputs that verify made from yours, with {shapes}", tensors)
