"""Time each version beside PyTorch, and choose the fastest one that is good enough."""

from collections.abc import Callable
from functools import partial

import torch

from ...common.findings import Cause, Finding
from ...common.lessons import SLOW_INT8
from ...common.messages import quiet
from ...common.processes import family
from ...common.timing import (
    MIN_ROUNDS,
    Benchmark,
    Timing,
    take_turns,
    time_short_block,
    wait_until_idle,
    warn_if_busy,
)
from ..job import Job, Version
from ..verdict.ledger import Agreed, Outcome
from ..verdict.trouble import Trouble
from .lossy import INT8


def _race(job: Job, versions: list[Version]) -> Benchmark:
    assert job.reference
    case, model = job.others[0], job.reference

    def in_pytorch() -> list[float]:
        call = partial(model.flat, *map(case.tensors.get, model.flat.names))
        with model.trial(is_repeat=True), torch.no_grad():
            block = partial(time_short_block, call)
            samples = job.watchdog.run(f"timing {model.setting}", block, 3 * job.watchdog.seconds)
        wait_until_idle()
        return samples

    def in_child(version: Version) -> list[float]:
        if not (
            reply := job.ask("time_calls", version.file, case.feed, precision=version.precision)
        ):
            raise Trouble(f"{version.name} failed while it was timed: {reply.error}", "Try again.")
        return list(reply.value)

    turns: dict[str, Callable[[], list[float]]] = {"PyTorch": in_pytorch}
    turns |= {version.name: partial(in_child, version) for version in versions}
    # Each turn ends when its own process is idle, so nothing more is waited for.
    take_turns(turns, 1, wait=False)
    with quiet(), warn_if_busy(helpers=family()[:-1]) as busy:
        rounds = take_turns(turns, MIN_ROUNDS, wait=False)
    return Benchmark({name: Timing(one) for name, one in rounds.items()}, "".join(busy))


def _chosen(race: Benchmark, versions: list[Version], earlier: str) -> Version:
    """To replace the earlier choice, or an exact version, one must win by more than the noise."""
    fastest, *_ = timed = sorted(versions, key=lambda version: race[version.name].median_ms)
    preferred = [one for one in timed if one.name == earlier]
    if preferred and race.warning:  # on a busy machine, the whole race is noise
        return preferred[0]
    preferred += [one for one in timed if not one.is_lossy][:1]
    return next((one for one in preferred if race.within_noise(fastest.name, one.name)), fastest)


def _note_on_int8(race: Benchmark, in_float: str) -> list[Finding]:
    if race.warning or not {INT8, in_float} <= set(race):
        return []
    times = race[INT8].median_ms / race[in_float].median_ms
    if race.within_noise(INT8, in_float):
        message = f"On this CPU, INT8 was not measurably faster than {in_float}."
    elif times > 1:
        message = f"On this CPU, INT8 was slower: it took {times:.2f} times as long as {in_float}."
    else:
        return []
    fix = "Stay in float, unless you need the smaller file. Small or narrow layers gain nothing."
    return [Cause(message, fix, SLOW_INT8).at(INT8, "note")]


def choose(
    job: Job, scores: dict[Version, float | None], good: list[Version], earlier: str
) -> Outcome:
    """`scores` has each lossy version that runs, and `good` each version that may be shipped."""
    job.say("timing each version")
    versions = [one for one in (*job.exact, *scores) if one.runtime != job.slow_runtime]
    race, result = _race(job, versions), job.result
    result.timings = f"One item is one call with {job.others[0].title}.\n{race}"
    result.chosen = _chosen(race, [one for one in versions if one in good], earlier).name
    result.versions = [
        {
            "name": version.name,
            "median_ms": race[version.name].median_ms,
            "times_pytorch": race["PyTorch"].median_ms / race[version.name].median_ms,
            "quality": scores.get(version),
            "shipped": version in good,
        }
        for version in versions
    ]
    return Agreed(findings=_note_on_int8(race, job.exact[-1].name))
