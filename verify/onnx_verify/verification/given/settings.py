"""What the user asks for. Each refusal names the setting."""

import ast
import difflib
import importlib.util
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from importlib.machinery import SourceFileLoader
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Final

import numpy as np
import torch
from torch import nn

from ..doctor.report import WrongCall
from .lines import line_of_error
from .quality import READY_MADE
from .watchdog import Watchdog

Inputs = Mapping[str, Any]
WHERE_INPUTS_DIFFER: Final = "where the inputs differ"
_FILE_SECONDS = 3600  # the settings may download a model, or train one
_NO_TOLERANCE = "The default tolerance follows each output's scale. For a fixed one, set atol."
OF_OTHER_TOOLS = {
    "dynamic_axes": 'Set dynamic_shapes, such as {"x": {0: "batch"}}.',
    **dict.fromkeys(("rtol", "tol", "tolerance"), _NO_TOLERANCE),
    **dict.fromkeys(
        ("calibration_data", "calibration_dataset", "calibration_inputs"), "Name it calibration."
    ),
    **dict.fromkeys(("example_inputs", "dummy_input"), "Name it inputs."),
    "test_inputs": "Name it other_inputs.",
    "input_names": "The file's inputs have the names that they have in inputs.",
    **dict.fromkeys(("opset", "opset_version"), "For another opset, export by hand."),
}


def unwrapped(model: Any) -> Any:
    """DataParallel and torch.compile compute what the module inside does, and hide its names."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if hasattr(model, "_orig_mod") else model


def _require(setting: str, value: object, is_right: bool, wanted: str) -> None:
    if not is_right:
        is_short = value is None or isinstance(value, Real | str)
        given = repr(value) if is_short else f"a {type(value).__name__}"
        raise WrongCall(f"{setting} must be {wanted}, but it is {given}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


@dataclass
class Settings:
    """docs/verify.md explains each."""

    subject: nn.Module | str | PathLike[str]
    inputs: Inputs | None = None
    other_inputs: Inputs | Sequence[Inputs] | None = None
    original: Callable[..., Any] | None = None
    dynamic_shapes: Any = WHERE_INPUTS_DIFFER
    atol: float | None = None
    keep_outputs: Sequence[str] | None = None
    calibration: Sequence[Inputs] | None = None
    model_type: Any = None
    quality: Callable[..., float] | str | None = None
    min_quality: float | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        def require(setting: str, is_right: bool, wanted: str) -> None:
            _require(setting, getattr(self, setting), is_right, wanted)

        is_file = isinstance(self.subject, str | PathLike)
        require("subject", is_file or isinstance(self.subject, nn.Module), "a module or a path")
        if self.file and not (self.file.is_file() and self.file.suffix.lower() != ".xml"):
            raise WrongCall(f"subject is {self.file}, and that is not an ONNX file.")
        require("inputs", is_file or isinstance(self.inputs, Mapping), "a dict, by name")
        is_list = isinstance(self.other_inputs, list | tuple) and len(self.other_inputs) > 0
        is_dict = isinstance(self.other_inputs, Mapping)
        require("other_inputs", is_list or is_dict, "a dict, or a list of one or more dicts")
        require(
            "original", self.original is None or callable(self.original), "a module or function"
        )
        if self.atol is not None:
            require("atol", _is_number(self.atol) and self.atol >= 0, "a number, zero or more")
        is_names = isinstance(self.keep_outputs, list | tuple) and len(self.keep_outputs) > 0
        require("keep_outputs", self.keep_outputs is None or is_names, "a list of names")
        require("calibration", isinstance(self.calibration, list | tuple | None), "a list of dicts")
        is_known = self.model_type is None or self.model_type == "transformer"
        require("model_type", is_known, "None or nncf.ModelType.TRANSFORMER")
        is_measure = callable(self.quality) or self.quality in (None, *READY_MADE)
        require("quality", is_measure, f"a function, or one of {list(READY_MADE)}")
        if self.quality is not None:
            require("min_quality", _is_number(self.min_quality), "a number, as quality is set")
        if self.timeout is not None:
            require("timeout", _is_number(self.timeout) and self.timeout > 0, "a positive number")
        for title, given in (self.tests | self.calibration_inputs).items():
            _require(title, given, isinstance(given, Mapping), "a dict, by name")

    @property
    def file(self) -> Path | None:
        return Path(self.subject) if isinstance(self.subject, str | PathLike) else None

    @property
    def title(self) -> str:
        return self.file.name if self.file else type(unwrapped(self.subject)).__name__

    @property
    def tests(self) -> dict[str, Inputs]:
        """Each dict of inputs by its title, the example first. A file needs no example."""
        found = {} if self.file or self.inputs is None else {"inputs": self.inputs}
        if isinstance(self.other_inputs, Mapping):
            return found | {"other_inputs": self.other_inputs}
        return found | {f"other_inputs[{n}]": one for n, one in enumerate(self.other_inputs or ())}

    @property
    def calibration_inputs(self) -> dict[str, Inputs]:
        return {f"calibration[{n}]": one for n, one in enumerate(self.calibration or ())}


NAMES = [field.name for field in fields(Settings)]


def _run_file(path: Path, watchdog: Watchdog) -> dict[str, Any]:
    """Run it as a module, with the names that chapter 12 has imported for its settings cell."""
    loader = SourceFileLoader("verify_settings", str(path.absolute()))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    vars(module).update(cu=sys.modules["course_utils"], np=np, torch=torch, nn=nn)
    sys.path.insert(0, str(path.absolute().parent))
    sys.dont_write_bytecode = True
    try:
        watchdog.run("the settings file", lambda: loader.exec_module(module), _FILE_SECONDS)
    except Exception as error:
        where = line_of_error(error) or path
        raise WrongCall(f"{where}\nThe settings raised {type(error).__name__}: {error}") from error
    return vars(module)


def _unread_names(path: Path) -> set[str]:
    """A variable that the file sets and never uses can only be meant as a setting."""
    names = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)]
    read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    return {name.id for name in names} - read


def read_settings(path: Path, watchdog: Watchdog) -> dict[str, Any]:
    if not path.is_file() or path.suffix.lower() != ".py":
        raise WrongCall(f"{path} is not a Python file of settings. docs/verify.md shows one.")
    variables = _run_file(path, watchdog)
    for name in sorted(_unread_names(path) & variables.keys() & OF_OTHER_TOOLS.keys()):
        raise WrongCall(f"{path} sets {name}, which is no setting. {OF_OTHER_TOOLS[name]}")
    # A mistyped optional setting would be ignored, and the verdict would mean less than it seems.
    for name in (name for name in NAMES if name not in variables and name != "inputs"):
        for typo in difflib.get_close_matches(name, variables.keys() - NAMES, 1, cutoff=0.87):
            if typo.islower():
                raise WrongCall(
                    f"{path} sets {typo}. Name it {name}, or something quite different."
                )
    if "subject" not in variables:
        raise WrongCall(f"{path} does not set subject, which is the module to export.")
    return {name: variables[name] for name in NAMES if name in variables}
