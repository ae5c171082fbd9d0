"""Give each of pytest's workers its own share of the cores.

A runtime starts a thread for each core that it sees, and its threads wait for each other after
every node. Two runtimes on the same cores are therefore much slower than two on half each.
A third worker is free to move. It uses the time in which the other two wait for a server or a
browser, which is about a fifth of it.
"""

import os
import subprocess
from contextlib import contextmanager, nullcontext

import pytest

ALL = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
THREAD_VARIABLES = ("OMP_NUM_THREADS", "ORT_INTRA_OP_NUM_THREADS")
ABOUT_CORES = ("08", "11", "14", "16")  # these chapters need several streams at once


def use(cores, threads):
    """For this process, and for those that it starts from now on."""
    os.sched_setaffinity(0, cores)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(threads)))


def cores_are_shared():
    return len(ALL) > 1 and int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")) > 1


def keep_to_own_share():
    if cores_are_shared():
        halves = {"gw0": ALL[0::2], "gw1": ALL[1::2]}
        use(halves.get(os.environ["PYTEST_XDIST_WORKER"], ALL), threads=len(ALL) // 2)


@contextmanager
def on_all_cores():
    if cores_are_shared():
        use(ALL, threads=len(ALL))
    try:
        yield
    finally:
        keep_to_own_share()


def cores_for(chapter):
    """For the time in which the kernel of the chapter with this file name starts."""
    return on_all_cores() if chapter.startswith(ABOUT_CORES) else nullcontext()


def run_on_one_core(*command, cwd):
    """In a new process, because OpenVINO counts the cores only once. Returns status and output."""
    if not ALL:
        pytest.skip("This system has no affinity")
    line = ["taskset", "--cpu-list", str(ALL[0]), *command]
    done = subprocess.run(line, cwd=cwd, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr
