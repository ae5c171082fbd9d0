"""What do a verified folder's checks cost? python tools/folder_benchmark.py

It verifies ResNet-18 and MiniLM, and races `load()` against the bare runtime on the same files.
"""

import runpy
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import course_utils as cu
from onnx_verify.common.timing import median_interval

import numpy as np
import onnxruntime as ort
import openvino as ov
import transformers

Feed = dict[str, np.ndarray]
ROUNDS = 30


def models() -> Iterator[tuple[str, Any, dict[str, Feed]]]:
    photos = {"1 photo": ["cat"], "3 photos": ["coffee", "rocket", "camera"]}
    feeds = {title: {"x": cu.photo_batch(*names)} for title, names in photos.items()}
    yield "ResNet-18", cu.load_resnet18(), feeds

    def tokens(*shape: int) -> Feed:
        ids = np.random.default_rng(0).integers(1000, 30_000, shape)
        return {"input_ids": ids, "attention_mask": np.ones_like(ids)}

    minilm = transformers.AutoModel.from_pretrained(cu.model_folder("minilm"))
    yield "MiniLM", minilm, {"1 × 8 tokens": tokens(1, 8), "8 × 64 tokens": tokens(8, 64)}


def bare_calls(out: Path) -> dict[str, Callable[[Feed], object]]:
    session = ort.InferenceSession(out / "mine.onnx")
    compiled = ov.compile_model(out / "mine.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    request = compiled.create_infer_request()

    def in_openvino(feed: Feed) -> object:
        request.start_async(list(feed.values()))
        request.wait()
        return request.results

    return {"ONNX Runtime": partial(session.run, None), "OpenVINO f32": in_openvino}


def main() -> None:
    print("The time of a call through load(), divided by that of the bare runtime:")
    for name, module, feeds in models():
        with TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            out = Path(temporary)
            if not (result := cu.verify(module, *feeds.values(), out=out, progress=False)):
                raise SystemExit(str(result))
            load = runpy.run_path(str(out / "run_model.py"))["load"]
            for version, bare in bare_calls(out).items():
                sides = {"bare": bare, "checked": load(version)}
                for title, feed in feeds.items():
                    calls = {side: partial(call, feed) for side, call in sides.items()}
                    race = cu.benchmark(calls, rounds=ROUNDS, block_seconds=0.15)
                    low, high = median_interval(ratios := race.ratios("bare", "checked"))
                    print(
                        f"{name}, {title}, {version}: {statistics.median(ratios):.3f} "
                        f"({low:.3f} to {high:.3f}) of {race['bare'].median_ms:.1f} ms"
                    )


if __name__ == "__main__":
    main()
