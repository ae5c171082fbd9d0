"""Measure the doctor's time and memory: `python tools/doctor_benchmark.py [MODEL ...]`.

Without arguments: ResNet-18, long graphs with one wrong node near the end, and 1 GB of weights.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import course_utils as cu
from onnx_verify.common.processes import family, resident_bytes

import numpy as np
import onnx
import torch


def long_graph(nodes: int) -> onnx.ModelProto:
    kinds = ["Conv(t{0}, w)", "Sin(t{0})", "Add(t{0}, t{0})", "Tanh(t{0})"]
    steps = [f"t{i + 1} = {kinds[i % 4].format(i)}" for i in range(nodes)]
    place = nodes - 5
    steps[place] = f'[wrong] t{place + 1} = Resize<mode="linear", antialias=1>(t{place}, "", s)'
    # Adding the input again keeps the signal from fading along the chain.
    steps[2:place:4] = [f"t{i + 1} = Add(t{i}, t0)" for i in range(2, place, 4)]
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g (float[1, 1, 32, 32] t0) => (float[1, 1, 8, 8] t{nodes})
        <float[1, 1, 1, 1] w = {{0.5}}, float[4] s = {{1, 1, 0.25, 0.25}}>
        {{ {" ".join(steps)} }}""")


def heavy_graph(layers: int = 16, width: int = 4096) -> onnx.ModelProto:
    steps = (f"m{i} = MatMul(t{i}, w{i})  t{i + 1} = Tanh(m{i})" for i in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["" : 20]>
        g (float[batch, {width}] t0) => (float[batch, {width}] t{layers})
        {{ {" ".join(steps)} }}""")
    random = np.random.default_rng(0)
    for i in range(layers):
        weights = random.standard_normal((width, width), np.float32) / width**0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, f"w{i}"))
    return model


def measure(path: Path) -> float:
    """Run the command. Its memory is the sum over all its processes, at the highest."""
    command = [sys.executable, "-m", "course_utils", "doctor", str(path), "--json"]
    output = cu.scratch("tools") / "report.json"
    start = time.perf_counter()
    peak = 0.0
    with output.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, resident_bytes(family(process.pid)))
            time.sleep(0.03)
    seconds = time.perf_counter() - start

    report = json.loads(output.read_bytes())
    files = (path, path.with_name(f"{path.name}.data"), path.with_suffix(".bin"))
    weights = sum(file.stat().st_size for file in files if file.exists()) / 1e6
    faults = [one["where"] for one in report["findings"] if one["severity"] == "fault"]
    print(
        f"{path.stem}: {seconds:.1f} s, weights {weights:.0f} MB, peak {peak / 1e6:.0f} MB "
        f"(budget {2.2 * weights + 500:.0f}), {report['verdict']} {', '.join(faults)}"
    )
    return seconds


def measure_own_models() -> None:
    folder, photos = cu.scratch("tools"), (torch.from_numpy(cu.photo_batch()),)
    model, path = cu.load_resnet18().eval(), folder / "resnet18.onnx"
    torch.onnx.export(model, photos, path, dynamic_shapes=({0: "batch"},), verbose=False)
    measure(path)
    seconds = []
    for nodes in (500, 5000):
        onnx.save(long_graph(nodes), path := folder / f"{nodes} nodes.onnx")
        seconds.append(measure(path))
    print(f"ten times the nodes took {seconds[1] / seconds[0]:.1f} times as long")
    onnx.save(heavy_graph(), path := folder / "heavy.onnx")
    measure(path)
    path.unlink()


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        measure(Path(argument))
    if not sys.argv[1:]:
        measure_own_models()
