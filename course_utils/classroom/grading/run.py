"""Run one handed-in notebook in a child process, and read the verdicts from its log.

The log has a line for each cell that starts, each error and each verdict. It lies outside the
notebook's folder, so it outlasts a crash, an `os.chdir` and a deleted scratch folder.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from onnx_verify.common.messages import last_line
from onnx_verify.common.processes import end_family, family

from ...exercises.verdicts import LOG_VARIABLE, MARKS, Verdict, log
from ..notebook_files import exercises_in
from .limits import Limits
from .sandbox import Launch, Sandbox

# No check reads the chapters' own benchmarks, so those only have to deliver some result.
SHORT_BENCHMARKS = """
import functools, course_utils
course_utils.benchmark = functools.partial(course_utils.benchmark, rounds=6, block_seconds=0)
"""
WATCH_SECONDS = 0.05  # between two looks at the limits
GRACE_SECONDS = 5  # for a cell to end after its interruption


class TimedCell(NamedTuple):
    code: str
    seconds: int
    is_the_learners: bool


@dataclass
class CellResult:
    verdicts: list[Verdict] = field(default_factory=list)
    error_name: str = ""
    error: str = ""  # one line, for the instructor
    was_stopped: bool = False  # by a limit or a crash, so it is not known whether it is wrong

    def stop(self, cause: str) -> None:
        self.error, self.was_stopped = cause, True

    def has_failed(self) -> bool:
        """With an error, or with an answer that was not accepted."""
        tried = [verdict for verdict in self.verdicts if verdict.status != "not attempted"]
        return not self.was_stopped and (bool(self.error) or not all(tried))


@dataclass
class Run:
    results: list[CellResult] = field(default_factory=list)  # for each cell that was started
    running: int = 0  # the place of the cell that was started last
    finished: bool = False
    limit: str = ""  # the limit at which it was stopped
    last_message: str = ""  # of the child process


def _execute(cells: list[TimedCell], limits: Limits | None) -> None:
    """Runs in the child. A cell that hangs is interrupted, so that later answers still count."""
    from nbclient import NotebookClient
    from nbformat.v4 import new_code_cell, new_notebook

    client = NotebookClient(
        new_notebook(cells=[new_code_cell()]),
        kernel_name="python3",
        interrupt_on_timeout=True,
        allow_errors=True,
    )

    def run(place: int) -> None:
        code, client.timeout, _ = cells[place]
        too_slow = f"it did not finish within {client.timeout} s"

        def end_the_kernel() -> None:  # a bare `except:` catches the interruption
            log(stopped=too_slow)
            end_family(client.km.provisioner.pid)  # type: ignore[union-attr]

        log(started=place)
        (timer := threading.Timer(client.timeout + GRACE_SECONDS, end_the_kernel)).start()
        try:
            outputs = client.execute_cell(new_code_cell(code), 0).outputs
        finally:
            timer.cancel()
        for output in outputs:
            if output.get("ename") == "KeyboardInterrupt":
                log(stopped=too_slow)
            elif output.output_type == "error":
                first_line = output.evalue.strip().partition("\n")[0][:200]
                log(error=[output.ename, f"{output.ename}: {first_line}"])
        # The grader is about to stop this run. The next cell must not get the blame.
        while limits and limits.reached(family(), Path.home()):
            time.sleep(WATCH_SECONDS)

    with client.setup_kernel():
        client.execute_cell(new_code_cell(SHORT_BENCHMARKS), 0)
        for place in range(len(cells)):
            run(place)
        # The learner may have written or corrected a helper below an answer, and run it first.
        for place, result in enumerate(_read_log(Path(os.environ[LOG_VARIABLE])).results):
            may_be_helped = any(cell.is_the_learners for cell in cells[place + 1 :])
            if may_be_helped and exercises_in(cells[place].code) and result.has_failed():
                run(place)
        log(finished=True)


def _read_log(path: Path) -> Run:
    run = Run()
    for line in path.read_bytes().splitlines():
        # The last line may be cut short, and the learner's code can write to the log too.
        with suppress(ValueError, TypeError, LookupError):
            match json.loads(line):
                case {"started": int(place)} if place == len(run.results):
                    run.running = place
                    run.results.append(CellResult())
                case {"started": int(place)}:  # for the second time
                    passed = list(filter(None, run.results[place].verdicts))
                    run.results[place], run.running = CellResult(passed), place
                case {"verdict": fields} if fields["status"] in MARKS:
                    run.results[run.running].verdicts.append(Verdict(**fields))
                case {"error": [str(name), str(text)]}:
                    run.results[run.running].error_name = name
                    run.results[run.running].error = text
                case {"stopped": str(cause)}:
                    run.results[run.running].stop(cause)
                case {"finished": _}:
                    run.finished = True
    return run


@dataclass(frozen=True)
class Runner:
    """Without a sandbox, the code runs with all the rights of this account."""

    sandbox: Sandbox | None
    limits: Limits | None
    seconds: float  # for all runs of one notebook together
    cancelled: threading.Event

    def _watch(self, child: subprocess.Popen[bytes], folder: Path, deadline: float) -> str:
        """Wait until the child ends, its time is up, or it reaches a limit, which is returned."""
        try:
            while not self.cancelled.wait(WATCH_SECONDS):
                if child.poll() is not None or time.monotonic() >= deadline:
                    return ""
                if self.limits and (limit := self.limits.reached(family(child.pid), folder)):
                    return limit
            raise CancelledError
        finally:
            if child.returncode is None:
                end_family(child.pid)
            child.wait()

    def _run_once(self, cells: list[TimedCell], modules: dict[str, Path], deadline: float) -> Run:
        with TemporaryDirectory(ignore_cleanup_errors=True) as name:
            home, events, messages = (Path(name, part) for part in ("home", "log", "stderr"))
            folder, plan = home / "notebooks", home / "plan.json"
            folder.mkdir(parents=True)
            for module_name, module in modules.items():
                with suppress(OSError):  # the answers that need it will say so
                    (folder / module_name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(module, folder / module_name)
            plan.write_text(json.dumps([cells, self.limits and asdict(self.limits)]))
            events.touch()
            command = [sys.executable, "-P", "-m", __name__, str(plan)]
            if self.sandbox:
                launch = self.sandbox.launch(command, home, events)
            else:
                launch = Launch(command, dict(os.environ))
            variables = {"JUPYTER_PREFER_ENV_PATH": "1", LOG_VARIABLE: str(events)}
            with messages.open("wb") as stderr:
                child = subprocess.Popen(
                    launch.command,
                    cwd=folder,
                    env=launch.variables | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                )
            limit = self._watch(child, Path(name), deadline)
            run = _read_log(events)
            run.limit = limit
            if not run.results:
                run.last_message = last_line(messages.read_text(errors="replace"))
            return run

    def run_cells(
        self, cells: list[TimedCell], modules: dict[str, Path]
    ) -> tuple[list[CellResult], list[str]]:
        """A result for each cell that was reached, and what went wrong with the run.

        `modules` are copied to their paths from the notebook's folder. If a cell kills the kernel
        or reaches a limit, the run starts again without that cell.
        """
        deadline = time.monotonic() + self.seconds
        cells = list(cells)
        results: list[CellResult] = []
        removed: dict[int, CellResult] = {}
        problems: list[str] = []
        while True:
            run = self._run_once(cells, modules, deadline)
            results[: len(run.results)] = run.results[: len(cells)]
            results = [removed.get(place, result) for place, result in enumerate(results)]
            last = min(run.running, len(cells) - 1)
            if run.finished:
                return results, problems
            if time.monotonic() >= deadline:
                if run.results and not results[last].error:
                    results[last].stop("its cell was running when the time was up")
                return results, [*problems, f"stopped after {self.seconds:g} s"]
            if not run.results:
                cause = f"it reached {run.limit}" if run.limit else run.last_message
                return results, [*problems, f"the kernel did not start: {cause}"]
            problem = f"the kernel reached {run.limit}" if run.limit else "the kernel died"
            problems.append(results[last].error if results[last].was_stopped else problem)
            cells[last] = cells[last]._replace(code="")
            removed[last] = results[last]
            if not removed[last].was_stopped:
                removed[last].stop(f"{problem} in its cell")


def _main(plan: Path) -> None:
    cells, limits = json.loads(plan.read_text())
    _execute([TimedCell(*cell) for cell in cells], limits and Limits(**limits))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
