"""The OpenVINO side of language_benchmark.py: chapter 13's stateful model, at its fastest.

It has two changes beyond the chapter. `--steps` measures what they gain together.
"""

from collections import defaultdict
from typing import Any

import nncf
import numpy as np
import openvino as ov
import openvino.opset13 as ops
from language_sides import chapter


def _merge_matmuls(model: ov.Model) -> None:
    by_input = defaultdict(list)
    for node in chapter.nodes_of(model, "MatMul"):
        if node.get_transpose_b():  # as nn.Linear gives
            by_input[node.input_value(0)].append(node)
    for source, nodes in by_input.items():
        if len(nodes) > 1:
            matrices = [node.input_value(1).node.data for node in nodes]  # [outputs, inputs]
            product = ops.matmul(source, np.vstack(matrices), transpose_a=False, transpose_b=True)
            parts = ops.variadic_split(product, -1, [len(matrix) for matrix in matrices])
            for node, part in zip(nodes, parts.outputs(), strict=True):
                node.output(0).replace(part)


class SplitDecoder:
    """One model reads the prompt. Another, with static shapes, takes the cache over from it."""

    def __init__(self, stateful: ov.Model) -> None:
        _merge_matmuls(model := chapter.with_float_mask(stateful))
        model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_SYM)
        self.for_prompt = self.active = chapter.StatefulDecoder(model, chapter.FAST)
        model.reshape({"input_ids": [1, 1], "position_ids": [1, 1], "beam_idx": [1]})
        self.for_one = chapter.StatefulDecoder(model, chapter.FAST)

    def reset(self) -> None:
        self.active = self.for_prompt
        self.active.reset()

    def read(self, tokens: list[int]) -> Any:
        if self.active is self.for_prompt and self.active.mask:
            cache = {variable.name: variable for variable in self.active.request.query_state()}
            for variable in self.for_one.request.query_state():
                variable.state = cache[variable.name].state
            self.for_one.mask, self.active = self.active.mask, self.for_one
        return self.active.read(tokens)
