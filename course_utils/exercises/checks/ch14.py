"""Checks for 14_serving. Each calls the answer from several threads or tasks at once."""

import asyncio
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..mistakes import Answer, Mistake, require_equal, trying

# A caller counts as waiting for ever when the check has woken up this often in the meantime. A busy
# machine delays those turns as it delays the callers, which a limit in seconds would not allow for.
TURNS = 1000


class BadInput(Exception):
    """What the stand-ins for a model raise on purpose."""


def _in_threads(
    case: str, calls: list[Callable[[], Any]], hint: str, turns: int = TURNS
) -> list[Future[Any]]:
    """Start all calls at once, and wait for them. One that hangs does not keep Python alive."""

    def run(call: Callable[[], Any], outcome: Future[Any]) -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    outcomes: list[Future[Any]] = [Future() for _ in calls]
    for pair in zip(calls, outcomes, strict=True):
        threading.Thread(target=run, args=pair, daemon=True).start()
    for _ in range(turns):
        if not (stuck := wait(outcomes, 0.005).not_done):
            return outcomes
    raise Mistake(case, f"{len(stuck)} still waiting", "none waiting", hint)


def _got(outcome: Future[Any] | asyncio.Future[Any]) -> Any:
    try:
        return np.ravel(outcome.result()).tolist()
    except BadInput as error:
        return f"the error for {error}"


def _pause_before_each_line(pause: Callable[[], object]) -> None:
    """From now on, call `pause` before each line of the learner's code that this thread is in.

    It works as a debugger's "step" does: Python calls a frame's `f_trace` before each of its lines.
    Tracing is never switched off again, so the thread must end when that code has returned.
    """

    def on_event(_frame: object, event: str, _argument: object) -> Any:
        if event == "line":
            pause()
        return on_event  # go on tracing this frame

    def trace_no_new_call(*_: object) -> None:
        return None

    sys.settrace(trace_no_new_call)  # without such a function, Python ignores `f_trace`
    # Mark the learner's frames that are on the stack now. What they call later is not traced.
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__") not in (__name__, "threading"):
            frame.f_trace = on_event


class _Request:
    """Multiplies by 10, into memory of its own."""

    def __init__(self, meanwhile: Callable[[], object], when_read: Callable[[], object]) -> None:
        self.meanwhile, self.when_read = meanwhile, when_read
        self.busy = threading.Lock()
        self.memory = np.zeros(1)

    def infer(self, x: np.ndarray) -> None:
        if not self.busy.acquire(blocking=False):
            raise RuntimeError("Infer Request is busy")
        try:
            if x[0] < 0:
                raise BadInput(int(x[0]))
            self.memory[:] = 10 * x
            self.meanwhile()
        finally:
            self.busy.release()

    def output(self) -> np.ndarray:
        self.when_read()
        return self.memory[:]


def make_runner(answer: Answer) -> None:
    made: list[_Request] = []
    hints = {"busy": "Two threads used one request. Each must have its own while it computes."}

    def new_runner(
        meanwhile: Callable[[], object], when_read: Callable[[], object] = lambda: None
    ) -> Callable[[int], Callable[[], Any]]:
        def create_request() -> _Request:
            time.sleep(0.01)
            made.append(request := _Request(meanwhile, when_read))
            return request

        made.clear()
        run = answer(create_request, 3)
        return lambda number: partial(run, np.array([float(number)]))

    def call_at_once(case: str, calls: list[Callable[[], Any]]) -> list[Future[Any]]:
        return _in_threads(case, calls, "Give the request and its place back, also after an error.")

    def require_own(case: str, numbers: list[int], outcomes: list[Future[Any]]) -> None:
        with trying(case, hints):
            results = [_got(outcome) for outcome in outcomes]
        targets = [[10.0 * n] if n > 0 else f"the error for {n}" for n in numbers]
        hint = "Each caller gets its own result or error. Copy the output before you give back."
        require_equal(f"{case}, to a model that multiplies by 10", str(results), str(targets), hint)

    call = new_runner(lambda: time.sleep(0.005))
    numbers = [1, 2, -1, -2, -3, -4, 3]
    case = f"one caller after another, with the inputs {numbers}, of which the negative ones fail"
    require_own(case, numbers, [call_at_once(case, [call(number)])[0] for number in numbers])
    hint = "Create a request only when none is free. Give it back, also after an error."
    require_equal(f"{case}: the requests created", len(made), 1, hint)

    case = "12 callers at once, with most=3"
    numbers = list(range(1, 13))
    require_own(case, numbers, call_at_once(case, [call(number) for number in numbers]))
    if len(made) > 3:
        raise Mistake(f"{case}: the requests created", len(made), "at most 3", "Make others wait.")

    all_three_compute = threading.Barrier(3)
    call = new_runner(all_three_compute.wait)
    case = "3 callers at once, with most=3"
    hint = "Up to `most` calls must compute at the same time, and not in turn."
    try:
        require_own(case, [1, 2, 3], _in_threads(case, [*map(call, (1, 2, 3))], hint))
    finally:
        all_three_compute.abort()

    # A wrong answer gives its request back before it has copied the output. By chance, that would
    # hardly ever show. So the first caller is paused when it asks for its output, and before each
    # line after that. In each pause, other callers overwrite every request that they can get.
    def let_others_overwrite() -> None:
        def three_calls() -> None:
            for _ in range(3):
                call(9)()

        others = threading.Thread(target=three_calls, daemon=True)
        others.start()
        for _ in range(TURNS // 5):  # not for ever: they may wait for a lock of the first caller
            others.join(0.005)

    first_reader = threading.Lock()  # only one caller ever gets it

    def pause_the_first_reader() -> None:
        if first_reader.acquire(blocking=False):
            let_others_overwrite()
            _pause_before_each_line(let_others_overwrite)

    call = new_runner(meanwhile=lambda: None, when_read=pause_the_first_reader)
    case = "a caller with the input 1, who is interrupted by callers with the input 9"
    hint = "Give the request and its place back when you have copied the output."
    require_own(case, [1], _in_threads(case, [call(1)], hint, turns=10 * TURNS))


async def _try_sharing(answer: Answer) -> None:
    started: list[str] = []
    go = asyncio.Event()

    async def embed(text: str) -> list[int]:
        started.append(text)
        await go.wait()
        if text == "bad":
            raise BadInput(text)
        return [ord(letter) for letter in text]

    shared = answer(embed)

    async def arrive(*texts: str) -> list[asyncio.Future[Any]]:
        callers = [asyncio.ensure_future(shared(text)) for text in texts]
        for _ in range(20):  # lets every caller get as far as it can
            await asyncio.sleep(0)
        return callers

    async def finish(callers: list[asyncio.Future[Any]]) -> str:
        go.set()
        await asyncio.wait(callers)
        await arrive()
        go.clear()
        return str(["cancelled" if caller.cancelled() else _got(caller) for caller in callers])

    case = "callers for 'a', 'b', 'a', 'bad', 'bad' at once, where 'bad' fails"
    targets = str([[97], [98], [97], "the error for bad", "the error for bad"])
    for hint in (
        "Start one task for each different text, and do not wait for one before the next.",
        "Forget a task when it has ended, also if it failed.",
    ):
        started.clear()
        callers = await arrive("a", "b", "a", "bad", "bad")
        computed = sorted(started)
        results = await finish(callers)
        require_equal(case, results, targets, "Each caller gets the result for its own text.")
        require_equal(f"{case}: the texts computed", computed, ["a", "b", "bad"], hint)
        case = f"for the second time, {case}"

    started.clear()
    first, second = await arrive("c", "c")
    first.cancel()
    await arrive()
    case = "two callers for 'c'; the first gives up, and then a third comes"
    results = await finish([second, *await arrive("c")])
    require_equal(case, results, str([[99], [99]]), "Await the task through `asyncio.shield`.")
    hint = "Remove the entry when the task ends, and not when a caller leaves."
    require_equal(f"{case}: the texts computed", started, ["c"], hint)

    started.clear()
    (only,) = await arrive("d")
    only.cancel()
    await finish([only])
    await finish(await arrive("d"))
    case = "the only caller for 'd' gives up; the computation ends, and then another caller comes"
    require_equal(f"{case}: the texts computed", started, ["d", "d"], hint)

    async def other_model(_: str) -> list[int]:
        return [0]

    case = "two models, each with its own sharing(...), are asked for 'e' at once"
    callers = [*await arrive("e"), asyncio.ensure_future(answer(other_model)("e"))]
    await arrive()
    hint = "Make the dict inside `sharing`. A global one mixes the answers of different models."
    require_equal(case, await finish(callers), str([[101], [0]]), hint)


def sharing(answer: Answer) -> None:
    hint = "A caller waits for something that never ends. Do not block the event loop."
    (outcome,) = _in_threads("several callers", [lambda: asyncio.run(_try_sharing(answer))], hint)
    with trying("several callers", {"awaitable": "Return an `async def` function."}):
        outcome.result()


def serve_batch(answer: Answer) -> None:
    calls: list[list[str]] = []

    def embed(texts: list[str]) -> np.ndarray:
        calls.append(list(texts))
        if bad := [text for text in texts if text.startswith("bad")]:
            raise BadInput(bad[0])
        return np.array([[ord(text)] for text in texts])

    def alone(texts: list[str]) -> Any:
        bad = [text for text in texts if text.startswith("bad")]
        return f"the error for {bad[0]}" if bad else [ord(text) for text in texts]

    def serve(jobs: list[tuple[list[str], Future[Any]]]) -> None:
        with suppress(BadInput):
            return answer(embed, list(jobs))
        raise Mistake("a text that fails", "serve_batch raised", "no error", "Use `set_exception`.")

    cases = [
        ([["a"], ["b"], ["c"]], "Keep the order of the jobs."),
        ([["a", "b", "c"], ["d"], ["e", "a"]], "Jobs have different numbers of texts."),
        ([["a"], ["b", "bad"], ["c", "d"]], "After a failure, run each job alone."),
        ([["bad"]], "Give the error to the future."),
        ([["bad 1"], ["a"], ["bad 2"]], "An error may quote a text. Give each caller its own."),
    ]
    for requests, hint in cases:
        calls.clear()
        case = f"callers with the texts {requests}, and a model that gives each letter's number"
        jobs: list[tuple[list[str], Future[Any]]] = [(list(texts), Future()) for texts in requests]
        (served,) = _in_threads(case, [partial(serve, jobs)], "It never returned.")
        with trying(case):
            served.result()
        waiting: list[Callable[[], Any]] = [future.result for _, future in jobs]
        callers = _in_threads(case, waiting, "Every future must get a result or an error.")
        with trying(case):
            results = [_got(caller) for caller in callers]
        targets = [alone(texts) for texts in requests]
        require_equal(case, str(results), str(targets), hint)
        if all(isinstance(target, list) for target in targets):
            require_equal(f"{case}: calls of embed", len(calls), 1, "Put all texts into one call.")
