"""Print the ImageNet class of each photo: python classify.py MODEL.xml PHOTO...

The finished pipeline of chapter 11. It stands alone, and needs only OpenVINO, NumPy and Pillow.
MODEL takes uint8 pixels of shape [batch, side, side, 3], with a fixed batch size of 1 or more.

An INT8 model can give other answers on another CPU. So MODEL must first repeat the logits that are
stored in MODEL.test.npz. If it does not, MODEL_float.xml takes its place, after the same test.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
import openvino as ov

SETTINGS = {"PERFORMANCE_HINT": "THROUGHPUT", "INFERENCE_PRECISION_HINT": "f32"}
TEST_ATOL = 0.01  # above float32's rounding, and below what one overflow does to the logits
UNKNOWN_FORMAT = "it is damaged, or in a format such as HEIC that Pillow lacks. Save it as JPEG."
FEW_BITS = "it uses only {} of its 16 bits, so it would be nearly black. Save it with 8 bits."
TOO_LARGE = "it has more than 500 million pixels. Save a smaller copy."
Image.MAX_IMAGE_PIXELS = 250_000_000  # Pillow refuses twice this. Its default fails some phones.
UNKNOWN_RANGE = "its pixels are floats or 32-bit integers. Save it with 8 bits for each channel."


def decode(file: str | Path, side: int = 224) -> np.ndarray:
    """The middle of the photo, framed as by Resize(235) and CenterCrop(224)."""
    short = round(side * 235 / 224)
    try:
        with Image.open(file) as opened:
            opened.draft("RGB", (short, short))
            ImageOps.exif_transpose(opened, in_place=True)
    except UnidentifiedImageError as error:
        raise OSError(f"Cannot read {file}: {UNKNOWN_FORMAT}") from error
    except Image.DecompressionBombError as error:
        raise OSError(f"Cannot read {file}: {TOO_LARGE}") from error
    except Exception as error:  # Pillow's decoders fail with many types
        raise OSError(f"Cannot read {file}: {error}") from error
    image: Image.Image = opened
    if image.mode.startswith("I;16") or (opened.format, image.mode) == ("PPM", "I"):
        deep = np.asarray(image)
        if 0 < (bits := int(deep.max()).bit_length()) <= 14:  # as many cameras and scanners write
            raise OSError(f"Cannot read {file}: {FEW_BITS.format(bits)}")
        image = Image.fromarray((deep >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise OSError(f"Cannot read {file}: {UNKNOWN_RANGE}")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    # Find the crop in the resized photo, and resize only that part of the original.
    width, height = (short * length // min(image.size) for length in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    x, y = image.width / width, image.height / height
    box = (left * x, top * y, (left + side) * x, (top + side) * y)
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, box))[None]


def batch_and_side(compiled: ov.CompiledModel) -> tuple[int, int]:
    kind, shape = compiled.inputs[0].element_type, compiled.inputs[0].partial_shape
    if kind != ov.Type.u8 or shape.is_dynamic or list(shape)[2:] != [shape[1], 3]:
        raise RuntimeError(
            f"The model takes {kind.get_type_name()} {shape}, and this script gives uint8 "
            "[batch, side, side, 3] of a fixed size. Build the preprocessing in, as in chapter 11."
        )
    return shape[0].get_length(), shape[1].get_length()


def class_count(compiled: ov.CompiledModel) -> int:
    """Some classifiers end in a convolution, and give [batch, classes, 1, 1]."""
    shapes = [output.partial_shape for output in compiled.outputs]
    if len(shapes) == 1 and shapes[0].is_static:
        sizes = [size for size in list(shapes[0].to_shape())[1:] if size > 1]
        if len(sizes) == 1:
            return sizes[0]
    raise RuntimeError(
        f"The model gives {', '.join(map(str, shapes))}, and this script needs one output with "
        "a score for each class: [batch, classes]."
    )


def infer(request: ov.InferRequest, pixels: np.ndarray) -> np.ndarray:
    """Not `request.infer`: with one thread it hides an error, and returns the previous result."""
    request.start_async(pixels)
    request.wait()
    return request.results[0]


def classify(
    compiled: ov.CompiledModel,
    files: Sequence[str | Path],
    on_error: Callable[[int, OSError], None] | None = None,
) -> np.ndarray:
    """The logits of each file, in the order of `files`. An unreadable file raises OSError.

    With `on_error`, it gets that file's place and the error instead, and the row means nothing.
    """
    size, side = batch_and_side(compiled)
    logits = np.empty((len(files), class_count(compiled)), np.float32)
    batches = [range(len(files))[first : first + size] for first in range(0, len(files), size)]

    def load(places: range) -> np.ndarray:
        pixels = np.zeros((size, side, side, 3), np.uint8)  # the last batch may stay partly black
        for row, place in enumerate(places):
            try:
                pixels[row] = decode(files[place], side)[0]
            except OSError as error:
                if on_error is None:
                    raise
                on_error(place, error)
        return pixels

    # Each thread decodes a batch and runs it. Two for each stream keep that stream busy.
    # With AsyncInferQueue, freeing the model right after a Python callback can hang the process.
    streams = compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
    own = threading.local()
    # OpenVINO can hang if two threads at once are the first in a process to read a tensor.
    _ = ov.Tensor(ov.Type.u8, [1]).data

    def make_request() -> None:
        own.request = compiled.create_infer_request()

    def run(places: range) -> None:
        logits[places] = infer(own.request, load(places)).reshape(size, -1)[: len(places)]

    with ThreadPoolExecutor(2 * streams, initializer=make_request) as pool:
        list(pool.map(run, batches))  # after an error, map cancels the batches that still wait
    return logits


def passes_self_test(compiled: ov.CompiledModel, test: Path) -> bool:
    try:
        with np.load(test) as stored:
            pixels, logits = stored["pixels"], stored["logits"]
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise OSError(f"{test} is damaged. Copy the whole folder again.") from error
    found = infer(compiled.create_infer_request(), pixels)
    return found.shape == logits.shape and np.allclose(found, logits, rtol=0, atol=TEST_ATOL)


def load_tested(model: Path) -> ov.CompiledModel:
    """The model, or its float version, whichever gives on this CPU the answers that were stored."""
    read = ov.Core().read_model(model)
    test = model.with_suffix(".test.npz")
    compiled = ov.compile_model(read, "CPU", SETTINGS)
    if not test.exists():
        if any(node.get_type_name() == "FakeQuantize" for node in read.get_ops()):
            print(f"Not examined: INT8 on this CPU, because there is no {test}.", file=sys.stderr)
        return compiled
    if passes_self_test(compiled, test):
        return compiled
    problem = f"On this CPU, {model} does not give the answers that were verified."
    in_float = model.with_stem(f"{model.stem}_float")
    if not in_float.exists():
        raise RuntimeError(f"{problem} If its files are whole, it is not safe here.")
    print(f"{problem} Using {in_float}.", file=sys.stderr)
    return load_tested(in_float)


def main(model: str, *files: str) -> None:
    """Print a line for each readable photo. Then name the others, with the exit status 1."""
    errors: dict[int, OSError] = {}
    try:
        scores = classify(load_tested(Path(model)), files, errors.__setitem__)
    except (OSError, RuntimeError) as problem:
        sys.exit(str(problem))
    for place, name in enumerate(files):
        if place not in errors:
            print(scores[place].argmax(), name)
    if errors:
        sys.exit("\n".join(str(errors[place]) for place in sorted(errors)))


if __name__ == "__main__":
    for stream in (sys.stdout, sys.stderr):  # so that any file name can be printed
        stream.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
