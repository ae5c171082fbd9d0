"""Export as a person would by hand, and keep what is needed to explain a wrong file."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import onnx_ir as ir
import torch
from onnx_ir.passes.common import (
    ClearMetadataAndDocStringPass,
    LiftSubgraphInitializersToMainGraphPass,
    NameFixPass,
)
from onnxscript import opset20

from ...common.findings import Finding
from ...common.lines import STACK_TRACE, Line
from ...run_model import Record
from ..given.cases import Axes, Case
from ..given.conditions import Axis
from ..user_code.calling import Model
from .lookups import lookups_in
from .mending import mended_exporter
from .recorder import Decision, recording
from .rewrites import Rewritten

OPSET = 20
op: Any = opset20
_ON_SIZES: dict[Any, Any] = {  # translations that the exporter lacks
    torch.sym_sqrt: lambda size: op.Sqrt(op.Cast(size, to=ir.DataType.FLOAT)),
    round: lambda size, _digits=None: op.Cast(op.Round(size), to=ir.DataType.INT64),
}


@dataclass
class Exported:
    path: Path
    inputs: dict[str, list[int | str]]  # each one's shape, with a name for a dynamic size
    outputs: list[str]
    ports: list[str]  # both, for the report
    types: dict[str, str]  # of the inputs, by NumPy's names
    lookups: list[Record]
    lines: dict[str, Line] = field(default_factory=dict)  # by node name
    decisions: list[Decision] = field(default_factory=list)
    took_second_attempt: bool = False
    rewrites: list[Finding] = field(default_factory=list)  # a note for each
    program: torch.export.ExportedProgram | None = None

    @property
    def dynamic_axes(self) -> dict[Axis, str]:
        return {
            (name, place): size
            for name, shape in self.inputs.items()
            for place, size in enumerate(shape)
            if isinstance(size, str)
        }

    @property
    def rules(self) -> Record:
        """The manifest's entries by which the folder checks a call."""
        shapes = {
            name: [size if isinstance(size, int) else None for size in shape]
            for name, shape in self.inputs.items()
        }
        ports = {"inputs": list(self.inputs), "outputs": self.outputs}
        return ports | {
            "types": self.types,
            "shapes": shapes,
            "lookups": self.lookups,
            "limits": [],
        }


def _shape(value: ir.Value) -> list[int | str]:
    return [
        size if isinstance(size, int) and size >= 0 else str(getattr(size, "value", None) or "?")
        for size in value.shape or ()
    ]


def describe(model: ir.Model, path: Path) -> Exported:
    lines = {
        node.name or "": line
        for node in ir.traversal.RecursiveGraphIterator(model.graph)
        if (line := Line.of_text(node.metadata_props.get(STACK_TRACE, "")))
    }
    inputs = [value for value in model.graph.inputs if not value.is_initializer()]
    ports = [
        f"{kind} {value.name}: {str(value.dtype).lower()} [{', '.join(map(str, _shape(value)))}]"
        for kind, values in {"input": inputs, "output": model.graph.outputs}.items()
        for value in values
    ]
    shapes = {str(value.name): _shape(value) for value in inputs}
    types = {str(value.name): value.dtype.numpy().name for value in inputs if value.dtype}
    outputs = [str(one.name) for one in model.graph.outputs]
    return Exported(path, shapes, outputs, ports, types, lookups_in(model), lines)


def save(model: ir.Model, path: Path) -> Exported:
    """Write it without the paths and source lines that the exporter stores in each node."""
    # ONNX Runtime takes weights from memory only for the main graph, and the folder maps no file.
    LiftSubgraphInitializersToMainGraphPass()(model)
    exported = describe(model, path)
    ClearMetadataAndDocStringPass()(model)
    ir.save(model, path, external_data=f"{path.name}.data")
    return exported


def shapes_argument(case: Case, axes: Axes) -> Any:
    each = tuple(
        {place: size for (owner, place), size in axes.items() if owner == name} or None
        for name in case.tensors
    )
    return (each,) if axes else None


class Capture(NamedTuple):
    """Of the attempt that succeeded."""

    program: Any  # the exporter's
    decisions: list[Decision]
    rewrites: list[Finding]

    @property
    def has_frozen_number(self) -> bool:
        return any(one.is_number and not one.function for one in self.decisions)


def _capture(
    model: Model, rewritten: Rewritten, example: Case, axes: Axes, outputs: list[str]
) -> Capture:
    # A Dim such as 2 * n would hide its axis behind another symbol. The folder enforces it instead.
    axes = {axis: dim.__name__ if hasattr(dim, "root") else dim for axis, dim in axes.items()}

    def attempt() -> tuple[Any, list[Decision]]:
        with mended_exporter(), recording(list(example.tensors)) as decisions:
            program = torch.onnx.export(
                rewritten,
                tuple(tensor.clone() for tensor in example.tensors.values()),
                input_names=list(example.tensors),
                output_names=outputs,
                dynamic_shapes=shapes_argument(example, axes),
                opset_version=OPSET,
                custom_translation_table=_ON_SIZES,
                verbose=False,
            )
        return program, decisions

    with model.trial():
        program, decisions = model.exporting(attempt)
    values = (node.meta.get("val") for node in program.exported_program.graph.nodes)
    attempts = {value.fake_mode.shape_env for value in values if hasattr(value, "fake_mode")}
    decisions = [one for one in decisions if one.attempt in attempts and not one.on_values]
    return Capture(program, decisions, rewritten.notes())


def export(model: Model, example: Case, axes: Axes, outputs: list[str]) -> Capture:
    """The exporter's second attempt interprets Python, so int(size) or math.sqrt stays dynamic.

    By itself it makes that attempt only after an error, and not if a number is frozen in silence.
    """
    first = _capture(model, Rewritten(model.flat), example, axes, outputs)
    if first.has_frozen_number:
        with suppress(Exception):
            rewritten = Rewritten(model.flat, skips_first_attempt=True)
            if not (second := _capture(model, rewritten, example, axes, outputs)).has_frozen_number:
                return second
    return first


def saved(capture: Capture, path: Path) -> Exported:
    program = capture.program
    NameFixPass()(program.model)  # an inner tensor may have the name of an output
    exported = save(program.model, path)
    exported.program, exported.decisions = program.exported_program, capture.decisions
    exported.took_second_attempt = program._capture_strategy == "TorchExportStrictStrategy"
    exported.rewrites = [] if exported.took_second_attempt else capture.rewrites
    return exported
