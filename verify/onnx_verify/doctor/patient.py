"""The model under examination: what is known about it, and how to run it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from ..common.child import Feed, Reply
from ..common.findings import Finding
from ..common.graphs import all_nodes
from .naming import blamed, labels
from .queries import all_graphs
from .running.runner import Runner
from .tolerance import Precision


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
    precision: Precision  # the coarsest numbers inside
    model: onnx.ModelProto | None = None  # without its large weights; None for OpenVINO IR
    runtimes: list[str] = field(default_factory=list)  # those that load it, the strictest first
    broken_rule: Finding | None = None  # what ONNX's checker complains about
    before_inlining: Path | None = None  # the copy that still calls the model's own functions
    loads_only_as_copy: set[str] = field(default_factory=set)  # runtimes that refuse its own path

    @property
    def nodes(self) -> list[onnx.NodeProto]:
        """All nodes, those in bodies too. The doctor does not read the nodes of an IR."""
        return list(all_nodes(self.model.graph)) if self.model else []

    @cached_property
    def inferred_types(self) -> dict[str, onnx.TypeProto.Tensor]:
        """Each tensor's type and shape as they follow from the inputs, whatever is recorded."""
        if self.model is None:
            return {}
        bare = onnx.ModelProto()
        bare.CopyFrom(self.model)
        for graph in all_graphs(bare):
            del graph.value_info[:]
        for output in bare.graph.output:
            if output.type.HasField("tensor_type"):
                output.type.tensor_type.ClearField("shape")
        path = self.runner.save(bare)
        if not self.runner.ask("infer_types", path):
            return {}
        graphs = all_graphs(onnx.load(path, load_external_data=False))
        values = (value for g in graphs for value in (*g.value_info, *g.output, *g.input))
        return {value.name: value.type.tensor_type for value in values}

    def run(self, feed: Feed, runtime: str = "") -> Reply:
        return self.runner.run(runtime or self.runtimes[0], self.path, feed)

    def where(self, error: str) -> str:
        return labels(blamed(self.model, error)) or self.name


@dataclass
class Trial:
    """One set of inputs, and what each runtime computed from it."""

    feed: Feed
    made_up: bool
    expected: list[np.ndarray] | None = None
    occasion: str = ""  # sets a further trial apart from the first, such as "at a second size"
    outputs: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def told(self, message: str) -> str:
        """The message, opened with this trial's occasion if it has one."""
        return (
            f"{self.occasion[0].upper()}{self.occasion[1:]}: {message}"
            if self.occasion
            else message
        )
