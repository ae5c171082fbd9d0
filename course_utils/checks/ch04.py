"""Checks for 04_export_pitfalls."""

import numpy as np

from ..exercises import Answer, Mistake, trying
from ._exports import exported, require_computes, require_runs
from ._models import noise


def dropout(answer: Answer) -> None:
    import torch

    def target(x: np.ndarray) -> np.ndarray:
        return np.maximum(x, 0) + 1

    cases = {"eval mode": noise(4, 8), "eval mode, other values": -noise(4, 8)}
    hint = (
        "In eval mode the result is `x.relu() + 1`. Tell `F.dropout` which mode the module is in."
    )
    module = answer().eval()
    require_computes(module, target, cases, hint)
    require_runs(exported(module, noise(4, 8)), target, cases, hint)
    with trying("training mode"):
        dropped = float((module.train()(torch.ones(10_000)) == 0).float().mean())
    if not 0.4 < dropped < 0.6:
        hint = "Keep the dropout for training: use `self.training`."
        raise Mistake("training mode: the share of zeros", f"{dropped:.2f}", "about 0.5", hint)


def exposure(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return x * 2 if x.mean() < 0.25 else x / 2 if x.mean() > 0.75 else x

    levels = {"dark": [0, 0.1, 0.5], "bright": [0.6, 1, 0.9], "middling": [0.1, 0.5, 0.9]}
    levels |= {"0.25 exactly": [0.25] * 3, "0.75 exactly": [0.75] * 3}
    cases = {f"brightness {name}": np.array(values, np.float32) for name, values in levels.items()}
    require_computes(answer, target, cases, "There are three results, and the mean chooses.")
    for legacy in (False, True):
        model = exported(answer, cases["brightness dark"], legacy=legacy)
        require_runs(model, target, cases, "One branch was frozen. Choose with `torch.where`.")


def scaled_rows(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1) / x.max()

    example = noise(2, 3, 2)
    values, sizes = {"other values": example + 3}, {f"{n} samples": noise(n, 3, 2) for n in (4, 1)}
    require_computes(answer, target, values | sizes, "Keep what the function computes.")
    model = exported(answer, example, legacy=True, dynamic_axes={"x": {0: "batch"}})
    require_runs(model, target, values, "The example's maximum is baked in. Keep it a tensor.")
    require_runs(model, target, sizes, "The batch size is baked in. Avoid `int` and `len`.")


def from_camera(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return x[..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1

    frames = np.random.default_rng(0).integers(0, 256, (3, 2, 4, 3), dtype=np.uint8)
    steps = {
        "a black and a white pixel": (
            [[[[0] * 3]], [[[255] * 3]]],
            "Channels second; 0 to -1, 255 to 1.",
        ),
        "one blue pixel": (
            [[[[255, 0, 0]]]],
            "Blue comes first in the frame, and last for the model.",
        ),
        "three frames": (
            frames,
            "Move the channel axis with `permute`: [N, H, W, 3] to [N, 3, H, W].",
        ),
    }
    for case, (pixels, hint) in steps.items():
        require_computes(answer, target, {case: np.array(pixels, np.uint8)}, hint)
    model = exported(answer, frames, dynamic_shapes=({0: "batch"},))
    require_runs(model, target, {"one frame": frames[:1]}, "Use tensor operations only.")


def block_sums(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return x.reshape(1, 2, 2, 2, 3, 2).sum(axis=(3, 5))

    cases = {"ones": np.ones((1, 2, 4, 6), np.float32), "random values": noise(1, 2, 4, 6)}
    require_computes(answer, target, cases, "Add up each block of 2 × 2, channel by channel.")
    hint = "The export computes the mean, because `divisor_override` is lost. Do without it."
    require_runs(exported(answer, cases["ones"]), target, cases, hint)
