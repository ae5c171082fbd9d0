"""Send requests to a server, and note what comes back and when. Chapter 14 explains both ways."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np

TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Reply:
    body: Any  # what was sent
    status: int  # 0 if no answer came
    content: bytes  # the answer, or the reason why none came
    start: float  # seconds from the beginning of the run to when the request was due
    ms: float  # from then to the end of its answer

    def json(self) -> Any:
        return json.loads(self.content)


Send = Callable[[float], Awaitable[None]]  # sends the next body, which is due at the given moment


def _run(
    url: str, bodies: Sequence[Any], plan: Callable[[Send], Awaitable[Any]], keep_alive: bool = True
) -> list[Reply]:
    import aiohttp

    if not bodies:
        raise ValueError("There is nothing to send: `bodies` is empty.")
    replies = []
    next_bodies = itertools.cycle(bodies)

    async def main() -> None:
        # A limit on the connections would be a hidden queue.
        unlimited = aiohttp.TCPConnector(limit=0, force_close=not keep_alive)
        timeout = aiohttp.ClientTimeout(TIMEOUT_SECONDS)
        beginning = perf_counter()
        async with aiohttp.ClientSession(connector=unlimited, timeout=timeout) as session:

            async def send(due: float) -> None:
                body = next(next_bodies)
                try:
                    async with session.post(url, json=body) as response:
                        status = response.status
                        content = await response.read()
                except (aiohttp.ClientError, TimeoutError) as error:
                    status = 0
                    content = f"{type(error).__name__}: {error}".encode()
                ms = 1000 * (perf_counter() - due)
                replies.append(Reply(body, status, content, due - beginning, ms))

            await plan(send)

    with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
        thread.submit(asyncio.run, main()).result()
    return sorted(replies, key=lambda reply: reply.start)


def post(url: str, body: Any) -> Reply:
    """Send one request, with `body` as JSON."""
    return _run(url, [body], lambda send: send(perf_counter()))[0]


def closed_loop(url: str, bodies: Sequence[Any], *, clients: int, seconds: float) -> list[Reply]:
    """Each client sends its next request when its last one is answered. The bodies take turns."""

    async def client(send: Send) -> None:
        end = perf_counter() + seconds
        while (now := perf_counter()) < end:
            await send(now)

    return _run(url, bodies, lambda send: asyncio.gather(*(client(send) for _ in range(clients))))


def open_loop(url: str, bodies: Sequence[Any], *, rate: float, seconds: float) -> list[Reply]:
    """Requests arrive at random moments, `rate` a second, whether or not others were answered."""
    moments = np.sort(np.random.default_rng(0).uniform(0, seconds, max(round(rate * seconds), 1)))

    async def arrivals(send: Send) -> None:
        under_way = []
        for due in (perf_counter() + moments).tolist():
            await asyncio.sleep(due - perf_counter())
            under_way.append(asyncio.ensure_future(send(min(due, perf_counter()))))
        await asyncio.gather(*under_way)

    # Independent users share no connection. On an open one, a request would overtake earlier
    # ones whose connections a busy server has not accepted yet.
    return _run(url, bodies, arrivals, keep_alive=False)


def answered_per_second(replies: Sequence[Reply]) -> float:
    """The answers with status 200, over the time until the last reply came."""
    seconds = max(reply.start + reply.ms / 1000 for reply in replies)
    return sum(reply.status == 200 for reply in replies) / seconds
