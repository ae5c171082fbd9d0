"""The command, its reports, and its child processes."""

import json
import signal
import subprocess
import sys
import time
from contextlib import closing

import onnx_verify
from course_utils.exercises.checks._models import noise, parse
from onnx_verify.common.processes import family, resident_bytes
from onnx_verify.common.runtimes import ORT, OV
from onnx_verify.doctor.running.runner import Runner

import numpy as np
import psutil
import pytest
from patients import faults, save, why_incomplete

COMMAND = [sys.executable, "-m", "onnx_verify", "doctor"]
ENDLESS = """(float[1] x) => (float[1] y) <bool yes = {1}> { y = Loop("", yes, x)
    <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e)
    { d = Identity(c) e = Sin(a) }> }"""
NEGATE = "(float[2] x) => (float[2] y) { y = Neg(x) }"


def doctor(folder, *arguments):
    done = subprocess.run([*COMMAND, *arguments, "--json"], cwd=folder, capture_output=True)
    return done.returncode, json.loads(done.stdout)


def test_exit_status_and_json(tmp_path):
    save(tmp_path, NEGATE)
    np.savez(tmp_path / "in.npz", x=noise(2))
    np.savez(tmp_path / "out.npz", noise(2))
    status, report = doctor(tmp_path, "model.onnx", "--inputs", "in.npz")
    assert (status, report["verdict"], report["findings"]) == (0, "no fault", [])
    status, report = doctor(tmp_path, "model.onnx", "--inputs", "in.npz", "--expected", "out.npz")
    assert (status, report["verdict"]) == (1, "fault")
    assert list(report["findings"][0]) == [
        "severity",
        "where",
        "message",
        "fix",
        "chapter",
        "section",
    ]
    save(tmp_path, "(float[2] x) => (float[2] y) { y = RandomNormalLike(x) }")
    status, report = doctor(tmp_path, "model.onnx")
    assert (status, report["verdict"]) == (3, "incomplete") and report["not_examined"]


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (["typo.onnx"], "not there"),
        (["."], "a folder"),
        (["model.onnx", "--inputs", "objects.npz"], "Cannot read the inputs"),
        (["model.onnx", "--inputs", "model.onnx"], "Cannot read the inputs"),
        (["model.onnx", "--expected", "objects.npz"], "need the inputs"),
        (["model.onnx", "--timeout", "0"], "positive"),
    ],
)
def test_a_wrong_call_has_status_2(tmp_path, arguments, phrase):
    save(tmp_path, NEGATE)
    np.savez(tmp_path / "objects.npz", x=np.array([{}]))
    status, report = doctor(tmp_path, *arguments)
    assert status == 2 and phrase in report["error"]


def test_names_stay_text(tmp_path):
    model = parse("g (float[2, 2] x) => (float y) { y = Det(x) }")
    model.graph.node[0].name = name = '<img src=x> "行列式" \x1b[2J'
    report = onnx_verify.examine(save(tmp_path, model))
    assert name in json.loads(report.to_json())["findings"][0]["where"]
    assert "<img" not in report._repr_html_()
    assert "行列式" in str(report) and "\x1b" not in str(report)


def test_an_endless_loop_is_a_finding_and_leaves_no_process(tmp_path):
    before = psutil.Process().children(recursive=True)
    assert "time limit of 2 s" in faults(save(tmp_path, ENDLESS), timeout=2)
    assert psutil.Process().children(recursive=True) == before


def test_a_slow_model_is_a_time_out_and_no_fault(tmp_path):
    slow = ENDLESS.replace('Loop("", yes', "Loop(count, yes").replace(
        "<bool", "<int64 count = {2000000000}, bool"
    )
    said = why_incomplete(save(tmp_path, slow), timeout=2)
    assert "--timeout" in said and "Loop" not in said


def test_too_little_memory_is_a_limit_of_the_machine(tmp_path, monkeypatch):
    free = psutil.virtual_memory()._replace(available=400e6)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: free)
    hungry = """(float[1] x) => (float y) <int64[2] size = {16000, 16000}>
        { big = Expand(x, size)  s = Sin(big)  c = Cos(s)  y = ReduceMax<keepdims=0>(c) }"""
    assert "This machine ran out of memory" in why_incomplete(save(tmp_path, hungry))
    assert onnx_verify.examine(save(tmp_path, NEGATE)).verdict == "no fault"


def test_memory_counts_the_child_of_a_launcher():
    real = "block = b'x' * 200_000_000; print(flush=True); input()"
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {real!r}])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", launcher], **pipes) as process:
        process.stdout.readline()
        counted = resident_bytes(family(process.pid))
        process.communicate(b"\n")
    assert counted > 200e6


def test_a_large_model_leaves_before_the_next_runtime_loads(tmp_path, monkeypatch):
    monkeypatch.setattr("onnx_verify.doctor.running.runner.LARGE_CHILD", 0)
    path = save(tmp_path, NEGATE)
    with closing(Runner(tmp_path, timeout=60, progress=False)) as runner:
        children = []
        for runtime in (ORT, ORT, OV):
            assert runner.run(runtime, path, {"x": noise(2)})
            children.append(runner.child.process)
        assert children[0] is children[1] and children[0].poll() is not None


def test_a_crash_is_a_reply_and_the_next_call_works(tmp_path):
    (endless := tmp_path / "endless").mkdir()
    with closing(Runner(tmp_path, timeout=60, progress=False)) as runner:
        assert runner.run(ORT, loop := save(endless, ENDLESS), None)
        child = runner.child.process
        runner.child._reader.submit(lambda: (time.sleep(0.5), child.kill()))
        reply = runner.run(ORT, loop, {"x": noise(1)})
        assert reply.died and "crashed" in reply.error
        assert runner.run(ORT, save(tmp_path, NEGATE), {"x": noise(2)})


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_no_process_outlives_an_interrupt(tmp_path, name):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    command = [*COMMAND, save(tmp_path, ENDLESS)]
    with psutil.Popen(
        command, preexec_fn=as_in_a_terminal, env={"TMPDIR": str(tmp_path)}
    ) as parent:
        while not any(tmp_path.glob("onnx-doctor-*/in.npz")):
            assert parent.poll() is None
            time.sleep(0.05)
        (child,) = parent.children()
        parent.send_signal(getattr(signal, name))
    for _ in range(200):
        if not child.is_running() or child.status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    child.kill()
    pytest.fail("the child process is still running")
