"""Was it worth leaving PyTorch? ResNet-18's latency, with torch.compile and with both runtimes.

All sides get the same threads. Compare the sides of one precision with each other.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import course_utils as cu
from onnx_verify.common.comparison import to_array
from onnx_verify.common.timing import time_block

import numpy as np
import onnxruntime as ort
import openvino as ov
import torch
import torch._inductor.config
from race import Figures, Result, race, run_benchmark

Run = Callable[[], Any]
TORCH_TYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def in_pytorch(model: torch.nn.Module, photo: np.ndarray, precision: str, compiled: bool) -> Run:
    """Channels-last and frozen weights are PyTorch's own advice for inference on a CPU."""
    layout = torch.channels_last if compiled else torch.contiguous_format
    form: dict[str, Any] = {"dtype": TORCH_TYPES[precision], "memory_format": layout}
    model = copy.deepcopy(model).to(**form)
    torch._inductor.config.freezing = True  # as an option of torch.compile, it comes too late
    call = torch.compile(model) if compiled else model
    tensor = torch.from_numpy(photo).to(**form)
    return torch.no_grad()(lambda: call(tensor).float())


def in_onnx_runtime(file: Path, photo: np.ndarray) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = ort.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": photo})[0]


def in_openvino(file: Path, photo: np.ndarray, precision: str) -> Run:
    threads = torch.get_num_threads()
    settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    compiled = ov.compile_model(file, "CPU", settings)
    return lambda: compiled(photo)[0]


def sides(
    model: torch.nn.Module, file: Path, photo: np.ndarray
) -> Iterator[tuple[str, Callable[[], Run]]]:
    yield "baseline", partial(in_pytorch, model, photo, "f32", compiled=False)
    yield "onnxruntime_f32", partial(in_onnx_runtime, file, photo)
    has_bf16 = "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for precision in ("f32", "bf16") if has_bf16 else ("f32",):
        yield f"compiled_{precision}", partial(in_pytorch, model, photo, precision, compiled=True)
        yield f"openvino_{precision}", partial(in_openvino, file, photo, precision)


def timed(run: Run, seconds: float) -> Figures:
    ms = statistics.median(time_block(run, seconds))
    return {"images_per_s": 1000 / ms, "median_ms": ms}


def measure(options: argparse.Namespace, folder: Path, _: ExitStack) -> Result:
    model, photo = cu.load_resnet18().eval(), cu.photo_batch("coffee")
    file = folder / "resnet18.onnx"
    torch.onnx.export(model, (torch.from_numpy(photo),), file, input_names=["x"], verbose=False)

    turns, figures, not_examined = {}, {}, []
    truth = model(torch.from_numpy(photo))
    for name, make in sides(model, file, photo):
        start = time.perf_counter()
        try:
            logits = (run := make())()
        except torch._inductor.exc.InductorError as error:  # usually, there is no C++ compiler
            not_examined.append(f"{name}: {str(error).splitlines()[0]}")
            continue
        figures[name] = {
            "first_answer_s": time.perf_counter() - start,
            "largest_difference": float(np.abs(to_array(logits) - to_array(truth)).max()),
        }
        turns[name] = partial(timed, run, options.seconds)

    result = race(turns, "images_per_s", options.rounds)
    for name in turns:
        result[name] |= figures[name]
    return result | {"not_examined": not_examined}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="for each turn")
    run_benchmark(parser, measure)
