"""Run the user's code in this process, within limits of time and memory."""

import ctypes
import faulthandler
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import psutil

from ...common.lines import line_of_error
from ...common.machine import MORE_MEMORY
from ..verdict.trouble import MORE_TIME, Trouble, in_error

Value = TypeVar("Value")
FIRST_SECONDS = 120  # for a call in PyTorch, until it is known how long one takes
PROBE_BYTES = 2e9  # beyond what the process holds already, and at most half of what is free
_GRACE = 5  # seconds, after which native code that has not returned to Python is ended


class Exited(Exception):
    """The user's code asked Python to end."""


@dataclass(frozen=True)
class Running:
    """What is under way, in case that the process does not survive it."""

    what: str = ""  # empty for verify's own code
    seconds: float = 0
    is_probe: bool = False


def probe_bytes() -> float:
    return min(PROBE_BYTES, psutil.virtual_memory().available / 2)


def _raise_in_thread(thread: int, kind: type[BaseException] | None) -> None:
    """It arrives before the thread's next line of Python. None takes it back."""
    error = ctypes.py_object(kind) if kind else None
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)


class _Alarm:
    """From a second thread, it raises Trouble in the thread that made it."""

    def __init__(self, seconds: float, more_bytes: float) -> None:
        self.target, self.process = threading.get_ident(), psutil.Process()
        self.end = time.monotonic() + seconds
        self.most_bytes = self.process.memory_info().rss + more_bytes
        self.is_off, self.lock = threading.Event(), threading.Lock()
        self.reached = ""

    def watch(self) -> None:
        while not self.is_off.wait(1 if self.reached else 0.05):
            with self.lock:
                if self.is_off.is_set():
                    return
                if time.monotonic() > self.end:
                    self.reached = self.reached or "time"
                if self.process.memory_info().rss > self.most_bytes:
                    self.reached = self.reached or "memory"
                if self.reached:
                    _raise_in_thread(self.target, Trouble)

    def switch_off(self) -> None:
        with self.lock:
            self.is_off.set()
            if self.reached:
                _raise_in_thread(self.target, None)


@contextmanager
def _refusing_allocations(more_bytes: float) -> Iterator[None]:
    """The alarm comes after an operator. Linux can refuse its memory before it starts."""
    process = psutil.Process()
    before = soft, hard = process.rlimit(psutil.RLIMIT_DATA)
    wanted = int(process.memory_info().data + more_bytes)
    is_lower = soft == psutil.RLIM_INFINITY or wanted < soft
    process.rlimit(psutil.RLIMIT_DATA, (wanted if is_lower else soft, hard))
    try:
        yield
    finally:
        process.rlimit(psutil.RLIMIT_DATA, before)


@dataclass
class Watchdog:
    seconds: float = FIRST_SECONDS
    # These two are set in the command, whose first process outlives this one.
    tell: Callable[[Running], object] | None = None
    crash_log: IO[str] | None = None
    is_probing: bool = False
    was_interrupted: bool = False

    @contextmanager
    def probing(self) -> Iterator[None]:
        """Inputs that verify has made up get little memory."""
        before, self.is_probing = self.is_probing, True
        try:
            yield
        finally:
            self.is_probing = before

    @contextmanager
    def noticing_interrupts(self) -> Iterator[None]:
        """The exporter can turn Ctrl-C into an error of its own, or go on to its next attempt."""
        usual = signal.getsignal(signal.SIGINT)
        if not callable(usual) or threading.current_thread() is not threading.main_thread():
            yield
            return

        def notice(*arguments: Any) -> None:
            self.was_interrupted = True
            usual(*arguments)

        signal.signal(signal.SIGINT, notice)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    @contextmanager
    def _announced(self, what: str, seconds: float) -> Iterator[None]:
        if not (self.tell and self.crash_log):
            yield
            return
        self.tell(Running(what, seconds, self.is_probing))
        faulthandler.dump_traceback_later(seconds + _GRACE, exit=True, file=self.crash_log)
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            self.tell(Running())

    def run(self, what: str, code: Callable[[], Value], seconds: float | None = None) -> Value:
        """Raises Trouble at a limit, Exited for an exit, and otherwise what the code raises."""
        seconds = seconds or self.seconds
        more_bytes = probe_bytes() if self.is_probing else psutil.virtual_memory().available * 0.9
        is_refusing = self.is_probing and psutil.LINUX
        alarm = _Alarm(seconds, more_bytes)
        error: BaseException | None = None
        with self._announced(what, seconds):
            threading.Thread(target=alarm.watch, daemon=True).start()
            try:
                try:
                    with _refusing_allocations(more_bytes) if is_refusing else nullcontext():
                        value = code()
                finally:
                    alarm.switch_off()
            except (Exception, SystemExit, Trouble) as caught:
                alarm.switch_off()  # in case that it rang during the first attempt
                error = caught

        if self.was_interrupted:
            raise KeyboardInterrupt
        if alarm.reached or error:
            raise self._explained(what, error, alarm.reached, seconds, more_bytes)
        return value

    def _explained(
        self, what: str, error: Any, reached: str, seconds: float, more_bytes: float
    ) -> BaseException:
        if reached == "time":
            return timed_out(what, seconds, error and line_of_error(error))
        trouble = error and in_error(error)
        if reached == "memory" or (trouble and self.is_probing):
            message = f"{what.capitalize()} needs more than {more_bytes / 1e9:.1f} GB of memory."
            trouble = Trouble(message, MORE_MEMORY)
        if trouble:
            trouble.place = error and line_of_error(error)
            return trouble
        if isinstance(error, SystemExit):
            exited = Exited(f"It ended the program, with the exit code {error.code!r}")
            return exited.with_traceback(error.__traceback__)
        return error


def timed_out(what: str, seconds: float, place: Any) -> Trouble:
    message = f"{what.capitalize()} timed out: it did not finish within {seconds:g} s."
    return Trouble(message, f"Look for a loop or a wait that never ends. {MORE_TIME}", place)
