"""Time the doctor on ResNet-18, and on long graphs with one wrong node near the end."""

import time
from pathlib import Path

import course_utils as cu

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


def timed(path: Path) -> float:
    start = time.perf_counter()
    report = cu.examine(path, progress=False)
    seconds = time.perf_counter() - start
    print(f"{path.stem}: {seconds:.1f} s, faults in {[fault.where for fault in report.faults]}")
    return seconds


def main() -> None:
    folder, photos = cu.scratch("tools"), (torch.from_numpy(cu.photo_batch()),)
    model, path = cu.load_resnet18().eval(), folder / "resnet18.onnx"
    torch.onnx.export(model, photos, path, dynamic_shapes=({0: "batch"},), verbose=False)
    timed(path)
    seconds = []
    for nodes in (500, 5000):
        onnx.save(long_graph(nodes), path := folder / f"{nodes} nodes.onnx")
        seconds.append(timed(path))
    print(f"ten times the nodes took {seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    main()
