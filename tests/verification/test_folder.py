"""What is shipped, what is never lost, and `--check`."""

import itertools
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import onnx_verify
from onnx_verify.common.comparison import compare
from onnx_verify.run_model import read_file
from onnx_verify.verification.folder import storage

import pytest
import torch
from chapters import ROOT
from modules import command, load_settings, said, verify, write

INT8 = """
calibration = [{"x": SCALE * torch.randn(4, 5, 4)} for _ in range(10)]
quality, min_quality = "cosine", 0.99
"""
CHATTER = """
import atexit, ctypes, os
print("chatter")
atexit.register(print, "at the end")
os.name == "posix" and ctypes.CDLL(None).printf(b"from C")
"""
WITHOUT_PYTORCH = """
import sys; sys.modules["torch"] = sys.modules["onnx_verify"] = None
import numpy as np
from out.run_model import load
print(load()({"x": np.ones((1, 1, 4), np.float32)})["output"].ravel().tolist())
"""


def contents(place):
    return {file.name: file.read_bytes() for file in place.iterdir() if file.is_file()}


def test_the_command_leaves_a_private_folder_that_runs_without_pytorch(tmp_path):
    forward = "def forward(self, x):\n    x *= 2  # a secret\n    return self.layer(x)"
    file = write(tmp_path, forward, CHATTER)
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
    assert compare(json.loads(printed), load_settings(file)["subject"](torch.ones(4)), atol=1e-5)


def test_the_readme_shows_what_the_command_prints(tmp_path):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    (tmp_path / "settings.py").write_text(re.search(r"(?s)(# settings\.py\n.*?)```", readme)[1])
    done = command(tmp_path, "settings.py")
    assert done.returncode == 1 and f"onnx-verify settings.py\n{done.stdout}```" in readme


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

    assert (passed := verify(tmp_path, check=True)) and "Its " not in str(passed)
    tiny = "subject.layer.bias.data[0] += 1e-6"
    assert "files have not: layer.bias." in said(verify(tmp_path, more=tiny, check=True))
    negated = "def forward(self, x):\n    return -self.layer(x)"
    assert "the code or the inputs have changed" in said(verify(tmp_path, negated, check=True))
    for later in ("x if x.shape[1] < 50 else -x", "x if x.shape[1] < 50 else 1 / 0"):
        changed = f"def forward(self, x):\n    return self.layer({later})"
        assert verify(tmp_path, changed, check=True).verdict == "failed"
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
    assert (tmp_path / "out/mine_int8.xml").exists(), good
    assert {row["name"]: row["shipped"] for row in good.versions}["OpenVINO INT8"]
    stricter = verify(tmp_path, more=INT8.replace("SCALE", "1"), min_quality=1.1, check=True)
    assert stricter.verdict == "failed"
    bad = verify(tmp_path, more=INT8.replace("SCALE", "255"))
    assert bad and bad.chosen != "OpenVINO INT8" and "INT8 has the quality" in said(bad)
    assert not list(tmp_path.glob("out/*int8*"))


def test_a_quality_that_a_constant_reaches_admits_nothing(tmp_path):
    one_label = "subject.layer.bias.data[0] = 50\nquality = 'labels'"
    result = verify(tmp_path, more=INT8.replace("SCALE", "1") + one_label)
    assert result and "proves nothing" in said(result) and not list(tmp_path.glob("out/*int8*"))


def test_check_finds_each_output_by_its_name(tmp_path):
    def returning(outputs, **options):
        return verify(tmp_path, f"def forward(self, x):\n    return dict({outputs})", **options)

    assert returning("low=x - 1, high=x + 1")
    assert returning("high=x + 1, low=x - 1", check=True)
    assert returning("high=x - 1, lowest=x + 1", check=True).verdict == "failed"


def test_a_folder_of_format_1_passes_and_is_renewed(tmp_path):
    shutil.unpack_archive(ROOT / "tests/format_1_verified_folder.zip", tmp_path)
    out, settings = tmp_path / "deployment", load_settings(tmp_path / "settings.py")
    (out / "requirements.txt").write_text("my own")
    before = contents(out)
    result = onnx_verify.verify(**settings, out=out, check=True)
    assert result and "brings the safe run_model.py" in said(result), result
    assert contents(out) == before
    result = onnx_verify.verify(**settings, out=out)
    assert result and not result.findings and (out / "requirements.txt").read_text() == "my own"
    result = onnx_verify.verify(**settings, out=out, check=True)
    assert result and not result.findings, result


def test_a_folder_of_format_1_has_no_limits_for_axes_that_were_always_equal(tmp_path):
    forward = """
        def forward(self, x, y):
            total = x + y
            return total.reshape(*total.shape[:2], 2, -1).flip(3)"""
    more = "inputs['y'], other_inputs['y'] = inputs['x'], other_inputs['x']"
    assert "would not give" in str(verify(tmp_path, forward, more))
    manifest = json.loads((file := tmp_path / "out/manifest.json").read_bytes())
    first = ("made_by", "files", "chosen", "versions", "inputs", "outputs", "weights")
    file.write_text(json.dumps({name: manifest[name] for name in first}))
    assert (result := verify(tmp_path, forward, more, check=True)), result


def test_a_clone_with_the_line_endings_of_windows_still_works(tmp_path):
    assert verify(tmp_path)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "-c", "core.autocrlf=true"]
    for step in ("init", "add .", "commit -m model", "clone . ../clone"):
        subprocess.run([*git, *step.split()], cwd=tmp_path / "out", check=True, capture_output=True)
    clone = tmp_path / "clone"
    assert b"\r\n" in (clone / "mine.xml").read_bytes()
    assert onnx_verify.verify(**load_settings(write(tmp_path)), out=clone, check=True)
    assert runpy.run_path(clone / "run_model.py")["load"]("OpenVINO f32")


# Ships release argv[2], and stops in the way of argv[4] just before its Nth change on the disk.
SHIP = """
import itertools, os, pathlib, signal, sys
from onnx_verify.verification.folder import storage

out, release = map(pathlib.Path, sys.argv[1:3])
steps = itertools.count()

def stop(event, arguments):
    is_change = event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir", "shutil.copyfile")
    if is_change and next(steps) == int(sys.argv[3]):
        os._exit(9) if sys.argv[4] == "kill" else signal.default_int_handler(2, None)

sys.addaudithook(stop)
storage.ship(out, sorted(release.iterdir()), {"weights": {}, "versions": {}})
print(next(steps))
"""
NAMES = ("mine.onnx", "mine.onnx.data", "mine.xml", "mine.bin", "run_model.py")


@pytest.fixture
def releases(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
        for file in (*NAMES, f"only_{name}.bin"):
            (tmp_path / name / file).write_text(name)
    return tmp_path / "old", tmp_path / "new"


def ship(out, release):
    return storage.ship(out, sorted(release.iterdir()), {"weights": {}, "versions": {}})


def whole_release(out):
    """The one release that `load` would read."""
    (found,) = {read_file(out, name) for name in storage.read_manifest(out)["files"]}
    return found.decode()


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path, releases, how):
    old, new = releases
    seen = set()
    for step in itertools.count():
        ship(out := tmp_path / str(step), old)
        (out / "notes.txt").write_text("mine")
        line = [sys.executable, "-c", SHIP, out, new, str(step), how]
        steps = subprocess.run(line, capture_output=True, text=True).stdout
        seen.add(now := whole_release(out))
        there = {name: text.decode() for name, text in contents(out).items() if name in NAMES}
        for graph, weights in (NAMES[:2], NAMES[2:4]):  # for a program that opens them itself
            assert graph not in there or there[graph] == there.get(weights)
        assert how == "kill" or there == dict.fromkeys(NAMES, now)
        assert ship(out, new)[1] == []  # nothing counts as edited
        assert {*os.listdir(out)} == {*NAMES, "only_new.bin", "manifest.json", "notes.txt"}
        if steps and int(steps) <= step:
            break
    assert seen == {"old", "new"}


def test_two_runs_into_one_folder_take_turns(tmp_path, releases):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            kept = [edited for _, edited in pool.map(ship, [tmp_path / "out"] * 2, releases)]
            assert kept == [[], []] and whole_release(tmp_path / "out") in ("old", "new")
            assert len(os.listdir(tmp_path / "out")) == len(NAMES) + 2


SIGNALLED = """
import gc, runpy, signal
signal.signal(signal.SIGTERM, lambda *_: print("handled"))
models = [runpy.run_path("out/run_model.py")["load"]("OpenVINO f32") for _ in range(3)]
del models[0]
gc.collect()
models.clear()
gc.collect()
signal.raise_signal(signal.SIGTERM)
"""


def test_a_program_that_has_dropped_its_models_survives_a_signal(tmp_path):
    assert verify(tmp_path)
    assert subprocess.check_output([sys.executable, "-c", SIGNALLED], cwd=tmp_path).split() == [
        b"handled"
    ]


def test_check_follows_weights_that_were_only_renamed(tmp_path):
    renamed = """
        del subject.mean
        subject.register_buffer("new_mask", torch.ones(3))
        subject.dense = subject._modules.pop("layer")
        """
    forward = "def forward(self, x):\n    return self.dense(x)"
    assert verify(tmp_path)
    result = verify(tmp_path, forward, renamed, check=True)
    assert result and "renamed" in str(result), result
    result = verify(tmp_path, forward, renamed + "subject.dense.bias.data += 1e-6", check=True)
    assert result.verdict == "failed" and "files have not: dense.bias." in said(result)
    result = verify(tmp_path, forward + " + self.new_mask[0]", renamed, check=True)
    assert result.verdict == "failed"


@pytest.mark.parametrize(
    ("runtime", "files"),
    [("ONNX Runtime", {"mine.onnx", "mine.onnx.data"}), ("OpenVINO", {"mine.xml", "mine.bin"})],
)
def test_one_runtime_alone_is_shipped_and_checked(tmp_path, runtime, files):
    assert verify(tmp_path)
    assert (result := verify(tmp_path, runtimes=[runtime])), result
    assert {path.name for path in tmp_path.glob("out/mine*")} == files
    assert runpy.run_path(tmp_path / "out/run_model.py")["load"]()({"x": torch.ones(1, 1, 4)})
    assert verify(tmp_path, runtimes=[runtime], check=True)
    later = "def forward(self, x):\n    return self.layer(x if x.shape[1] < 50 else -x)"
    assert verify(tmp_path, later, runtimes=[runtime], check=True).verdict == "failed"


@pytest.mark.parametrize(
    "call",
    [
        "F.interpolate(x[None], (2, 2), mode='bicubic', antialias=True)",
        "(x.mT @ x + torch.eye(4)).det()",
    ],
)
def test_a_fault_of_one_runtime_names_the_setting_that_leaves_it_out(tmp_path, call):
    forward = f"def forward(self, x):\n    return {call}"
    (setting,) = re.findall(r"runtimes = \[.*?\]", verify(tmp_path, forward).faults[0].fix)
    assert (result := verify(tmp_path, forward, setting)), result


def test_output_names_may_even_change_places(tmp_path):
    forward = "def forward(self, x):\n    return dict(low=x - 1, unused=x, high=x + 1)"
    options = {"keep_outputs": ["low", "high"], "output_names": ["high", "low"]}
    more = "original = lambda x: dict(high=x + 1, low=x - 1)"
    assert (result := verify(tmp_path, forward, more, **options)), result
    outputs = runpy.run_path(tmp_path / "out/run_model.py")["load"]()({"x": torch.zeros(1, 1, 4)})
    assert {name: one.max() for name, one in outputs.items()} == {"high": -1, "low": 1}
    assert verify(tmp_path, forward, more, **options, check=True)


FIRST_CALLS = """
import sys, threading, numpy as np
from out.run_model import load

models, together = [load("OpenVINO f32") for _ in range(4)], threading.Barrier(4)
sys.setswitchinterval(1e-6)
for model in models:
    call = lambda model=model: (together.wait(), model({"x": np.ones((2, 5, 4), "f")}))
    threading.Thread(target=call).start()
"""


def test_threads_may_make_the_first_calls_of_a_process_together(tmp_path):
    """OpenVINO alone hangs in about a third of these runs."""
    assert verify(tmp_path)
    for _ in range(10):
        line = [sys.executable, "-c", FIRST_CALLS]
        finished = subprocess.run(line, cwd=tmp_path, capture_output=True, timeout=120)
        assert finished.returncode == 0 and b"Traceback" not in finished.stderr
