"""Ask the child process to do something, within limits of time and memory."""

import itertools
import json
import math
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
import psutil

from ...processes import end_family, family, resident_bytes
from ..limits import MEMORY_SHARE
from ..report import OWN_MODEL, Finding, Stop

Feed = dict[str, np.ndarray]
_OUT_OF_MEMORY = re.compile(r"bad[ _]alloc|MemoryError|(Failed|Unable) to allocate")
_KILLED = -9  # the exit status of a process that Linux ends for lack of memory


@dataclass(frozen=True)
class Reply:
    value: Any = None
    error: str = ""
    stopped_by: Literal["time", "memory", "crash"] | None = None

    def __bool__(self) -> bool:
        return not self.error

    @property
    def died(self) -> bool:
        return self.stopped_by is not None

    @property
    def reached_limit(self) -> bool:
        """Then we have learnt something about the machine, and nothing about the model."""
        return self.stopped_by in ("time", "memory")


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
    """One child process at a time, with one model loaded. `close` leaves none behind."""

    worker = f"{__package__}.worker"  # the module that the child runs
    small_child = 400e6  # bytes. A larger child ends before another model is loaded.

    def __init__(self, folder: Path, timeout: float, progress: bool) -> None:
        self.folder, self.timeout, self.progress = folder, timeout, progress
        self._child: subprocess.Popen[str] | None = None
        self._reader = ThreadPoolExecutor(1)
        self._numbers = itertools.count()
        self._started = time.monotonic()
        self._loaded: tuple[Path, str] | None = None  # the last request's model and runtime
        self._memory_limit = 0.0
        self.most_growth = math.inf  # of the child's memory during one request, in bytes
        self.limit_reached = ""  # the first error that was due to time or memory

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
            with suppress(OSError), self._child:  # this closes its pipes, and waits for it
                if self._child.poll() is None:
                    end_family(self._child.pid)
            self._child = None

    def close(self) -> None:
        self._end_child()
        self._reader.shutdown()

    def _await(self, child: subprocess.Popen[str], seconds: float) -> Reply:
        assert child.stdout
        line = self._reader.submit(child.stdout.readline)
        end = time.monotonic() + seconds
        most = self._memory_limit
        if self.most_growth < most:
            most = min(most, resident_bytes(family(child.pid)) + self.most_growth)
        while not wait([line], 0.05).done:
            if time.monotonic() > end:
                error = f"It timed out: it did not finish within the time limit of {seconds:g} s."
                return Reply(error=error, stopped_by="time")
            if resident_bytes(family(child.pid)) > most:
                error = f"It was stopped for using over {most / 1e9:.1f} GB."
                return Reply(error=error, stopped_by="memory")

        if line.result():
            reply = json.loads(line.result())
            error = _tidy(reply.get("error", ""), self.folder)
            return Reply(
                reply.get("value"), error, "memory" if _OUT_OF_MEMORY.search(error) else None
            )
        if child.wait() == _KILLED:
            error = "It crashed because it was killed, as the system does when memory runs out."
            return Reply(error=error, stopped_by="memory")
        return Reply(error=f"It crashed, with the exit status {child.wait()}.", stopped_by="crash")

    def _child_for(self, path: Path, runtime: str) -> subprocess.Popen[str]:
        if self._child:
            # A runtime does not hand all of a model's memory back. A process that ends does.
            is_in_the_way = (path, runtime) != self._loaded and (
                resident_bytes(family(self._child.pid)) > self.small_child
            )
            if is_in_the_way or self._child.poll() is not None:
                self._end_child()
        self._loaded = path, runtime

        return self._child or self._start_child()

    def _start_child(self) -> subprocess.Popen[str]:
        self._memory_limit = math.inf  # while it loads the libraries
        limit = MEMORY_SHARE * psutil.virtual_memory().available
        with (self.folder / "stderr").open("w+", errors="replace") as stderr:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", self.worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                cwd=self.folder,
                # Linux's allocator then hands a freed tensor back at once, and does not keep it.
                env=os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**20)},
            )
            if not (ready := self._await(self._child, 300)):
                stderr.seek(0)
                cause = stderr.read().strip().rpartition("\n")[2] or ready.error
                message = f"The runtimes do not load: {cause}"
                fix = "Run `onnx-course prepare`."
                raise Stop(Finding("note", "the installation", message, fix, OWN_MODEL))
        self._memory_limit = limit
        return self._child

    def ask(self, task: str, path: Path, runtime: str = "", feed: Feed | None = None) -> Reply:
        """`task` is a key of worker.TASKS."""
        child = self._child_for(path, runtime)
        if feed is not None:
            np.savez(self.folder / "in.npz", *feed.values())
        names = None if feed is None else list(feed)
        request = {"task": task, "path": str(path), "runtime": runtime, "names": names}
        print(json.dumps(request | {"timeout": self.timeout}), file=child.stdin, flush=True)
        reply = self._await(child, self.timeout)
        if reply.reached_limit:
            self.limit_reached = self.limit_reached or reply.error
        if reply.died:
            self._end_child()
        return reply

    def run(self, runtime: str, path: Path, feed: Feed | None, task: str = "run") -> Reply:
        """The reply's value is the list of outputs. Without a feed, the model is only loaded."""
        reply = self.ask(task, path, runtime, feed)
        if not reply or feed is None:
            return reply
        with np.load(self.folder / "out.npz") as arrays:
            return Reply(list(arrays.values()))
