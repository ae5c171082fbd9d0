"""A simulated clock, so that a verdict on timing code does not depend on the machine's load."""

import inspect
import sys
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

from onnx_verify.common import timing

CLOCKS = ("perf_counter", "monotonic", "time", "process_time", "thread_time")
TICK = 1e-6  # each look at the clock takes this long, so a loop that waits for it ends


class SimulatedClock:
    def __init__(self) -> None:
        self.now = 100.0
        self.was_read = False

    def read(self) -> float:
        self.was_read = True
        self.now += TICK
        return self.now

    def advance(self, seconds: float) -> None:
        self.now += seconds

    def _stand_ins(self) -> dict[Any, Callable[..., Any]]:
        """For each real function. Other threads, such as the kernel's, keep the real time."""
        thread = threading.current_thread()

        def in_this_thread(real: Any, simulated: Any) -> Callable[..., Any]:
            return lambda *x: (simulated if threading.current_thread() is thread else real)(*x)

        simulated: dict[Any, Any] = {time.sleep: self.advance}
        for name in CLOCKS:
            simulated[getattr(time, name)] = self.read
            simulated[getattr(time, f"{name}_ns")] = lambda: round(1e9 * self.read())
        return {real: in_this_thread(real, one) for real, one in simulated.items()}

    @contextmanager
    def seen_by(self, answer: Callable[..., Any]) -> Iterator[None]:
        """Take the place of the clocks in `time`, `timeit`, `cu.benchmark` and the answer."""
        stand_ins = self._stand_ins()
        modules = (time, timeit, timing, sys.modules["__main__"])
        namespaces = [*map(vars, modules), getattr(answer, "__globals__", {})]
        with ExitStack() as patches:

            def replaced(value: object) -> object:
                return stand_ins.get(value, value) if inspect.isbuiltin(value) else value

            for namespace in namespaces:
                for name, value in list(namespace.items()):
                    if replaced(value) is not value:
                        namespace[name] = replaced(value)
                        patches.callback(namespace.__setitem__, name, value)
            for function in (timeit.timeit, timeit.repeat, timeit.Timer.__init__, answer):
                if defaults := getattr(function, "__defaults__", None):
                    simulated = tuple(map(replaced, defaults))
                    patches.enter_context(mock.patch.object(function, "__defaults__", simulated))
            yield
