"""Race the folder that `verify` ships against the other ways to speed up a model, on real models.

    python tools/verify_benchmark.py [--json] [MODEL ...]

`verify` runs once for each size of input, as it chooses for the first of `other_inputs`. A peer is
*eligible* if it meets the same limit of quality, and if its answer is independent of its batch.
docs/measurements.md has the results.
"""

import argparse
import runpy
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import course_utils as cu
from onnx_verify.run_model import Arrays, in_input_order, openvino_core
from onnx_verify.verification import building
from onnx_verify.verification.agreement.quality import measure

import nncf
import numpy as np
import onnxruntime as ort
import openvino as ov
import torch
from race import Result, run_benchmark
from verify_models import HELD_BACK, MIN_QUALITY, TUNED_ON, Task

Side = Callable[[Arrays], np.ndarray]  # gives the first output
MODELS = TUNED_ON | HELD_BACK
PEERS = ("torch.compile", "onnxruntime", "openvino", "quantize_dynamic", "quantize_static", "nncf")


def in_pytorch(module: Callable[..., torch.Tensor]) -> Side:
    return torch.inference_mode()(
        lambda feed: module(*map(torch.from_numpy, feed.values())).numpy()
    )


def in_onnx_runtime(file: Path) -> Side:
    session = ort.InferenceSession(file, providers=["CPUExecutionProvider"])
    return lambda feed: session.run(None, feed)[0]


def in_openvino(model: ov.Model) -> Side:
    request = openvino_core().compile_model(model, "CPU").create_infer_request()
    return lambda feed: request.infer(in_input_order(model.inputs, feed))[0]


def quality_inputs(task: Task, feed: Arrays) -> list[Arrays]:
    """The same for `verify` and for each peer. The first is the one that is timed."""
    return [feed, *task.tests, task.small]


def shipped_side(task: Task, feed: Arrays, out: Path) -> tuple[Side, Result]:
    started = time.monotonic()
    result = cu.verify(
        task.module,
        task.large,
        quality_inputs(task, feed),
        calibration=task.calibration,
        model_type="transformer" if task.is_transformer else None,
        quality=task.quality,
        min_quality=MIN_QUALITY[task.quality],
        out=out,
    )
    print(result)
    if not result:
        raise RuntimeError(f"The verdict is {result.verdict}.")
    facts = {"version": result.chosen, "verify_seconds": time.monotonic() - started}
    model = runpy.run_path(str(out / "run_model.py"))["load"]()
    return lambda feed: next(iter(model(feed).values())), facts


def make_peer(name: str, task: Task, file: Path) -> Side:
    """ONNX Runtime's quantizers get the options that make them fastest and most accurate on x86."""
    if name == "torch.compile":
        torch.compiler.reset()
        return in_pytorch(torch.compile(task.module, options={"freezing": True}))
    if name == "onnxruntime":
        return in_onnx_runtime(file)
    if name.startswith("quantize_"):
        target = file.with_stem(name)
        building.METHODS[name.removeprefix("quantize_")](file, target, task.calibration)
        return in_onnx_runtime(target)
    model = openvino_core().read_model(file)
    if name == "nncf":
        samples = nncf.Dataset([in_input_order(model.inputs, one) for one in task.calibration])
        kind = nncf.ModelType.TRANSFORMER if task.is_transformer else None
        model = nncf.quantize(model, samples, model_type=kind, subset_size=len(task.calibration))
    return in_openvino(model)


def is_independent_of_batch(side: Side, batch: Arrays) -> bool:
    """The first row's answer must stay when all other rows become copies of it."""
    copies = {name: array[:1].repeat(len(array), axis=0) for name, array in batch.items()}
    among_others, among_copies = side(batch)[0], side(copies)[0]
    return np.allclose(among_others, among_copies, rtol=0, atol=1e-5 * abs(among_others).max())


def race_model(task: Task, folder: Path, peers: list[str], rounds: int) -> Result:
    task.module.eval()
    feeds, shipped, facts = {"small": task.small, "large": task.large}, {}, {}
    for size, feed in feeds.items():
        shipped[size], facts[size] = shipped_side(task, feed, folder / size)
    sides = {"pytorch": in_pytorch(task.module)}
    sides |= {name: make_peer(name, task, folder / "small" / "mine.onnx") for name in peers}

    def judged(side: Side, tests: list[Arrays], right: list[list[np.ndarray]]) -> Result:
        quality = measure(task.quality, [[side(feed)] for feed in tests], right[: len(tests)])
        is_independent = is_independent_of_batch(side, task.large)
        meets = quality >= MIN_QUALITY[task.quality]
        verdict = {"quality": quality, "meets_quality": meets, "batch_independent": is_independent}
        return verdict | {"eligible": meets and is_independent}

    result: Result = {}
    for size, feed in feeds.items():
        tests, racing = quality_inputs(task, feed), sides | {"shipped": shipped[size]}
        right = [[sides["pytorch"](one)] for one in tests]
        # The compiled module computes in float32, and would be compiled again for each shape.
        verdicts = {
            name: judged(side, tests[:1] if name == "torch.compile" else tests, right)
            for name, side in racing.items()
        }
        verdicts["shipped"] |= facts[size]
        calls = {name: partial(side, feed) for name, side in racing.items()}
        timings = cu.benchmark(calls, rounds=rounds)
        print(timings)
        result[size] = {"warning": timings.warning}
        for name in calls:
            result[size][name] = verdicts[name] | {
                "median_ms": timings[name].median_ms,
                "shipped_is_times_as_fast": statistics.median(timings.ratios("shipped", name)),
                "within_noise": timings.within_noise("shipped", name),
            }
    return result


def summary(model: str, size: str, sides: Result) -> dict[str, str]:
    def lead_over(name: str) -> str:
        noise = " (noise)" if sides[name]["within_noise"] else ""
        return f"{sides[name]['shipped_is_times_as_fast']:.2f}{noise}"

    raced = [name for name in ("pytorch", *PEERS) if name in sides]
    best = min((n for n in raced if sides[n]["eligible"]), key=lambda n: sides[n]["median_ms"])
    is_dynamic_good = "quantize_dynamic" in sides and sides["quantize_dynamic"]["meets_quality"]
    return {
        "model": f"{model}, {size}",
        "shipped": sides["shipped"]["version"],
        "quality": f"{sides['shipped']['quality']:.3f}",
        "times PyTorch": lead_over("pytorch"),
        "times the best eligible peer": f"{lead_over(best)} {best}",
        "times quantize_dynamic": lead_over("quantize_dynamic") if is_dynamic_good else "",
    }


def measure_all(options: argparse.Namespace, folder: Path, _: ExitStack) -> Result:
    if unknown := {*options.models} - {*MODELS}:
        raise argparse.ArgumentError(None, f"{sorted(unknown)} is not among {list(MODELS)}.")
    result: Result = {}
    for name in options.models:
        result[name] = race_model(MODELS[name](), folder / name, options.peers, options.rounds)
    return result


def as_text(result: Result) -> str:
    races = [(model, size, sides) for model in result for size, sides in result[model].items()]
    leads = [sides["pytorch"]["shipped_is_times_as_fast"] for _, _, sides in races]
    mean = f"Geometric mean: {statistics.geometric_mean(leads):.2f} times PyTorch"
    warnings = {sides["warning"] for _, _, sides in races}
    return "\n".join([str(cu.table([summary(*race) for race in races])), mean, *warnings]).strip()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    run_benchmark(parser, measure_all, as_text)
