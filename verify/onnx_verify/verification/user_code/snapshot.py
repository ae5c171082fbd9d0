"""Remember all that a module holds, to see what a call changes, and to undo it."""

import dis
import inspect
import itertools
import logging
import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import nn

from ...common.lines import owner

_ABSENT = object()
_DEPTH = 3  # of plain objects inside each other. Further away lie trainers and data sets.
_GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


@dataclass(frozen=True, eq=False)
class Change:
    name: str
    is_there: Callable[[], bool]
    undo: Callable[[], object]
    now: Callable[[], Any]  # the value as it is at present
    before: Any = None
    write: Callable[[object], object] | None = None  # for a variable, and not a value's content

    @property
    def is_generator(self) -> bool:
        return isinstance(self.now(), _GENERATORS)

    @property
    def is_rewrite(self) -> bool:
        """A new object took the place of one with the same values."""
        return self.write is not None and _is_equal(self.now(), self.before)

    def has_grown(self) -> bool:
        return getattr(self.now(), "shape", None) != getattr(self.before, "shape", None)


def same_values(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    return torch.equal(one, other) or torch.allclose(one, other, 0, 0, equal_nan=True)


def _is_same(one: object, other: object) -> bool:
    return one is other or (isinstance(one, int | float | str) and repr(one) == repr(other))


def _is_equal(one: Any, other: Any) -> bool:
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(_is_equal, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return _is_equal(list(one.items()), list(other.items()))
    if type(one) is type(other) is np.ndarray:
        return one.tobytes() == other.tobytes()
    if type(one) is type(other) and isinstance(one, torch.device | torch.dtype | np.generic):
        return bool(one == other)
    are_real = torch.is_tensor(one) and torch.is_tensor(other)
    return same_values(one, other) if are_real else _is_same(one, other)


def _of_tensor(name: str, tensor: torch.Tensor) -> Change:
    saved = tensor.detach().clone()

    def undo() -> None:
        with torch.inference_mode(tensor.is_inference()):
            if (tensor.shape, tensor.dtype) == (saved.shape, saved.dtype):
                tensor.data.copy_(saved)
            else:
                tensor.data = saved.clone()

    return Change(name, lambda: not same_values(tensor, saved), undo, lambda: tensor, saved)


def _of_array(name: str, array: np.ndarray) -> Change:
    saved = array.copy()
    undo = partial(np.copyto, array, saved)
    return Change(name, lambda: array.tobytes() != saved.tobytes(), undo, lambda: array, saved)


def _of_collection(name: str, items: Any) -> Change:
    saved = list(items)

    def is_there() -> bool:
        return len(items) != len(saved) or not all(map(_is_same, items, saved))

    def undo() -> None:
        items.clear()
        (items.update if isinstance(items, set) else items.extend)(saved)

    return Change(name, is_there, undo, lambda: items)


def _of_counter(name: str, counter: "itertools.count[Any]") -> Change:
    """It cannot be set back."""
    saved = repr(counter)
    return Change(name, lambda: repr(counter) != saved, lambda: None, lambda: counter)


def _of_generator(name: str, generator: Any) -> Change:
    if isinstance(generator, np.random.Generator):
        bits = generator.bit_generator
        read, write = partial(getattr, bits, "state"), partial(setattr, bits, "state")
    elif isinstance(generator, random.Random):
        read, write = partial(generator.getstate), partial(generator.setstate)
    else:
        read, write = generator.get_state, generator.set_state
    saved = read()

    def has_moved() -> bool:
        now = read()
        return not torch.equal(now, saved) if torch.is_tensor(now) else repr(now) != repr(saved)

    return Change(name, has_moved, partial(write, saved), lambda: generator)


def _of_content(name: str, value: Any) -> Change | None:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return _of_tensor(name, value)
    if isinstance(value, np.ndarray):
        return _of_array(name, value)
    if isinstance(value, list | deque | set):
        return _of_collection(name, value)
    if isinstance(value, itertools.count):
        return _of_counter(name, value)
    return _of_generator(name, value) if isinstance(value, _GENERATORS) else None


def _of_variable(
    name: str, read: Callable[[], Any], write: Callable[[object], object], saved: object
) -> Change:
    return Change(
        name, lambda: not _is_same(read(), saved), lambda: write(saved), read, saved, write
    )


def _of_entry(name: str, holder: dict[Any, Any], key: object, saved: object) -> Change:
    def write(value: object) -> None:
        if value is _ABSENT:
            holder.pop(key, None)
        else:
            holder[key] = value

    return _of_variable(name, lambda: holder.get(key, _ABSENT), write, saved)


def _of_attribute(name: str, holder: object, key: str) -> Change:
    read = partial(getattr, holder, key)
    return _of_variable(name, read, partial(setattr, holder, key), read())


def _join(name: str, key: object) -> str:
    is_registry = key in ("_modules", "_buffers", "_parameters")
    return name if is_registry else f"{name}.{key}".lstrip(".")


def _reach(value: Any, name: str, depth: int, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The value, and all that can be reached from it."""
    if id(value) in seen or isinstance(value, type | ModuleType | logging.Logger | str | int):
        return
    seen.add(id(value))
    yield name, value
    parts: list[tuple[str, Any]] = []
    if isinstance(value, dict):
        parts = [(_join(name, key), part) for key, part in value.items()]
    elif isinstance(value, list | tuple | deque):
        parts = [(_join(name, place), part) for place, part in enumerate(value)]
    elif isinstance(value, nn.Module):
        parts, depth = [(name, vars(value))], 0
    elif isinstance(value, MethodType):
        parts = [(name, value.__self__)]
    elif isinstance(value, partial):
        parts = [(name, part) for part in (value.func, *value.args, *value.keywords.values())]
    elif isinstance(value, FunctionType) and depth < _DEPTH:
        used = inspect.getclosurevars(value)
        outside = {**used.globals, **used.nonlocals}.items()
        parts, depth = [(key, part) for key, part in outside if callable(part)], depth + 1
    elif hasattr(value, "__dict__") and not torch.is_tensor(value) and depth < _DEPTH:
        parts, depth = [(name, vars(value))], depth + 1
    for part_name, part in parts:
        yield from _reach(part, part_name, depth, seen)


def _is_users(value: object) -> bool:
    return isinstance(value, FunctionType) and owner(value.__code__.co_filename) == "user"


@cache
def _global_names(code: CodeType) -> list[str]:
    steps = dis.get_instructions(code)
    names = [one.argval for one in steps if one.opname in ("LOAD_GLOBAL", "STORE_GLOBAL")]
    inner = (one for one in code.co_consts if isinstance(one, CodeType))
    return names + [name for one in inner for name in _global_names(one)]


def _variables_of(value: Any, seen: set[int]) -> Iterator[Change]:
    """State outside the module: what the user's code keeps in a class, a global or a closure."""
    if id(value) in seen:
        return
    seen.add(id(value))
    found: list[Change] = []
    if isinstance(value, type):
        for base in value.__mro__:
            if any(map(_is_users, vars(base).values())):
                names = (name for name in vars(base) if name[:2] != "__" or name == "__call__")
                found += [_of_attribute(f"{base.__name__}.{name}", base, name) for name in names]
        found = [one for one in found if not inspect.ismethod(one.before)]
    elif _is_users(value):
        space = value.__globals__
        used = dict.fromkeys(_global_names(value.__code__))
        found = [_of_entry(name, space, name, space.get(name, _ABSENT)) for name in used]
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                found.append(_of_attribute(name, cell, "cell_contents"))
        found += [_of_attribute("a default argument", value, "__defaults__")]
    for variable in found:
        yield variable
        yield from _variables_of(variable.before, seen)


class Snapshot:
    """Of a module, or of the modules that a function uses."""

    def __init__(self, root: object) -> None:
        seen: set[int] = set()
        found = list(_reach(root, "", 0, seen))
        self.modules = [value for _, value in found if isinstance(value, nn.Module)]
        codes = [value if isinstance(value, FunctionType) else type(value) for _, value in found]
        codes_seen: set[int] = set()
        self._variables = [one for code in codes for one in _variables_of(code, codes_seen)]
        for variable in self._variables:
            found += _reach(variable.before, variable.name, 1, seen)
        self._dicts = [(name, one, dict(one)) for name, one in found if isinstance(one, dict)]
        self._contents = list(filter(None, itertools.starmap(_of_content, found)))
        # The tensors that have never been seen to change. Nearly always, those are all the weights.
        self._steady = {one for one in self._contents if torch.is_tensor(one.before)}

    def changes(self, *, quickly: bool = False) -> list[Change]:
        """`quickly` does not read the tensors that have never changed, which takes longest."""
        contents = [one for one in self._contents if not (quickly and one in self._steady)]
        found = []
        for name, holder, saved in self._dicts:
            found += [
                _of_entry(_join(name, key), holder, key, saved.get(key, _ABSENT))
                for key in saved | holder
                if not _is_same(holder.get(key, _ABSENT), saved.get(key, _ABSENT))
            ]
        return found + [one for one in (*self._variables, *contents) if one.is_there()]

    def restore(self, *, quickly: bool = False) -> bool:
        """Returns whether a tensor has changed for the first time."""
        changes = self.changes(quickly=quickly)
        for change in changes:
            change.undo()
        is_news = not self._steady.isdisjoint(changes)
        self._steady.difference_update(changes)
        return is_news

    def swap(self, change: Change, stand_in: object) -> bool:
        """Put it in the place of the changed value. False if no variable holds that."""
        if change.write:
            change.write(stand_in)
            return change.before is not _ABSENT  # or else a dict grows, and its length can be read
        value = change.now()
        variables = [one for one in self._variables if one.now() is value]
        for name, holder, _ in self._dicts:
            variables += [
                _of_entry(name, holder, key, value) for key in holder if holder[key] is value
            ]
        for variable in variables:
            assert variable.write
            variable.write(stand_in)
        return bool(variables)
