"""What verify has done in the child process. It runs the files as the folder does."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime as ort
import openvino as ov

from ..common.runtimes import F32
from ..common.serving import Outputs, serve
from ..common.timing import time_short_block, wait_until_idle
from ..run_model import (
    MANIFEST,
    Arrays,
    Record,
    in_input_order,
    int8_is_exact,
    open_version,
    openvino_core,
    read_file,
)

_opened: dict[tuple[str, str], tuple[bytes, Callable[[Arrays], Arrays]]] = {}


def _model(path: str, version: Record) -> Callable[[Arrays], Arrays]:
    """It is opened again when the rules have changed."""
    rules, key = Path(MANIFEST).read_bytes(), (path, json.dumps(version))
    if _opened.get(key, [None])[0] != rules:
        model = open_version(json.loads(rules), version, partial(read_file, Path(path).parent))
        _opened[key] = rules, model
    return _opened[key][1]


def run(path: str, feed: Arrays, **version: Any) -> Outputs:
    return Outputs(_model(path, version)(feed).values())


def run_without_rules(path: str, feed: Arrays) -> Outputs:
    """A graph that was made to look inside the model, with other outputs."""
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    return Outputs(session.run(None, feed))


def time_calls(path: str, feed: Arrays, **version: Any) -> list[float]:
    samples = time_short_block(partial(_model(path, version), feed))
    wait_until_idle()
    return samples


def profile(path: str, feed: Arrays) -> list[tuple[str, str, float]]:
    """Each node's name, its operator, and its seconds in one call."""
    if path.endswith(".xml"):
        model = openvino_core().compile_model(path, "CPU", F32 | {"PERF_COUNT": "YES"})
        request = model.create_infer_request()
        request.infer(in_input_order(model.inputs, feed))
        rows = request.profiling_info
        return [(row.node_name, row.node_type, row.real_time.total_seconds()) for row in rows]
    options = ort.SessionOptions()
    options.enable_profiling = True
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    session.run(None, feed)
    return [
        (row["name"].removesuffix("_kernel_time"), row["args"]["op_name"], row["dur"] / 1e6)
        for row in json.loads(Path(session.end_profiling()).read_bytes())
        if row["cat"] == "Node"
    ]


def convert(path: str) -> None:
    model = openvino_core().read_model(path)
    ov.save_model(model, Path(path).with_suffix(".xml"), compress_to_fp16=False)


def describe_cpu() -> Record:
    """Its name, the type in which OpenVINO computes on it by default, and what its INT8 can do."""
    core = openvino_core()
    return {
        "name": core.get_property("CPU", "FULL_DEVICE_NAME").strip(),
        "precision": core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name(),
        "int8_is_exact": int8_is_exact(),
    }


def build(method: str, path: str, target: str, feed: Arrays, **options: Any) -> None:
    """`feed` holds all samples for calibration, with names such as "0/image"."""
    from .building import METHODS  # its libraries take a second to load

    samples: dict[str, Arrays] = {}
    for key, array in feed.items():
        number, _, name = key.partition("/")
        samples.setdefault(number, {})[name] = array
    METHODS[method](Path(path), Path(target), list(samples.values()), **options)


if __name__ == "__main__":
    serve(run, run_without_rules, time_calls, profile, convert, describe_cpu, build)
