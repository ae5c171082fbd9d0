"""Hold course_utils.benchmark against OpenVINO's benchmark_app, on ResNet-18's latency."""

import re
import statistics

import course_utils as cu
from onnx_verify.common.runtimes import F32

import onnxruntime as ort
import openvino as ov
import torch


def main() -> None:
    path, photo = cu.scratch("tools") / "resnet18.onnx", cu.photo_batch("cat")
    model = cu.load_resnet18().eval()
    torch.onnx.export(model, (torch.from_numpy(photo),), path, input_names=["x"], verbose=False)
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    compiled = ov.Core().compile_model(path, "CPU", F32)
    runners = {"ort": lambda: session.run(None, {"x": photo}), "ov": lambda: compiled(photo)}

    ratios = []
    for _ in range(5):
        ours = cu.benchmark(runners)["ov"].median_ms
        flags = ["-hint", "latency", "-infer_precision", "f32", "-t", "4"]
        report = cu.run_command("benchmark_app", "-m", path, *flags)
        theirs = float(re.findall(r"Median:\s+([\d.]+) ms", report)[0])
        ratios.append(ours / theirs)
        print(f"course_utils {ours:.2f} ms, benchmark_app {theirs:.2f} ms: {ratios[-1]:.3f}")
    print(f"median ratio {statistics.median(ratios):.3f}")


if __name__ == "__main__":
    main()
