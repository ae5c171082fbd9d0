"""Count the float32 weights of each kind of layer that INT8 can make faster."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import onnx_ir as ir
from onnx_ir.passes.common import LiftConstantsToInitializersPass

Kind = Literal["linear", "convolutional", "recurrent"]
_KINDS: dict[str, Kind] = {
    "MatMul": "linear",
    "Gemm": "linear",
    "Conv": "convolutional",
    "ConvTranspose": "convolutional",
    "LSTM": "recurrent",
}
FEW_WEIGHTS = 2**13  # with fewer, a call's time goes to other things than arithmetic
_SMALL_SHARE = 0.2


@dataclass(frozen=True)
class Layers:
    weights: Counter[Kind]
    has_attention: bool

    def matter(self, kinds: tuple[Kind, ...]) -> bool:
        count = sum(self.weights[kind] for kind in kinds)
        return count >= max(FEW_WEIGHTS, _SMALL_SHARE * self.weights.total())


def survey(path: Path) -> Layers:
    model = ir.load(path)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    # For each tensor that does not depend on an input, the float32 weights that it is made of.
    made_of: dict[ir.Value | None, int] = {None: 0}
    for value in model.graph.initializers.values():
        tensor = value.const_value
        made_of[value] = tensor.size if tensor and tensor.dtype == ir.DataType.FLOAT else 0
    weights: Counter[Kind] = Counter()
    operators = set()
    for node in model.graph:
        constant = [made_of[one] for one in node.inputs if one in made_of]
        if len(constant) == len(node.inputs):
            made_of |= dict.fromkeys(node.outputs, sum(constant))
        elif constant and node.op_type in _KINDS:
            weights[_KINDS[node.op_type]] += sum(made_of.get(one, 0) for one in node.inputs[1:3])
        else:
            operators.add(node.op_type)
    return Layers(weights, has_attention={"MatMul", "Softmax"} <= operators)
