"""Ask the child process to do something, within limits of time and memory."""

import itertools
import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import psutil

from .limits import MEMORY_SHARE

ORT, OV, REFERENCE = "ONNX Runtime", "OpenVINO", "ONNX's reference implementation"
Feed = dict[str, np.ndarray]


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str = ""
    died: bool = False  # crashed, or was stopped at a limit

    def __bool__(self) -> bool:
        return not self.error


def _tidy(message: str, folder: Path) -> str:
    """A runtime's message without the places in its C++ source and our temporary files."""
    noise = (
        r"\[ONNXRuntimeError\] : \d+ : \w+ :",
        r"Load model from .*? failed:",
        r"(Exception from|Check '.*?' failed at) \S+",
        r"\S+\.(cc|h|cpp|hpp):\d+ [^(]*\((?:[^()]|\([^()]*\))*\)( const)?( \[with [^\]]*\])?",
        r"FrontEnd API failed with \w+:|Model wasn't fully converted\.|Summary:",
        "Failed operations detailed log:|Non-zero status code returned|Status Message:",
        re.escape(str(folder)) + r"[\\/]",
    )
    for pattern in noise:
        message = re.sub(pattern, " ", message)
    text = " ".join(message.split())
    return text if len(text) <= 700 else f"{text[:300]} … {text[-400:]}"


class Runner:
    """One child process at a time, replaced when it dies. `close` leaves none behind."""

    def __init__(self, folder: Path, timeout: float, progress: bool) -> None:
        self.folder, self.timeout, self.progress = folder, timeout, progress
        self._child: subprocess.Popen[str] | None = None
        self._reader, self._numbers = ThreadPoolExecutor(1), itertools.count()
        self._started = time.monotonic()

    def say(self, step: str) -> None:
        """Report progress, once the work has turned out to be long."""
        if self.progress and (seconds := time.monotonic() - self._started) > 2:
            print(f"[{seconds:3.0f} s] {step}", file=sys.stderr, flush=True)

    def save(self, model: onnx.ModelProto) -> Path:
        path = self.folder / f"{next(self._numbers)}.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def _end_child(self) -> None:
        if self._child:
            with suppress(OSError, psutil.Error):
                for process in psutil.Process(self._child.pid).children():  # a Windows venv has two
                    process.kill()
            with suppress(OSError), self._child:
                self._child.kill()
            self._child = None

    def close(self) -> None:
        self._end_child()
        self._reader.shutdown()

    def _await(self, child: subprocess.Popen[str], seconds: float) -> Reply:
        assert child.stdout
        line, end = self._reader.submit(child.stdout.readline), time.monotonic() + seconds
        problem = ""
        while not problem and not wait([line], 0.05).done:
            if time.monotonic() > end:
                problem = f"It timed out: it did not finish within the time limit of {seconds:g} s."
            with suppress(psutil.Error):
                if psutil.Process(child.pid).memory_info().rss > self._memory:
                    problem = (
                        f"It was stopped for using over {self._memory / 1e9:.0f} GB of memory."
                    )
        if problem or not line.result():
            problem = problem or f"It crashed, with the exit status {child.wait()}."
            self._end_child()
            return Reply(error=problem, died=True)
        reply = json.loads(line.result())
        return Reply(reply.get("value"), _tidy(reply.get("error", ""), self.folder))

    def ask(self, task: str, path: Path, runtime: str = "", feed: Feed | None = None) -> Reply:
        if self._child is None or self._child.poll() is not None:
            self._end_child()
            self._memory = MEMORY_SHARE * psutil.virtual_memory().available
            command = [sys.executable, "-P", "-m", f"{__package__}.worker"]
            pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
            self._child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=nowhere, text=True, cwd=self.folder
            )
            if not (ready := self._await(self._child, 300)):
                raise RuntimeError(
                    f"The runtimes do not load: {ready.error} Run `onnx-course prepare`."
                )
        if feed is not None:
            np.savez(self.folder / "in.npz", *feed.values())
        names = None if feed is None else list(feed)
        request = {"task": task, "path": str(path), "runtime": runtime, "names": names}
        print(json.dumps(request | {"timeout": self.timeout}), file=self._child.stdin, flush=True)
        return self._await(self._child, self.timeout)

    def run(self, runtime: str, path: Path, feed: Feed) -> Reply:
        """The reply's value is the list of outputs."""
        if not (reply := self.ask("run", path, runtime, feed)):
            return reply
        with np.load(self.folder / "out.npz") as arrays:
            return Reply(list(arrays.values()))
