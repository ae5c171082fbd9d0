"""The doctor's use of the child process: one model in one runtime at a time."""

import itertools
import sys
import time
from pathlib import Path
from typing import Any

import onnx

from ...common.child import Child, Feed, Reply

LARGE_CHILD = 400e6  # bytes. A larger process is ended before another model is loaded.


class Runner:
    def __init__(self, folder: Path, timeout: float, progress: bool) -> None:
        self.folder, self.timeout, self.progress = folder, timeout, progress
        self.child = Child(f"{__package__}.worker", folder, timeout)
        self._numbers = itertools.count()
        self._started = time.monotonic()
        self._loaded: object = None  # the last request's model and runtime
        self.limit_reached = ""  # the first error that was due to time or memory

    def say(self, step: str) -> None:
        """DoctorReport progress, once the work has turned out to be long."""
        if self.progress and (seconds := time.monotonic() - self._started) > 2:
            print(f"[{seconds:3.0f} s] {step}", file=sys.stderr, flush=True)

    def save(self, model: onnx.ModelProto) -> Path:
        path = self.folder / f"{next(self._numbers)}.onnx"
        path.write_bytes(model.SerializeToString())
        return path

    def close(self) -> None:
        self.child.close()

    def ask(self, task: str, path: Path, feed: Feed | None = None, **more: Any) -> Reply:
        """`task` is a function of `worker`."""
        # A runtime does not hand all of a model's memory back. A process that ends does.
        if (path, more) != self._loaded and self.child.resident_bytes() > LARGE_CHILD:
            self.child.end()
        self._loaded = path, more
        reply = self.child.ask(task, feed, path=path, **more)
        if reply.reached_limit:
            self.limit_reached = self.limit_reached or reply.error
        return reply

    def run(self, runtime: str, path: Path, feed: Feed | None) -> Reply:
        """The reply's value is the list of outputs. Without a feed, the model is only loaded."""
        return self.ask("run", path, feed, runtime=runtime)
