"""A graph takes and returns only tensors. A module may nest them in lists, dicts and objects."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

Tensors = dict[str, torch.Tensor]


def _fields(value: object) -> dict[Any, Any] | None:
    """The parts of a container, or None for anything else."""
    if value is None:  # PyTorch 2.11's second attempt to export cannot follow the tests below on it
        return None
    if isinstance(value, Mapping):  # a ModelOutput is one too
        return dict(value.items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def leaves(value: object, name: str = "") -> list[tuple[str, Any]]:
    """Each innermost part, with a name such as `logits` or `output_1_0`."""
    fields = _fields(value)
    if fields is None:
        return [(name or "output", value)]
    found = []
    for key, part in fields.items():
        prefix = name or ("output" if isinstance(key, int) else "")
        found += leaves(part, f"{prefix}_{key}" if prefix else str(key))
    return found


def named(value: object) -> dict[str, Any]:
    """The leaves by name. Of two that would share a name, the second gets a longer one."""
    found: dict[str, Any] = {}
    for name, part in leaves(value):
        while name in found:
            name += "_"
        found[name] = part
    return found


def rebuilt(template: Any, parts: Iterator[Any]) -> Any:
    """A new value like the template, with other leaves."""
    fields = _fields(template)
    if fields is None:
        return next(parts)
    new = {key: rebuilt(part, parts) for key, part in fields.items()}
    if isinstance(template, Mapping):
        return new if isinstance(template, dict) else type(template)(new)  # type: ignore[call-arg]
    if hasattr(template, "_fields") or dataclasses.is_dataclass(template):
        return type(template)(**new)
    return type(template)(new.values())


def results_in(result: object) -> dict[str, Any]:
    """What a module returned, by name. Python numbers become tensors, and None is dropped."""
    if _fields(result) is None and not torch.is_tensor(result) and hasattr(result, "__dict__"):
        result = vars(result)
    numbers = (bool, int, float, torch.SymBool, torch.SymInt, torch.SymFloat)
    return {
        name: torch.tensor(part) if isinstance(part, numbers) else part
        for name, part in named(result).items()
        if part is not None
    }
