"""The command's first process. It starts a second one for the user's code, and outlives that.

The second process sends each entry of its ledger at once. So after a crash, an exit or a hang, this
one knows what was examined and what was under way, and it still gives a verdict.
"""

import pickle
import queue
import re
import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import psutil

from ...common.findings import Cause, WrongCall
from ...common.lessons import REPAIR
from ...common.lines import Line
from ...common.machine import KILLED, MORE_MEMORY
from ...common.processes import end_family, family, python_running, resident_bytes
from ..folder.shipping import Release, ship
from ..user_code.watchdog import Running, timed_out
from ..verdict import trouble
from ..verdict.ledger import Differed, Entry, Outcome, Started, Topic, not_run
from ..verdict.result import Result
from ..verdict.trouble import Trouble

CRASH_LOG = "crash.log"
_MEMORY_SHARE = 0.95  # of the memory that is free at the start
_TIDYING_SECONDS = 10  # for what the settings do when their process ends


@dataclass(frozen=True)
class Finished:
    result: Result
    release: Release | None


@dataclass
class _Progress:
    result: Result
    started: Started = Started(Topic.SETUP, "loading PyTorch and the settings")
    running: Running = field(default_factory=Running)
    release: Release | None = None

    def enter(self, outcome: Outcome) -> None:
        self.result.ledger.examine(self.started.topic, self.started.what, lambda: outcome)


def _read_messages(pipe: IO[bytes], messages: queue.SimpleQueue[object]) -> None:
    with suppress(EOFError, pickle.UnpicklingError, ValueError), pipe:
        while True:
            messages.put(pickle.load(pipe))
    messages.put(None)


def _follow(child: subprocess.Popen[bytes], progress: _Progress) -> bool:
    """Until the child has finished, or has ended without that."""
    messages: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_read_messages, args=(child.stdout, messages), daemon=True).start()
    most_bytes = _MEMORY_SHARE * psutil.virtual_memory().available
    while True:
        has_ended = child.poll() is not None  # a process that it started may keep the pipe open
        try:
            message = messages.get(timeout=0.2)
        except queue.Empty:
            if has_ended:
                return False
            if resident_bytes(family(child.pid)) > most_bytes:
                told = f"It was stopped for using over {most_bytes / 1e9:.1f} GB of memory."
                raise Trouble(told, MORE_MEMORY) from None
            continue
        match message:
            case Started():
                progress.started = message
            case Running():
                progress.running = message
            case Entry():
                progress.result.ledger.entries.append(message)
            case str():
                progress.result.title = message
            case WrongCall():
                raise message
            case Finished():
                progress.result, progress.release = message.result, message.release
                return True


def _line_in(log: str) -> Line | None:
    """faulthandler lists the main thread last, and escapes what is not ASCII."""
    places = re.findall(r'File "(.+)", line (\d+)', log.rpartition("most recent call first")[2])
    escaped = r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U([0-9a-f]{8}))"
    return Line.of(
        (re.sub(escaped, lambda code: chr(int(code[0][2:], 16)), file), int(number))
        for file, number in places
    )


def _outcome_of_death(progress: _Progress, status: int, log: str) -> Outcome:
    running, place = progress.running, _line_in(log)
    what = running.what or "verify itself"
    if log.startswith("Timeout"):
        return not_run(timed_out(what, running.seconds, place), what)
    if status == KILLED:
        told = f"{what.capitalize()} was killed, as the system does when memory runs out."
        return not_run(Trouble(told, MORE_MEMORY), what)
    how = f"crashed ({signal.strsignal(-status)})" if status < 0 else "exited"
    told = f"{what.capitalize()} {how}, and ended the process with the status {status}."
    if limited := trouble.of_address_limit(told):
        return not_run(limited, what)
    if not running.what:
        return not_run(Trouble(told, "Please report it, with your settings."), what)
    fix = "Remove the exit, or write the step that crashes in another way."
    if running.is_probe:
        return not_run(Trouble(f"{told} Its inputs were made by verify.", fix, place), what)
    return Differed([Cause(told, fix, REPAIR).at(place or what)])


def _examine(progress: _Progress, arguments: list[str], folder: Path) -> None:
    line = [*python_running(f"{__package__}.examiner"), str(folder), *arguments]
    child = subprocess.Popen(line, stdout=subprocess.PIPE)
    try:
        if _follow(child, progress):
            with suppress(subprocess.TimeoutExpired):
                child.wait(_TIDYING_SECONDS)
        else:
            log = (folder / CRASH_LOG).read_text(errors="replace")
            progress.enter(_outcome_of_death(progress, child.wait(), log))
    finally:
        if child.poll() is None:
            end_family(child.pid)
        child.wait()


def verify_file(settings: Path, out: Path, *, check: bool) -> Result:
    """Only a wrong setting raises. Whatever else happens, there is a verdict."""
    progress = _Progress(Result(title=settings.name))
    try:
        with TemporaryDirectory(prefix="onnx-verify-", ignore_cleanup_errors=True) as temporary:
            Path(temporary, CRASH_LOG).touch()
            arguments = [str(settings), str(out), "check" if check else "write"]
            _examine(progress, arguments, Path(temporary))
            if progress.release:
                progress.started = Started(Topic.FOLDER, "writing the folder")
                ship(progress.result, progress.release, out)
        return progress.result
    except KeyboardInterrupt:
        stop = Trouble("The run was interrupted.", "Start it again.")
    except Trouble as caught:
        stop = caught
    except OSError as error:
        stop = trouble.of_own_error(error)
    if not progress.result:  # or else the folder is written, and only tidying up was stopped
        progress.enter(not_run(stop, progress.started.what))
    return progress.result
