"""Checks for 11_fast_pipeline."""

import io
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from onnx_verify.common.runtimes import F32

import numpy as np
import openvino as ov
from PIL import Image

from ..mistakes import Answer, Mistake, require_close, require_equal, trying
from ._models import parse


def for_camera(answer: Answer) -> None:
    graph = "g (float[1, 3, 2, 4] x) => (float[1, 3, 2, 4] y) { y = Neg(x) }"
    with trying("building the model", {"real": "Convert to f32 before `mean` and `scale`."}):
        built = answer(ov.Core().read_model(parse(graph).SerializeToString()))
    if not isinstance(built, ov.Model):
        raise Mistake(
            "your result", type(built).__name__, "Model", "Return the result of `steps.build()`."
        )
    takes = f"{built.input().element_type.get_type_name()} {built.input().shape}"
    require_equal("the input", takes, "u8 [1,2,4,3]", "Set the tensor's type and both layouts.")
    compiled = ov.compile_model(built, "CPU", F32)
    ramp = np.linspace(0, 255, 24).astype(np.uint8).reshape(1, 2, 4, 3)
    cases = [
        ("a grey frame", ramp[..., :1].repeat(3, 3), "Subtract 127.5, and then divide by 127.5."),
        ("a frame in colour", ramp, "Reverse the channels with `reverse_channels()`."),
    ]
    for case, frame, hint in cases:
        target = frame[..., ::-1].transpose(0, 3, 1, 2) / 127.5 - 1
        require_close(
            f"what the model sees of {case}", -compiled(frame)[0], target, hint, atol=1e-4
        )


class _SimulatedQueue:
    """Holds three requests, finishes the newest first, and may reuse the output's memory."""

    def __init__(self, reuses_memory: bool) -> None:
        self.started = 0
        self.waits: list[int] = []  # how many requests had been started at each `wait_all`
        self.pending: list[tuple[Any, Any]] = []
        self.callback: Callable[[Any, Any], None] = lambda request, userdata: None
        self.reuses_memory = reuses_memory
        self.output = np.zeros((1, 2))

    def __len__(self) -> int:
        return 3

    def set_callback(self, callback: Callable[[Any, Any], None]) -> None:
        self.callback = callback

    def start_async(self, inputs: np.ndarray, userdata: Any = None) -> None:
        if len(self.pending) == len(self):
            self._finish_pending()
        self.started += 1
        self.pending.append((inputs, userdata))

    def wait_all(self) -> None:
        self.waits.append(self.started)
        self._finish_pending()

    def _finish_pending(self) -> None:
        while self.pending:
            inputs, userdata = self.pending.pop()
            self.output = self.output if self.reuses_memory else np.zeros((1, 2))
            inputs = next(iter(inputs.values())) if isinstance(inputs, dict) else inputs
            self.output[:] = 10 * np.reshape(inputs, (1, 2))
            tensor = SimpleNamespace(data=self.output)
            request = SimpleNamespace(output_tensors=[tensor], results={0: self.output.copy()})
            request.get_output_tensor = lambda *_, tensor=tensor: tensor
            self.callback(request, userdata)


def run_in_order(answer: Answer) -> None:
    cases = [
        ([1], False, "Call `wait_all` before you return."),
        (
            [3, 1, 5, 2, 4],
            False,
            "Pass each frame's index to `start_async`, and store the result at that index.",
        ),
        ([2, 4, 1, 3], True, "The request's memory is reused. Store a `.copy()`."),
    ]
    for values, reuses_memory, hint in cases:
        frames = [np.full((1, 2), float(value)) for value in values]
        queue = _SimulatedQueue(reuses_memory)
        case = f"frames that hold {values}, and a model that multiplies by 10"
        with trying(case):
            results = answer(queue, frames)
        once_each = "Send each frame through the queue once, with `start_async`."
        require_equal(f"{case}: requests started", queue.started, len(frames), once_each)
        with trying(case, otherwise=hint):
            flat = [float(np.ravel(result)[0]) for result in results]
        require_equal(case, flat, [10.0 * value for value in values], hint)
        if early := [started for started in queue.waits if 0 < started < len(frames)]:
            hint = (
                "The answers are right, but the streams are idle while you wait. `start_async` "
                "waits by itself when the queue is full, so call `wait_all` once, after the loop."
            )
            raise Mistake(
                f"{case}: requests started before `wait_all`", early[0], len(frames), hint
            )


def reduction(answer: Answer) -> None:
    hint = (
        "The shorter side decides. After the reduction it may be exactly `needed`. "
        "The only possible reductions are 1, 2, 4 and 8."
    )
    for width, height, needed in (
        (1440, 960, 235),
        (480, 2000, 235),
        (640, 640, 160),
        (96, 96, 235),
        (1600, 1600, 50),
        (2000, 720, 235),
    ):
        Image.new("L", (width, height)).save(content := io.BytesIO(), "jpeg")
        (image := Image.open(content)).draft("L", (needed, needed))
        case = f"width={width}, height={height}, needed={needed}"
        with trying(case):
            result = answer(width, height, needed)
        require_equal(case, result, width // image.width, hint)
