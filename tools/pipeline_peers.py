"""ONNX Runtime's side in pipeline_benchmark.py, with every trick that OpenVINO's side has.

It gets the same decoder, uint8 input, batches and calibration, and one worker for each core.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import course_utils as cu
from course_utils.classify import decode

import numpy as np
import onnxruntime as ort
import torch
from onnxruntime import quantization as ortq

MEAN, STD = 255 * torch.tensor(cu.MEAN)[:, None, None], 255 * torch.tensor(cu.STD)[:, None, None]


class OnPixels(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model((pixels.permute(0, 3, 1, 2).float() - MEAN) / STD)


class Calibration(ortq.CalibrationDataReader):
    def __init__(self, samples: list[np.ndarray]) -> None:
        pixels = (torch.from_numpy(sample) * STD + MEAN for sample in samples)
        self.feeds = ({"pixels": p.round().byte().permute(0, 2, 3, 1).numpy()} for p in pixels)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def classify(
    session: ort.InferenceSession, batch: int, workers: int, files: Sequence[Path]
) -> np.ndarray:
    def run(first: int) -> np.ndarray:
        pixels = np.concatenate([decode(file) for file in files[first : first + batch]])
        return session.run(None, {"pixels": pixels})[0]

    with ThreadPoolExecutor(workers) as pool:
        return np.concatenate(list(pool.map(run, range(0, len(files), batch))))


def in_onnxruntime(
    model: torch.nn.Module, samples: list[np.ndarray], batch: int, workers: int, folder: Path
) -> dict[str, Callable[[Sequence[Path]], np.ndarray]]:
    """The model in f32 and in INT8. Which is ONNX Runtime's best depends on the accuracy needed."""
    files = {precision: folder / f"peer-{precision}.onnx" for precision in ("f32", "int8")}
    torch.onnx.export(
        OnPixels(model).eval(),
        (torch.zeros(batch, 224, 224, 3, dtype=torch.uint8),),
        files["f32"],
        input_names=["pixels"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
    ortq.quantize_static(
        files["f32"],
        files["int8"],
        Calibration(samples),
        per_channel=True,
        reduce_range=not cu.int8_is_exact(),
        activation_type=ortq.QuantType.QUInt8,
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return {
        f"chosen_in_onnxruntime_{precision}": partial(
            classify, ort.InferenceSession(file, options), batch, workers
        )
        for precision, file in files.items()
    }
