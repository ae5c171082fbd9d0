"""Print the ImageNet class of each photo: python classify.py MODEL.xml PHOTO...

The finished pipeline of chapter 11. It stands alone, and needs only OpenVINO, NumPy and Pillow.
MODEL takes uint8 pixels of shape [batch, side, side, 3], with a fixed batch size of 1 or more.
"""

import os
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino as ov

SETTINGS = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
AHEAD = 64  # batches decoded ahead at most, which bounds the memory


def decode(file: str | Path, side: int = 224) -> np.ndarray:
    """The middle of the photo, framed as by Resize(235) and CenterCrop(224)."""
    short = round(side * 235 / 224)
    try:
        with Image.open(file) as opened:
            opened.draft("RGB", (short, short))
            ImageOps.exif_transpose(opened, in_place=True)
    except OSError as error:
        raise OSError(f"Cannot read {file}: {error}") from error
    image: Image.Image = opened
    if image.mode.startswith("I;16"):
        image = image.point(lambda value: value / 256)
    if image.mode != "RGB":
        image = image.convert("RGBA").convert("RGB")
    # Find the crop in the resized photo, and resize only that part of the original.
    width, height = (short * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    x, y = image.width / width, image.height / height
    box = (left * x, top * y, (left + side) * x, (top + side) * y)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box))[None]


def classify(compiled: ov.CompiledModel, files: Sequence[str | Path]) -> np.ndarray:
    """The logits of each file, in the order of `files`."""
    size, side = compiled.input().shape[0], compiled.input().shape[1]
    logits = np.empty((len(files), compiled.output().shape[1]), np.float32)
    batches = [range(len(files))[first : first + size] for first in range(0, len(files), size)]

    def load(places: range) -> np.ndarray:
        pixels = np.zeros((size, side, side, 3), np.uint8)  # the last batch may stay partly black
        for row, place in enumerate(places):
            pixels[row] = decode(files[place], side)[0]
        return pixels

    def store(request: ov.InferRequest, places: range) -> None:
        logits[places] = request.get_output_tensor().data[: len(places)]

    streams = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
    queue = ov.AsyncInferQueue(compiled, 2 * streams)
    queue.set_callback(store)
    try:
        with ThreadPoolExecutor(streams) as pool:
            for first in range(0, len(batches), AHEAD):
                part = batches[first : first + AHEAD]
                for places, pixels in zip(part, pool.map(load, part), strict=True):
                    queue.start_async(pixels, places)
    finally:
        queue.wait_all()
    return logits


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    try:
        scores = classify(ov.compile_model(sys.argv[1], "CPU", SETTINGS), sys.argv[2:])
    except (OSError, RuntimeError) as problem:
        sys.exit(str(problem))
    for name, row in zip(sys.argv[2:], scores, strict=True):
        print(row.argmax(), name)
