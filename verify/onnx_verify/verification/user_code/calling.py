"""Call the user's module or function with named tensors, and leave it as it was."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import nn

from ...common.child import Feed
from ...common.comparison import largest_value, to_array
from ...common.findings import WrongCall
from ..given.cases import tensors_in
from ..given.nesting import Tensors, named, rebuilt, results_in
from ..given.settings import Inputs, unwrapped
from .snapshot import Snapshot
from .watchdog import Value, Watchdog

_EXPORT_SECONDS = 300  # at least
_LAST_DIGITS = 1e-5  # as a share of the largest value


def _parameters(model: Any) -> dict[str, inspect.Parameter]:
    function = model.forward if isinstance(model, nn.Module) else model
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # compiled code
        return {}


def count_in_order(setting: str, model: Any, names: list[str]) -> int:
    """Inputs go by name. The first ones go in order, if they have other names than parameters."""
    parameters = _parameters(model)
    kinds = {parameter.kind for parameter in parameters.values()}
    own = [name for name, one in parameters.items() if one.kind <= one.POSITIONAL_OR_KEYWORD]
    takes_any = inspect.Parameter.VAR_KEYWORD in kinds
    if takes_any and not own:  # a wrapper that hands all its arguments on
        inner = list(model.children()) if isinstance(model, nn.Module) else []
        return count_in_order(setting, unwrapped(inner[0]), names) if len(inner) == 1 else 0
    unknown = [place for place, name in enumerate(names) if name not in parameters]
    if not unknown or (takes_any and own[0] in names):
        return 0
    count = unknown[-1] + 1
    for place, name in enumerate(names):
        if name in own and own.index(name) != place and min(place, own.index(name)) < count:
            raise WrongCall(
                f"The inputs are {names}, but {setting} takes {own}. In that order, '{name}' would "
                "go to another parameter. Name the inputs as the parameters are named."
            )
    return count


class Flat(nn.Module):
    """Tensors in and tensors out, whatever the model takes and returns."""

    def __init__(
        self, model: Callable[..., Any], example: Inputs, in_order: int, keep: Sequence[str] | None
    ) -> None:
        super().__init__()
        self.model, self.in_order, self.keep = model, in_order, keep
        self.names = list(tensors_in(example))
        parts = named(example).values()
        self.places = [place for place, part in enumerate(parts) if torch.is_tensor(part)]
        self.parts = [None if torch.is_tensor(part) else part for part in parts]
        self.template = rebuilt(dict(example), iter(self.parts))
        self.training = False

    def results(self, tensors: Sequence[torch.Tensor]) -> dict[str, Any]:
        parts = list(self.parts)
        for place, tensor in zip(self.places, tensors, strict=True):
            parts[place] = tensor
        given = list(rebuilt(self.template, iter(parts)).items())
        first = [value for _, value in given[: self.in_order]]
        found = results_in(self.model(*first, **dict(given[self.in_order :])))
        if self.keep and all(name in found for name in self.keep):
            return {name: found[name] for name in self.keep}
        return found

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        found = self.results([tensor.clone() for tensor in tensors])
        return tuple(part for part in found.values() if torch.is_tensor(part))


class Model:
    """`subject` or `original`. Each trial starts from the state in which the user gave it."""

    def __init__(
        self,
        setting: str,
        given: Any,
        example: Inputs,
        keep: Sequence[str] | None,
        watchdog: Watchdog,
    ) -> None:
        self.setting, self.code, self.watchdog = setting, unwrapped(given), watchdog
        in_order = count_in_order(setting, self.code, list(example))
        self.flat = Flat(self.code, example, in_order, keep)
        self._as_given = Snapshot(self.code)
        self.modules = self._as_given.modules
        self.new_names: dict[str, str] = {}  # for the outputs, by `output_names`
        self.left_out: set[str] = set()  # results that are not tensors

    @contextmanager
    def trial(self, *, is_repeat: bool = False, as_given: bool = False) -> Iterator[None]:
        """In eval mode, unless `as_given`.

        The repeat of an earlier call changes the same tensors, so the others are not read.
        """
        try:
            for module in () if as_given else self.modules:
                module.eval()
            yield
        finally:
            self._as_given.restore(quickly=is_repeat)

    def restore(self) -> bool:
        """After a look at every tensor. Returns whether one has changed for the first time."""
        return self._as_given.restore()

    def exporting(self, export: Callable[[], Value]) -> Value:
        seconds = max(_EXPORT_SECONDS, 10 * self.watchdog.seconds)
        return self.watchdog.run("the export", export, seconds)

    def call_with(self, tensors: Tensors, mode: AbstractContextManager[Any] | None = None) -> Feed:
        """The model gets these very tensors, and keeps what it remembers."""

        def call() -> Feed:
            with torch.no_grad(), mode or nullcontext():
                found = self.flat.results([tensors[name] for name in self.flat.names])
                self.left_out |= {name for name, one in found.items() if not torch.is_tensor(one)}
                return {
                    self.new_names.get(name, name): to_array(one).copy()
                    for name, one in found.items()
                    if torch.is_tensor(one)
                }

        slower = 1 if mode is None else 10
        return self.watchdog.run(
            f"the call of {self.setting}", call, slower * self.watchdog.seconds
        )

    def call(self, tensors: Tensors) -> Feed:
        return self.call_with({name: tensor.clone() for name, tensor in tensors.items()})

    def first_call(self, tensors: Tensors, *, is_repeat: bool = False) -> Feed:
        with self.trial(is_repeat=is_repeat):
            return self.call(tensors)

    def first_calls(self, many: list[Tensors]) -> list[Feed | Exception]:
        """Each one's outputs. The list ends at an error.

        To read all weights after each call would take longer than the calls. So they are read once,
        at the end. If a call has written into one, the later calls began in the wrong state. Then
        all are made again, with a full look after each.
        """

        def results(*, quickly: bool) -> list[Feed | Exception]:
            found: list[Feed | Exception] = []
            try:
                for tensors in many:
                    found.append(self.first_call(tensors, is_repeat=quickly))
            except Exception as error:
                found.append(error)
            return found

        try:
            found = results(quickly=True)
        finally:
            has_written = self.restore()
        return results(quickly=False) if has_written else found


def alike(one: Feed, other: Feed) -> bool:
    """For two calls of the same code, which may differ only in their last digits."""

    def is_alike(ours: np.ndarray, theirs: np.ndarray) -> bool:
        if ours.shape != theirs.shape or ours.dtype.kind not in "fc":
            return np.array_equal(ours, theirs)
        atol = _LAST_DIGITS * largest_value(theirs)
        return np.allclose(ours, theirs, rtol=0, atol=atol, equal_nan=True)

    return one.keys() == other.keys() and all(is_alike(one[name], other[name]) for name in one)
