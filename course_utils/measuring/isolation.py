"""Run a function in a new Python process, so that its threads and its memory can be counted."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from onnx_verify.common.messages import without_local_paths
from onnx_verify.common.processes import end_family, family, total

import psutil

PERIOD = 0.1  # the seconds over which Linux counts a quota, by default
_CHILD = """
import pathlib, pickle, sys
call, result = map(pathlib.Path, sys.argv[1:])
result.write_bytes(pickle.dumps(pickle.loads(call.read_bytes())()))
"""


def _pause(processes: list[psutil.Process], seconds: float) -> None:
    """Any of them may end meanwhile. Windows counts the stops, so no other may miss its resume."""
    for process in processes:
        with suppress(psutil.Error):
            process.suspend()
    time.sleep(seconds)
    for process in processes:
        with suppress(psutil.Error):
            process.resume()


def _hold_to_quota(child: subprocess.Popen[bytes], cores: float) -> None:
    """As Linux does: once a period's CPU time is used up, all threads stop until the next one."""
    start = time.perf_counter()
    allowed = 0.0

    def used(processes: list[psutil.Process]) -> float:
        return total(processes, lambda process: sum(process.cpu_times()[:2]))

    while child.poll() is None:
        processes = family(child.pid)
        allowed = min(allowed, used(processes)) + cores * PERIOD  # unused time is not saved up
        start += PERIOD
        while time.perf_counter() < start and used(processes) < allowed:
            time.sleep(PERIOD / 50)
        if (rest := start - time.perf_counter()) > 0:
            _pause(processes, rest)


def in_new_process(
    function: Callable[..., Any], *arguments: Any, quota: float | None = None
) -> Any:
    """The result of `function(*arguments)`. The function may come from a notebook's cell.

    The process gets a copy of each global that the function uses, and imports only what those need.
    `quota` imitates a container that may use the CPU time of so many cores.
    """
    import cloudpickle

    with TemporaryDirectory() as folder:
        call, result, log = (Path(folder, name) for name in ("call", "result", "log"))
        call.write_bytes(cloudpickle.dumps(partial(function, *arguments)))
        with log.open("wb") as output:
            command = [sys.executable, "-c", _CHILD, str(call), str(result)]
            child = subprocess.Popen(command, stdout=output, stderr=subprocess.STDOUT)
        try:
            if quota:
                _hold_to_quota(child, quota)
            child.wait()
        finally:
            if child.poll() is None:
                end_family(child.pid)
                child.wait()
        if child.returncode:
            printed = without_local_paths(log.read_text(errors="replace"))
            raise RuntimeError(f"The process ended with status {child.returncode}:\n{printed}")
        return pickle.loads(result.read_bytes())
