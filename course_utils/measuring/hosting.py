"""Run a server on a free port of loopback for the length of a `with` block, and no longer."""

import logging
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from unittest import mock

from onnx_verify.common.messages import without_local_paths

HOST = "127.0.0.1"
START_SECONDS = 300

# Stands between us and a server. Its input closes when we end, even if we are killed.
_GUARD = """
import os, subprocess, sys, threading
server = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
threading.Thread(target=lambda: (os.read(0, 1), server.kill()), daemon=True).start()
os._exit(server.wait() & 255)
"""


@dataclass(frozen=True)
class Server:
    url: str
    errors: list[str] = field(default_factory=list)  # from its log; whole once the block has ended
    pid: int | None = None  # of the parent of a server that is a program


def _wait_until(is_ready: Callable[[], bool], is_alive: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while is_alive() and time.monotonic() < deadline:
        if is_ready():
            return True
        time.sleep(0.02)
    return False


@contextmanager
def serving(app: Any) -> Iterator[Server]:
    """Serve an ASGI app, such as a FastAPI one, from a thread of this process."""
    import uvicorn

    # asyncio sets TCP_NODELAY only if the protocol is named. Without it, each answer waits 40 ms.
    listener = socket.socket(proto=socket.IPPROTO_TCP)
    listener.bind((HOST, 0))
    server = Server(f"http://{HOST}:{listener.getsockname()[1]}")
    # Beside a load test in the same process, uvloop accepts connections late: a hidden queue.
    config = uvicorn.Config(app, loop="asyncio", log_config=None, access_log=False)
    runner = uvicorn.Server(config)
    thread = threading.Thread(target=runner.run, args=([listener],), daemon=True)

    def note(record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            error = record.exc_info and record.exc_info[1]
            text = f"{type(error).__name__}: {error}" if error else record.getMessage()
            server.errors.append(without_local_paths(text).strip())

    with listener, mock.patch.object(logging.getLogger("uvicorn.error"), "callHandlers", note):
        thread.start()
        try:
            if not _wait_until(lambda: runner.started, thread.is_alive):
                raise RuntimeError("The server did not start.\n" + "\n".join(server.errors))
            yield server
        finally:
            runner.should_exit = True
            thread.join(START_SECONDS)


def _is_listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((HOST, port), timeout=1):
        return True
    return False


@contextmanager
def serving_script(
    script: Path, *options: str, python: str | Path = sys.executable
) -> Iterator[Server]:
    """Run `python SCRIPT OPTIONS --port N`. If it ends before it listens, raise what it wrote."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-I", "-c", _GUARD, python, script.absolute(), *options]
    command += ["--port", str(port)]
    with TemporaryFile() as log:
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=log
        ) as guard:
            server = Server(f"http://{HOST}:{port}", pid=guard.pid)
            if started := _wait_until(lambda: _is_listening(port), lambda: guard.poll() is None):
                yield server
        log.seek(0)
        server.errors.extend(without_local_paths(log.read().decode(errors="replace")).splitlines())
    if not started:
        raise RuntimeError("The server did not start.\n" + "\n".join(server.errors))
