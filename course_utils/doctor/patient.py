"""The model under examination: what is known about it, and how to run it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from .report import CUSTOM, OPENVINO, OPERATORS, PITFALLS, Finding, Severity
from .runner import Feed, Reply, Runner
from .structure import blamed, label

_ADVICE = [  # a phrase of a runtime's error, what to do, and where that is taught
    ("time limit", "Look for a Loop that never ends. For a large model, raise --timeout.", CUSTOM),
    ("crashed", "Run it in the other runtime, whose error may name the node.", PITFALLS),
    ("IR version", "Set model.ir_version to one that the runtime reads, or upgrade it.", OPERATORS),
    (
        "under development",
        "Export, or call make_model, with a released opset such as 20.",
        OPERATORS,
    ),
    ("not a registered function", "Rewrite the operator with standard ones.", CUSTOM),
    ("No conversion rule", "Rewrite the operator, or convert straight from PyTorch.", OPENVINO),
    ("find an implementation", "Use another data type (float32) or opset for the node.", OPERATORS),
    ("Training mode", "Call eval() before exporting.", PITFALLS),
    ("out of data bounds", "Keep the indices within the table's size.", OPERATORS),
    (
        "Reshape",
        "A size is probably baked in. Use x.shape[0] or flatten, and export again.",
        PITFALLS,
    ),
    ("", "Cut the node out, try it alone, and rewrite it with commoner operators.", OPERATORS),
]


@dataclass(frozen=True)
class Port:
    """An input or output. A size is a number, a name, or None; the rank may be unknown too."""

    name: str
    dtype: str
    shape: list[int | str | None] | None

    @classmethod
    def of(cls, value: onnx.ValueInfoProto) -> "Port":
        tensor = value.type.tensor_type
        known = tensor.elem_type in onnx.helper.get_all_tensor_dtypes()
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if known else "object"
        sizes: list[int | str | None] = [
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or None
            for d in tensor.shape.dim
        ]
        sizes = [None if size == "?" else size for size in sizes]
        return cls(value.name, dtype, sizes if tensor.HasField("shape") else None)

    @property
    def is_plain(self) -> bool:
        """Is it an array of one of NumPy's own number types?"""
        return self.dtype in np.sctypeDict and np.dtype(self.dtype).kind in "fiub"

    @property
    def shape_text(self) -> str:
        return f"[{', '.join('?' if size is None else str(size) for size in self.shape or [])}]"

    def fits(self, shape: tuple[int, ...]) -> bool:
        if self.shape is None:
            return True
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(a == b for a, b in pairs if type(a) is int)


@dataclass
class Patient:
    name: str
    path: Path  # what the runtimes load; for ONNX, a private copy
    runner: Runner
    inputs: list[Port]
    outputs: list[Port]
    precision: str  # the coarsest numbers inside: float32, float16 or int8
    model: onnx.ModelProto | None = None  # None for OpenVINO IR
    runtimes: list[str] = field(default_factory=list)  # those that load it, the strictest first

    def run(self, feed: Feed, runtime: str = "") -> Reply:
        return self.runner.run(runtime or self.runtimes[0], self.path, feed)

    def where(self, error: str) -> str:
        return ", ".join(map(label, blamed(self.model, error))) or self.name

    def failure(self, what: str, reply: Reply, severity: Severity = "fault") -> Finding:
        fix, chapter = next(advice for phrase, *advice in _ADVICE if phrase in reply.error)
        return Finding(severity, self.where(reply.error), f"{what}: {reply.error}", fix, chapter)
