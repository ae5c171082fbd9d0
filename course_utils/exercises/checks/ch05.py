"""Checks for 05_control_flow_and_custom_ops."""

from functools import cache, partial
from typing import Any

from onnx_verify.common.runtimes import F32

import numpy as np
import onnx
import openvino as ov
import torch
from openvino.frontend.onnx import ConversionExtension

from ...loading.graphs import operator_counts
from ..mistakes import Answer, require_close, require_equal, trying
from ._exports import exported, require_computes, require_runs
from ._models import noise, parse, temporary_folder

_SNAKE_HINT = "Square the sine of `alpha * x`, divide by `alpha`, add `x`. Use the given `alpha`."


_CAPTURE = {
    "aliasing": "Return `x.clone()` from a branch, and not `x` itself.",
    "but got torch.Size": "The condition must have no axes. Reduce it, for example with `.any()`.",
    "same metadata": "Each carried value must keep its shape and type in every iteration.",
    "UncapturedHigherOrderOp": "Use only tensor operations. Join conditions with `&`, not `and`.",
}


def limit(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return x / max(np.abs(x).max(), 1)

    signals = {"a strong signal": [2, -4], "a weak signal": [0.2, 0.1], "zeros": [0, 0]}
    cases = {name: np.array(values, np.float32) for name, values in signals.items()}
    hint = "The first function is for a true condition, and the second for a false one."
    require_computes(answer, target, cases, hint, _CAPTURE)
    peaks = {"a negative peak": [0.5, -3], "a peak of 1.1": [1.1, 0], "a peak of 0.9": [0.9, 0.9]}
    cases |= {name: np.array(values, np.float32) for name, values in peaks.items()}
    hint = "The peak is `x.abs().max()`. Divide by the peak only if it is above 1."
    require_computes(answer, target, cases, hint, _CAPTURE)
    model = exported(answer, cases["a strong signal"])
    require_equal("If nodes", operator_counts(model)["If"], 1, "Use one `torch.cond`.")
    require_runs(model, target, cases, hint)


def _years(amount: float) -> int:
    return next((years for years in range(50) if amount * 1.1**years >= 100), 50)


def years_to_100(answer: Answer) -> None:
    def target(x: np.ndarray) -> int:
        return _years(x[0])

    def cases(*amounts: float) -> dict[str, np.ndarray]:
        return {f"an amount of {amount}": np.array([amount], np.float32) for amount in amounts}

    hint = "Return the counter. Continue while the amount is below 100."
    require_computes(answer, target, cases(95, 50, 100), hint, _CAPTURE)
    # This amount gets there in the end, so a loop without a limit fails and does not hang.
    require_computes(answer, target, cases(0.5), "Stop after 50 years.")
    model = exported(answer, np.array([50], np.float32))
    require_equal("Loop nodes", operator_counts(model)["Loop"], 1, "Use one `torch.while_loop`.")
    require_runs(model, target, cases(95, 50, 100, 0.5), "Carry the counter as a tensor.")


def _snake(x: np.ndarray, alpha: float) -> np.ndarray:
    return x + np.sin(alpha * x) ** 2 / alpha


@cache
def _snake_operator() -> Any:
    @torch.library.custom_op("course_checks::snake", mutates_args=())
    def snake(x: torch.Tensor, alpha: float) -> torch.Tensor:
        return torch.from_numpy(_snake(x.numpy(), alpha))

    snake.register_fake(lambda x, alpha: torch.empty_like(x))
    return torch.ops.course_checks.snake.default


def snake_translation(answer: Answer) -> None:
    snake = _snake_operator()
    for alpha in (2.0, 0.5):
        table = {snake: answer}
        model = exported(partial(snake, alpha=alpha), noise(4), custom_translation_table=table)
        cases = {f"alpha={alpha}": 2 * noise(4)}
        require_runs(model, partial(_snake, alpha=alpha), cases, _SNAKE_HINT)


def snake_rule(answer: Answer) -> None:
    errors: list[Exception] = []

    def rule(node: Any) -> Any:
        try:
            return answer(node)
        except Exception as error:  # OpenVINO would turn it into text
            errors.append(error)
            raise

    hints = {
        "same element type": "Wrap numbers as `np.float32(...)`.",
        "cast": "Return `.outputs()`.",
    }
    for alpha in (2.0, 0.5):
        model = parse(
            f"g (float[4] x) => (float[4] y) {{ y = com.example.Snake<alpha={alpha}>(x) }}"
        )
        model.opset_import.add(domain="com.example", version=1)
        case = f"a Snake node with alpha={alpha}"
        with temporary_folder() as folder, trying(case, hints):
            onnx.save(model, folder / "snake.onnx")
            extension = ConversionExtension("Snake", "com.example", rule)
            try:
                converted = ov.convert_model(folder / "snake.onnx", extension=extension)
            except Exception as error:
                raise (errors[0] if errors else error) from None
            compiled = ov.compile_model(converted, "CPU", F32)
        require_close(case, compiled(noise(4))[0], _snake(noise(4), alpha), _SNAKE_HINT, atol=1e-4)


def years_for_each(answer: Answer) -> None:
    def target(x: np.ndarray) -> np.ndarray:
        return np.array([_years(amount) for amount in x])

    def case(*amounts: float) -> dict[str, np.ndarray]:
        return {f"the amounts {list(amounts)}": np.array(amounts, np.float32)}

    hint = "Return one counter for each amount, in a tensor of shape [N]."
    require_computes(answer, target, case(50, 50, 50), hint, _CAPTURE)
    hint = "Continue while any amount is below 100, and count a year only for those amounts."
    require_computes(answer, target, case(95, 50, 100), hint, _CAPTURE)
    # 0.5 gets there in the end, so a loop without a limit fails and does not hang.
    require_computes(answer, target, case(200, 0.5, 20), "Stop after 50 years.")
    require_computes(answer, target, case(-5, 0, 99), "An amount of 0 or less never gets there.")
    model = exported(answer, np.array([50, 95, 20], np.float32), dynamic_shapes=({0: "batch"},))
    require_equal("Loop nodes", operator_counts(model)["Loop"], 1, "Use one `torch.while_loop`.")
    cases = case(95, 50, 200, 0.5) | case(70) | case(100, 300)
    hint = "The batch size is baked in. Take the counters' shape from `x`, with `zeros_like`."
    require_runs(model, target, cases, hint)
