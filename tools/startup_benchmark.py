"""How long does `verify` take beside the export itself? python tools/startup_benchmark.py [OTHER]

A two-layer module goes through the whole command, and through a script that only exports it.
OTHER is the folder of another release of the course, whose command then joins the race.
"""

import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from onnx_verify.common.timing import MIN_ROUNDS, take_turns

SETTINGS = """import torch
subject = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 4))
inputs, other_inputs = {"x": torch.randn(2, 8)}, {"x": torch.randn(5, 8)}
"""
EXPORT = 'torch.onnx.export(subject.eval(), (inputs["x"],), "a.onnx", dynamic_shapes=({0: "n"},))'


def seconds(arguments: list[str], variables: dict[str, str]) -> float:
    with TemporaryDirectory() as folder:
        Path(folder, "settings.py").write_text(SETTINGS)
        line, start = [sys.executable, *arguments], perf_counter()
        subprocess.run(
            line, cwd=folder, env=os.environ | variables, check=True, capture_output=True
        )
        return perf_counter() - start


def main() -> None:
    course = ["-m", "course_utils", "verify", "settings.py"]
    turns = {
        "the export alone": partial(seconds, ["-c", SETTINGS + EXPORT], {}),
        "onnx-verify": partial(seconds, ["-m", "onnx_verify", "settings.py"], {}),
        "onnx-course verify": partial(seconds, course, {}),
    }
    for other in sys.argv[1:]:
        turns[other] = partial(seconds, course, {"PYTHONPATH": str(Path(other).absolute())})
    for name, times in take_turns(turns, MIN_ROUNDS).items():
        print(f"{name}: {statistics.median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")


if __name__ == "__main__":
    main()
