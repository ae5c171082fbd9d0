"""What the user asks for. Each refusal names the setting."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Final, Literal, get_args

from torch import nn

from ...common.findings import WrongCall
from ...common.runtimes import ORT, OV

Inputs = Mapping[str, Any]
Measure = Literal["labels", "ranking", "cosine"]  # of quality, ready-made
RUNTIMES = (ORT, OV)
WHERE_INPUTS_DIFFER: Final = "where the inputs differ"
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
        is_short = isinstance(value, Real | str | None) or _are_names(value) or repr(value) == "[]"
        given = repr(value) if is_short else f"a {type(value).__name__}"
        raise WrongCall(f"{setting} must be {wanted}, but it is {given}.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _are_names(value: object) -> bool:
    if not (isinstance(value, list | tuple) and value):
        return False
    return all(isinstance(one, str) and one for one in value) and len({*value}) == len(value)


@dataclass
class Settings:
    """The README explains the common ones, and the course's docs/verify.md each."""

    subject: nn.Module | str | PathLike[str]
    inputs: Inputs | None = None
    other_inputs: Inputs | Sequence[Inputs] | None = None
    original: Callable[..., Any] | None = None
    dynamic_shapes: Any = WHERE_INPUTS_DIFFER
    atol: float | None = None
    keep_outputs: Sequence[str] | None = None
    calibration: Sequence[Inputs] | None = None
    model_type: Any = None
    quality: Callable[..., float] | Measure | None = None
    min_quality: float | None = None
    timeout: float | None = None
    runtimes: Sequence[str] = RUNTIMES
    output_names: Sequence[str] | None = None
    lossy: bool = False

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
        for setting in ("keep_outputs", "output_names"):
            names = getattr(self, setting)
            require(setting, names is None or _are_names(names), "a list of different names")
        if self.file and self.output_names:
            raise WrongCall("output_names cannot rename the outputs of a file. Leave it out.")
        are_known = _are_names(self.runtimes) and {*self.runtimes} <= {*RUNTIMES}
        require("runtimes", are_known, f"a list with one or both of {list(RUNTIMES)}")
        require("calibration", isinstance(self.calibration, list | tuple | None), "a list of dicts")
        is_known = self.model_type is None or self.model_type == "transformer"
        require("model_type", is_known, "None, 'transformer' or nncf.ModelType.TRANSFORMER")
        is_measure = callable(self.quality) or self.quality in (None, *get_args(Measure))
        require("quality", is_measure, f"a function, or one of {list(get_args(Measure))}")
        if self.quality is not None:
            require("min_quality", _is_number(self.min_quality), "a number, as quality is set")
        require("lossy", isinstance(self.lossy, bool), "True or False")
        if self.lossy:
            require("original", self.original is not None, "the exact model, for lossy = True")
            require("quality", self.quality is not None, "a measure like 'cosine', for lossy")
            require("atol", self.atol is None, "left out, as with lossy the quality decides")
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
    def has_example(self) -> bool:
        """A file needs none."""
        return not self.file

    @property
    def tests(self) -> dict[str, Inputs]:
        """Each dict of inputs by its title, the example first."""
        found = {"inputs": self.inputs or {}} if self.has_example else {}
        if isinstance(self.other_inputs, Mapping):
            return found | {"other_inputs": self.other_inputs}
        return found | {f"other_inputs[{n}]": one for n, one in enumerate(self.other_inputs or ())}

    @property
    def calibration_inputs(self) -> dict[str, Inputs]:
        return {f"calibration[{n}]": one for n, one in enumerate(self.calibration or ())}


NAMES = [field.name for field in fields(Settings)]
