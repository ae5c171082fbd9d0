"""Race the usual PyTorch loop against chapter 11's pipeline, from image file to label.

FOLDER holds the images and labels.csv, with the columns `file` and `label` (ImageNet class number).
"""

import argparse
import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import course_utils as cu
from course_utils.classify import SETTINGS, classify
from course_utils.installation import SetupError

import nncf
import numpy as np
import openvino as ov
import torch

Pipeline = Callable[[Sequence[Path]], np.ndarray]
SECONDS = 3  # the shortest turn, for all three: in less, one stall of the machine decides the rate


def usual_loop(model: torch.nn.Module) -> Pipeline:
    transforms = cu.usual_transforms()

    @torch.inference_mode()
    def run(files: Sequence[Path]) -> np.ndarray:
        return torch.cat([model(transforms(cu.load_photo(file))[None]) for file in files]).numpy()

    return run


def quantized(model: torch.nn.Module, side: int, folder: Path) -> ov.Model:
    """Calibrated on crops of the course's own photos, and so never on those being scored."""
    photos = torch.from_numpy(cu.photo_batch(*cu.photo_crops(cu.PHOTOS, 60)))
    samples = torch.nn.functional.interpolate(photos, side, mode="bicubic", antialias=True).split(1)
    torch.onnx.export(model, (samples[0],), folder / "model.onnx", verbose=False)
    calibration = nncf.Dataset([sample.numpy() for sample in samples])
    return nncf.quantize(ov.convert_model(folder / "model.onnx"), calibration, subset_size=60)


def with_preprocessing(model: ov.Model) -> ov.Model:
    steps = ov.preprocess.PrePostProcessor(model.clone())
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255)
    steps.input().preprocess().mean(cu.MEAN).scale(cu.STD)
    return steps.build()


def ceiling(xml: Path, seconds: int) -> float:
    flags = ["-hint", "throughput", "-infer_precision", "f32", "-t", str(seconds)]
    report = cu.run_command("benchmark_app", "-m", xml, *flags)
    return float(re.findall(r"Throughput:\s+([\d.]+)", report)[0])


def race(
    files: list[Path], labels: list[int], side: int, rounds: int, folder: Path
) -> dict[str, Any]:
    """Each round gives the next share of the files to both pipelines, then runs the bare model."""
    model = cu.load_resnet18().eval()
    bare = quantized(model, side, folder)
    ov.save_model(bare, folder / "bare.xml", compress_to_fp16=False)
    compiled = ov.compile_model(with_preprocessing(bare), "CPU", SETTINGS)
    torch.set_num_threads(compiled.get_property("INFERENCE_NUM_THREADS"))
    pipelines: dict[str, Pipeline] = {
        "baseline": usual_loop(model),
        "tuned": lambda files: classify(compiled, files),
    }

    rates: dict[str, list[float]] = {name: [] for name in (*pipelines, "ceiling")}
    answers = {name: np.full(len(files), -1) for name in pipelines}
    for number in range(rounds):
        # A small folder is run whole in every round.
        share = slice(number, None, rounds) if len(files) >= 100 * rounds else slice(None)
        for name in sorted(pipelines, reverse=bool(number % 2)):
            time.sleep(0.3)  # the other side's threads may still spin
            pipelines[name](files[:4])
            start, done = time.perf_counter(), 0
            while time.perf_counter() - start < SECONDS:
                answers[name][share] = pipelines[name](files[share]).argmax(axis=1)
                done += len(files[share])
            rates[name].append(done / (time.perf_counter() - start))
        rates["ceiling"].append(ceiling(folder / "bare.xml", SECONDS))
        print(f"round {number + 1}:", ", ".join(f"{k} {v[-1]:.1f}/s" for k, v in rates.items()))

    result: dict[str, Any] = {
        name: {
            "images_per_s": statistics.median(rates[name]),
            "top1": float(np.mean(found == labels)),
        }
        for name, found in answers.items()
    }
    return result | {
        "ceiling_images_per_s": statistics.median(rates["ceiling"]),
        "images": len(files),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--json", action="store_true", help="print the result as one object")
    parser.add_argument("--side", type=int, default=224, help="the tuned pipeline's input size")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.rounds < 1 or options.side < 32:
        parser.error("--rounds must be at least 1, and --side at least 32")
    try:
        files, labels = cu.labelled_photos(options.folder)
    except ValueError as error:
        parser.exit(2, f"{error}\n")
    try:
        with TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
            result = race(files, labels, options.side, options.rounds, Path(folder))
    except SetupError as error:
        sys.exit(str(error))

    if options.json:
        print(json.dumps(result, indent=2))
        return
    rates = {name: result[name]["images_per_s"] for name in ("baseline", "tuned")}
    for name, rate in rates.items():
        print(f"{name:<9}{rate:7.1f} images/s, top-1 {result[name]['top1']:.1%}")
    gain, limit = rates["tuned"] / rates["baseline"], result["ceiling_images_per_s"]
    print(f"{'ceiling':<9}{limit:7.1f} images/s")
    print(f"{gain:.2f} times the baseline, {rates['tuned'] / limit:.0%} of the ceiling")


if __name__ == "__main__":
    main()
