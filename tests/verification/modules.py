"""Small modules for verify, written into a file so that their lines can be named."""

import itertools
import subprocess
import sys
import textwrap
from unittest import mock

import onnx_verify
from onnx_verify.verification.command import settings_file
from onnx_verify.verification.user_code.watchdog import Watchdog

START = """import dataclasses, random
import numpy as np, torch
from torch import nn
from torch.nn import functional as F

torch.manual_seed(0)

class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.calls, self.kept = nn.Linear(4, 4), 0, None
        self.register_buffer("mean", torch.zeros(4))

inputs, other_inputs = {"x": torch.randn(2, 5, 4)}, {"x": torch.randn(3, 7, 4)}

class Mine(Base):
"""
_numbers = itertools.count()
PLAIN = "def forward(self, x):\n    return self.layer(x)"


def write(folder, forward=PLAIN, more=""):
    body = textwrap.indent(textwrap.dedent(forward).strip(), "    ")
    file = folder / f"{folder.name}.py"  # Python caches source lines by the file's name
    file.write_text(f"{START}{body}\n\nsubject = Mine()\n{textwrap.dedent(more)}", encoding="utf-8")
    return file


def load_settings(file):
    """The command loads one file in a process. For many, PyTorch needs a new name for each."""
    with mock.patch.object(settings_file, "MODULE_NAME", f"settings_{next(_numbers)}"):
        return settings_file.read_settings(file, Watchdog())


def verify(folder, forward=PLAIN, more="", **options):
    settings = load_settings(write(folder, forward, more)) | options
    return onnx_verify.verify(**settings, out=folder / "out", progress=False)


def said(result):
    return " ".join(f"{one.message} {one.fix}" for one in result.findings)


COMMAND = [sys.executable, "-m", "onnx_verify"]


def command(folder, *arguments, **options):
    line = [*COMMAND, *arguments]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, **options)
