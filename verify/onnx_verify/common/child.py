"""The process in which the runtimes may crash or hang. `serving` is its own side.

A request and its reply are one line of JSON each. Arrays travel in .npz files, by position,
because a name may be anything.
"""

import json
import math
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import psutil

from .findings import Finding, Stop
from .lessons import SETTINGS
from .machine import KILLED, NO_MEMORY, REINSTALL
from .messages import last_line
from .processes import end_family, family, python_running, resident_bytes

Feed = dict[str, np.ndarray]
FEED_FILE, OUTPUTS_FILE = "in.npz", "out.npz"
MEMORY_SHARE = 0.75  # of the memory that is free when the process starts
_START_SECONDS = 300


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


class Child:
    """It is started when it is needed, also after a crash. `close` leaves no process behind."""

    def __init__(self, worker: str, folder: Path, timeout: float) -> None:
        """`worker` is the module that the process runs, and `folder` is where it runs."""
        self.worker, self.folder, self.timeout = worker, folder, timeout
        self.process: subprocess.Popen[str] | None = None
        self._reader = ThreadPoolExecutor(1)
        self._is_ready = False
        self._most_bytes = 0.0

    def resident_bytes(self) -> float:
        return resident_bytes(family(self.process.pid)) if self.process else 0

    def start(self) -> subprocess.Popen[str]:
        """It returns at once. The process then loads its libraries beside the caller's work."""
        if self.process and self.process.poll() is None:
            return self.process
        self.end()
        self._is_ready = False
        self._most_bytes = MEMORY_SHARE * psutil.virtual_memory().available
        with (self.folder / "stderr").open("wb") as stderr:
            self.process = subprocess.Popen(
                python_running(self.worker),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                cwd=self.folder,
                # Linux's allocator then hands a freed tensor back at once, and does not keep it.
                env=os.environ | {"MALLOC_MMAP_THRESHOLD_": str(2**20)},
            )
        return self.process

    def end(self) -> None:
        if self.process:
            with suppress(OSError), self.process:  # this closes its pipes, and waits for it
                if self.process.poll() is None:
                    end_family(self.process.pid)
            self.process = None

    def close(self) -> None:
        self.end()
        self._reader.shutdown()

    def _await_reply(self, seconds: float, most_bytes: float) -> Reply:
        assert self.process and self.process.stdout
        line = self._reader.submit(self.process.stdout.readline)
        end = time.monotonic() + seconds
        while not wait([line], 0.05).done:
            if time.monotonic() > end:
                error = f"It timed out: it did not finish within the time limit of {seconds:g} s."
                return Reply(error=error, stopped_by="time")
            if self.resident_bytes() > most_bytes:
                error = f"It was stopped for using over {most_bytes / 1e9:.1f} GB."
                return Reply(error=error, stopped_by="memory")
        if line.result():
            return self._read_reply(json.loads(line.result()))
        if (status := self.process.wait()) == KILLED:
            error = "It crashed because it was killed, as the system does when memory runs out."
            return Reply(error=error, stopped_by="memory")
        return Reply(error=f"It crashed, with the exit status {status}.", stopped_by="crash")

    def _read_reply(self, reply: dict[str, Any]) -> Reply:
        if "error" in reply:
            error = _tidy(reply["error"], self.folder) or reply["error"]
            return Reply(error=error, stopped_by="memory" if NO_MEMORY.search(error) else None)
        if reply.get("has_outputs"):
            with np.load(self.folder / OUTPUTS_FILE) as arrays:
                return Reply(list(arrays.values()))
        return Reply(reply.get("value"))

    def _ready_process(self) -> subprocess.Popen[str]:
        process = self.start()
        if not self._is_ready and not (reply := self._await_reply(_START_SECONDS, math.inf)):
            cause = last_line((self.folder / "stderr").read_text(errors="replace")) or reply.error
            message = f"The runtimes do not load: {cause}"
            raise Stop(Finding("note", "the installation", message, REINSTALL, SETTINGS))
        self._is_ready = True
        return process

    def ask(
        self,
        task: str,
        feed: Feed | None = None,
        *,
        seconds: float | None = None,
        more_bytes: float = math.inf,
        **arguments: object,
    ) -> Reply:
        """Call the worker's function `task` with the arguments as JSON, and with the feed if any.

        `seconds` replaces the time limit, and `more_bytes` bounds how much the memory may grow.
        """
        process, seconds = self._ready_process(), seconds or self.timeout
        if feed is not None:
            np.savez(self.folder / FEED_FILE, *feed.values())
        most_bytes = self._most_bytes
        if more_bytes < most_bytes:
            most_bytes = min(most_bytes, self.resident_bytes() + more_bytes)
        names = None if feed is None else list(feed)
        request = {"task": task, "arguments": arguments, "feed": names, "seconds": seconds}
        print(json.dumps(request, default=str), file=process.stdin, flush=True)
        reply = self._await_reply(seconds, most_bytes)
        if reply.died:
            self.end()
        return reply
