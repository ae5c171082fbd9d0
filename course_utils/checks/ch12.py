"""Checks for 12_your_own_model."""

import numpy as np

from ..exercises import Answer, require_close, trying
from ._models import noise, run_openvino


def masked_mean(answer: Answer) -> None:
    import torch

    class Pool(torch.nn.Module):
        def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            return answer(tokens, mask)

    def batch(lengths: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tokens = noise(len(lengths), max(lengths), 4)
        mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
        return (
            tokens,
            mask,
            np.stack([row[:n].mean(0) for row, n in zip(tokens, lengths, strict=True)]),
        )

    hint = (
        "Leave the padding out of the sum, and divide each row by its own count, shaped [batch, 1]."
    )
    tokens, mask, target = batch([5, 2, 3])
    case, example = (
        "sentences of 5, 2 and 3 tokens",
        (torch.from_numpy(tokens), torch.from_numpy(mask)),
    )
    with trying(case, {"must match the size": hint}):
        result = answer(*example)
    require_close(case, result, target, hint, atol=1e-5)

    hint, axes = (
        "Use whole tensors: no loop over the batch, and no `if`.",
        {0: "batch", 1: "length"},
    )
    for lengths in ([1], [7, 4]):
        tokens, mask, target = batch(lengths)
        case = f"exported, on sentences of {lengths} tokens"
        with trying(case, {"": hint}):
            program = torch.onnx.export(
                Pool().eval(), example, dynamic_shapes=(axes, axes), verbose=False
            )
            assert program is not None
            result = run_openvino(program.model_proto, tokens, mask)[0]
        require_close(case, result, target, hint, atol=1e-5)


def pixel_boxes(answer: Answer) -> None:
    boxes = np.array([[0.5, 0.5, 0.2, 0.4], [0.25, 0.75, 0.5, 0.1]], np.float32)
    corners = np.array([[0.4, 0.3, 0.6, 0.7], [0, 0.7, 0.5, 0.8]])
    cases = [
        ([[0.95, 0], [0, 0.99]], (100, 100), [0, 1], "Go half the size each way from the centre."),
        (
            [[0.5, 0.45], [0.02, 0.97]],
            (600, 400),
            [1],
            "Mask by the best score; x takes the width.",
        ),
        ([[0.1, 0.2], [0.3, 0.1]], (600, 400), [], "With no good rows, the shape is [0, 4]."),
    ]
    for scores, size, kept, hint in cases:
        case = f"the scores {scores}, in a photo of width and height {size}"
        with trying(case):
            result = answer(np.array(scores, np.float32), boxes.copy(), *size)
        require_close(case, result, corners[kept] * (size * 2), hint, atol=1e-2)
