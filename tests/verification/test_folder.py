"""What is shipped, what is never lost, and `--check`."""

import json
import re
import subprocess
import sys

import course_utils as cu

import pytest
import torch
from chapters import ROOT
from modules import load_settings, said, verify, write

INT8 = """
calibration = [{"x": SCALE * torch.randn(4, 5, 4)} for _ in range(10)]
quality, min_quality = "cosine", 0.99
"""
WITHOUT_PYTORCH = """
import sys; sys.modules["torch"] = sys.modules["course_utils"] = None
import numpy as np
from out.run_model import load
print(load()({"x": np.ones((1, 1, 4), np.float32)})["output"].ravel().tolist())
"""


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def command(folder, *arguments):
    line = [sys.executable, "-m", "course_utils", "verify", *arguments]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True)


def test_the_command_leaves_a_private_folder_that_runs_without_pytorch(tmp_path):
    forward = "def forward(self, x):\n    x *= 2  # a secret\n    return self.layer(x)"
    file = write(tmp_path, forward, "print('chatter')")
    done = command(tmp_path, file.name, "--out", "out", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["verdict"]) == (0, "verified") and "chatter" in done.stderr
    assert {"ONNX Runtime", "OpenVINO f32"} <= {one["name"] for one in report["versions"]}
    assert report["chosen"] in ("ONNX Runtime", "OpenVINO f32")  # nothing lossy without quality
    assert {path.name for path in tmp_path.iterdir()} == {file.name, "out"}
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.glob("out/*")} == {
        *report["files"]
    }
    for name, content in contents(tmp_path / "out").items():
        assert not re.search(rb"secret|self\.layer|site-packages|onnx-verify-", content), name
        assert tmp_path.name.encode() not in content, name

    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_PYTORCH], cwd=tmp_path)
    assert cu.compare(json.loads(printed), load_settings(file)["subject"](torch.ones(4)), atol=1e-5)


def test_the_readme_shows_what_the_command_prints(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (tmp_path / "settings.py").write_text(re.search(r"(?s)(# settings\.py\n.*?)```", readme)[1])
    done = command(tmp_path, "settings.py")
    assert done.returncode == 1 and f"verify settings.py\n{done.stdout}```" in readme


def test_nothing_is_lost_and_check_notices_each_change(tmp_path):
    out = tmp_path / "out"
    assert "no manifest.json" in said(verify(tmp_path, check=True)) and not out.exists()
    out.mkdir()
    (out / "mine.xml").write_text("not from verify")
    with pytest.raises(ValueError, match="mine.xml, which verify did not write"):
        verify(tmp_path)
    (out / "mine.xml").rename(out / "notes.txt")
    assert verify(tmp_path)
    good = contents(out)

    assert verify(tmp_path, check=True)
    tiny = "subject.layer.bias.data[0] += 1e-6"
    assert "files have not: layer.bias." in said(verify(tmp_path, more=tiny, check=True))
    negated = "def forward(self, x):\n    return -self.layer(x)"
    assert "the code or the inputs have changed" in said(verify(tmp_path, negated, check=True))
    assert not verify(tmp_path, negated, "original = subject.layer")
    assert contents(out) == good

    (out / "run_model.py").write_text("my edit")
    assert "run_model.py has changed" in said(verify(tmp_path, check=True))
    assert verify(tmp_path, more=tiny)
    assert (
        contents(out).items()
        >= {"run_model.py.edited-1": b"my edit", "notes.txt": b"not from verify"}.items()
    )


def test_int8_is_shipped_only_while_it_meets_the_measure(tmp_path):
    good = verify(tmp_path, more=INT8.replace("SCALE", "1"))
    assert good.chosen == "OpenVINO INT8" and (tmp_path / "out/mine_int8.xml").exists(), good
    stricter = verify(tmp_path, more=INT8.replace("SCALE", "1"), min_quality=1.1, check=True)
    assert stricter.verdict == "failed"
    bad = verify(tmp_path, more=INT8.replace("SCALE", "255"))
    assert bad and bad.chosen != "OpenVINO INT8" and "INT8 has the quality" in said(bad)
    assert not list(tmp_path.glob("out/*int8*"))
