"""Time several ways of doing one job, fairly. Chapter 08 shows why each precaution is here."""

from collections.abc import Callable, Mapping
from functools import partial

from onnx_verify.common.timing import (
    MIN_ROUNDS,
    Benchmark,
    Timing,
    take_turns,
    time_block,
    warn_if_busy,
)

WARM_UP_CALLS = 3


def benchmark(
    candidates: Mapping[str, Callable[[], object]],
    *,
    rounds: int = 9,
    block_seconds: float = 0.25,
    items: Mapping[str, int] | None = None,
) -> Benchmark:
    """Warm each candidate up, then time them in turn, a block of calls at a time, for some rounds.

    `items` says how many items one call handles, for the candidates where that is not 1.
    """
    items = items or {}
    if not candidates:
        raise ValueError("Nothing to time: pass a dict such as {'name': lambda: model(x)}")
    for name, run in candidates.items():
        if not callable(run):
            raise TypeError(
                f"{name!r} is a {type(run).__name__}, not a function. "
                "Pass `lambda: model(x)`, not `model(x)`."
            )
    if rounds < MIN_ROUNDS:
        raise ValueError(f"A 95% interval needs at least {MIN_ROUNDS} rounds, got {rounds}")
    for name, count in items.items():
        if name not in candidates or count <= 0:
            raise ValueError(f"`items` maps candidates to positive counts, got {name!r}: {count}")

    for run in candidates.values():
        for _ in range(WARM_UP_CALLS):
            run()
    turns = {name: partial(time_block, run, block_seconds) for name, run in candidates.items()}
    take_turns(turns, 1)  # a fast model needs more than a few calls to settle
    with warn_if_busy(stacklevel=2) as busy:
        blocks = take_turns(turns, rounds)
    timings = {name: Timing(blocks[name], items.get(name, 1)) for name in candidates}
    return Benchmark(timings, "".join(busy))
