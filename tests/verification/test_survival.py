"""The command always ends with a verdict, and never blames the model for the machine."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

from onnx_verify.verification.user_code import watchdog

import psutil
import pytest
from modules import COMMAND, command, said, verify, write

only_on_linux = pytest.mark.skipif(not psutil.LINUX, reason="It needs Linux's limits")


def judged(done):
    report = json.loads(done.stdout)
    assert done.returncode == {"failed": 1, "incomplete": 3}[report["verdict"]], done
    return report["verdict"], json.dumps(report["findings"])


@pytest.mark.parametrize(
    ("line", "verdict", "phrases"),
    [
        ("sys.exit(0)", "failed", ["ended the program", "sys.exit(0)"]),
        ("os._exit(0)", "failed", ["exited"]),
        ("ctypes.string_at(0)", "failed", ["ctypes.string_at(0)"]),
        ("[0 for _ in iter(int, 1) if False]", "incomplete", ["timed out", "iter(int, 1)"]),
        ("time.sleep(999)", "incomplete", ["timed out", "time.sleep(999)"]),
        ("torch.ones(2**50)", "incomplete", ["too little memory"]),
    ],
)
def test_the_users_code_cannot_take_the_verdict_with_it(tmp_path, line, verdict, phrases):
    forward = f"def forward(self, x):\n    {line}\n    return x"
    file = write(tmp_path, forward, "import ctypes, os, sys, time\ntimeout = 2")
    found, findings = judged(command(tmp_path, file.name, "--json"))
    assert found == verdict and all(phrase in findings for phrase in phrases), findings
    assert {path.name for path in tmp_path.iterdir()} == {file.name}


def test_a_runtime_that_does_not_load(tmp_path):
    (broken := tmp_path / "broken").mkdir()
    (broken / "onnxruntime.py").write_text("raise ImportError('DLL load failed')")
    env = os.environ | {"PYTHONPATH": str(broken)}
    verdict, findings = judged(command(tmp_path, write(tmp_path).name, "--json", env=env))
    assert verdict == "incomplete" and "DLL load failed" in findings


@only_on_linux
@pytest.mark.parametrize(("limit", "phrase"), [("-f 1", "disk is full"), ("-v 700000", "memory")])
def test_a_limit_of_the_machine_is_named(tmp_path, limit, phrase):
    line = [
        "bash",
        "-c",
        f'ulimit {limit}; exec "$@"',
        "-",
        *COMMAND,
        write(tmp_path).name,
        "--json",
    ]
    verdict, findings = judged(subprocess.run(line, cwd=tmp_path, capture_output=True))
    assert verdict == "incomplete" and phrase in findings, findings


@only_on_linux
def test_a_folder_that_cannot_be_written_is_named_before_the_work(tmp_path):
    done = command(tmp_path, write(tmp_path).name, "--json", "--out", "/proc/out")
    verdict, findings = judged(done)
    assert verdict == "incomplete" and "/proc" in findings and "exporting" not in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="It needs signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM"])
def test_an_interrupted_command_is_incomplete_and_leaves_no_process(tmp_path, how):
    def hear_interrupts():  # a background job inherits that they are ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    line, pipes = [*COMMAND, write(tmp_path).name, "--json"], subprocess.PIPE
    options = {"text": True, "start_new_session": True, "preexec_fn": hear_interrupts}
    with subprocess.Popen(line, cwd=tmp_path, stdout=pipes, stderr=pipes, **options) as process:
        next(line for line in process.stderr if "exporting" in line)
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, getattr(signal, how))
        done = subprocess.CompletedProcess(line, process.wait(), process.stdout.read())
    verdict, findings = judged(done)
    assert verdict == "incomplete" and "interrupted" in findings
    assert not psutil.wait_procs(children, timeout=10)[1]


def test_an_interrupt_that_the_export_swallows_still_stops_a_notebook(tmp_path):
    forward = """
        def forward(self, x):
            if torch.compiler.is_exporting():
                try:
                    signal.raise_signal(signal.SIGINT)
                except KeyboardInterrupt:
                    raise RuntimeError from None
            return x + 1"""
    notebook = """
        import onnx_verify, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            onnx_verify.verify(subject, inputs, other_inputs, progress=False)
        except KeyboardInterrupt:
            print("stopped")"""
    line = [sys.executable, write(tmp_path, forward, notebook)]
    assert subprocess.check_output(line, cwd=tmp_path, text=True) == "stopped\n"


@only_on_linux
def test_no_probe_takes_the_memory_of_a_notebook(tmp_path, monkeypatch):
    monkeypatch.setattr(watchdog, "PROBE_BYTES", 3e8)
    forward = """
        def forward(self, x):
            y = (x @ x.mT).softmax(-1) @ x  # 3 GB beyond the limit
            {}
            return y"""
    process, samples, done = psutil.Process(), [], threading.Event()

    def watch():
        while not done.wait(0.01):
            samples.append(process.memory_info().rss)

    assert verify(tmp_path)  # loads the libraries
    threading.Thread(target=watch, daemon=True).start()
    time.sleep(0.05)
    early = verify(
        tmp_path, forward.replace("y = (", "assert x.shape[1] <= 20_000; y = (").format("")
    )
    late = verify(tmp_path, forward.format("y = y if x.shape[1] <= 20_000 else -y"))
    done.set()
    assert early and "x.shape[1] > 20000" in early.limits[0], early
    assert late.verdict == "incomplete" and "needs more than 0.3 GB" in said(late), late
    assert max(samples) - samples[0] < 1e9
