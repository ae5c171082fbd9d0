"""Checks for 09_finding_the_wrong_node."""

import numpy as np

from ..exercises import Answer, Mistake, require_equal, trying
from ._exports import exported, require_computes, require_runs
from ._models import noise, parse


def suspect(answer: Answer) -> None:
    cases = [
        (1e-5, -1e-5, "nobody", "Allow differences up to `atol`."),
        (0, -0.5, "OpenVINO", "Name the runtime that differs from PyTorch, in either direction."),
        (0.5, 0.5, "export", "Compare each runtime with PyTorch, not with the other."),
        (0.5, 0, "ONNX Runtime", "ONNX Runtime can be the one that is wrong."),
        (0, np.nan, "OpenVINO", "NaN matches nothing, but `nan > atol` is False."),
    ]
    for in_ort, in_openvino, target, hint in cases:
        case, x = f"ONNX Runtime off by {in_ort}, OpenVINO by {in_openvino}, atol=0.001", noise(5)
        with trying(case):
            found = answer(x, x + in_ort, x + in_openvino, 1e-3)
        require_equal(case, found, target, hint)


def first_wrong_node(answer: Answer) -> None:
    pool = "MaxPool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>({})"
    mysteries = [
        (4, 'Resize<mode="linear", antialias=1>({}, "", half)', "Take the first, not the worst."),
        (2, pool, "A difference in shape counts too."),
        (None, "", "Allow for rounding, and return None for a healthy model."),
    ]
    weights = {"w": noise(2, 2, 1, 1), "half": np.array([1, 1, 0.5, 0.5], np.float32)}
    for number, (place, step, hint) in enumerate(mysteries, start=1):
        steps = ["Conv({}, w)", "Sin({})", "Neg({})", "Conv({}, w)", "Tanh({})", "Conv({}, w)"]
        steps = [step if i == place else usual for i, usual in enumerate([*steps, "Sinh({})"])]
        body = " ".join(f"[n{i}] t{i + 1} = {s.format(f't{i}')}" for i, s in enumerate(steps))
        model = parse(f"g (float[1, 2, 9, 9] t0) => (float[] t7) {{ {body} }}", opset=20, **weights)
        case = f"mystery model {number}"
        with trying(case, {"broadcast": "A difference in shape counts too."}):
            found = answer(model, noise(1, 2, 9, 9))
        if found is None and place is not None:
            raise Mistake(case, None, repr(f"n{place}"), "Watch every node, and return its name.")
        require_equal(case, found, None if place is None else f"n{place}", hint)
        require_equal(f"{case}: its outputs afterwards", len(model.graph.output), 1, "Edit a copy.")


def safe_pool(answer: Answer) -> None:
    import torch

    def target(x: np.ndarray) -> torch.Tensor:
        return torch.nn.functional.max_pool2d(torch.from_numpy(x), 2, 2, 1, ceil_mode=True)

    for side in (5, 6):
        x = noise(1, 2, side, side) - 1
        cases = {f"a picture of {side} × {side}": x}
        require_computes(
            answer, target, cases, "Keep the padding, which must never win: not zeros."
        )
        require_runs(exported(answer, x), target, cases, "Do without `ceil_mode`.")
