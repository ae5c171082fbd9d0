"""Time each version beside PyTorch, and choose the fastest one that is good enough."""

import statistics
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
from ..given.cases import Case
from ..job import Job, Version
from ..verdict.ledger import Agreed, Outcome
from ..verdict.trouble import Trouble
from . import table
from .admission import Admission
from .recipes import INT8

_SMALL_GAP = 1.15
_WORTH_FIXED_SHAPES = 1.1  # they need a second copy of the model in memory


def _time_pytorch(job: Job) -> list[float]:
    assert job.reference
    case, model = job.others[0], job.reference
    call = partial(model.flat, *map(case.tensors.get, model.flat.names))
    with model.trial(is_repeat=True), torch.no_grad():
        block = partial(time_short_block, call)
        samples = job.watchdog.run(f"timing {model.setting}", block, 3 * job.watchdog.seconds)
    wait_until_idle()
    return samples


def _time(job: Job, version: Version) -> list[float]:
    if not (reply := job.ask("time_calls", version.file, job.others[0].feed, **version.record)):
        raise Trouble(f"{version.name} failed while it was timed: {reply.error}", "Try again.")
    return list(reply.value)


def _race(job: Job, versions: list[Version]) -> Benchmark:
    turns: dict[str, Callable[[], list[float]]] = {"PyTorch": partial(_time_pytorch, job)}
    turns |= {version.name: partial(_time, job, version) for version in versions}
    # Each turn ends when its own process is idle, so nothing more is waited for.
    with quiet(), warn_if_busy(helpers=family()[:-1]) as busy:
        rounds = take_turns(turns, MIN_ROUNDS, wait=False)
    return Benchmark({name: Timing(one) for name, one in rounds.items()}, "".join(busy))


def _has_usual_shapes(job: Job) -> bool:
    """Fixed shapes help only a caller who sends the same shapes again and again."""

    def are_mostly_alike(cases: list[Case]) -> bool:
        return 2 * sum(case.sizes == job.others[0].sizes for case in cases) > len(cases)

    is_dynamic = any(None in shape for shape in job.rules["shapes"].values())
    return is_dynamic and (are_mostly_alike(job.cases) or are_mostly_alike(job.calibration))


def _add_fixed_shapes(admission: Admission, ms: dict[Version, float]) -> dict[Version, Version]:
    """To the fastest good version of each runtime. Returns each new version with its origin."""
    job, origins = admission.job, {}
    shapes = tuple((name, array.shape) for name, array in job.others[0].feed.items())
    slowest_first = sorted((one for one in ms if one in admission.good), key=lambda one: -ms[one])
    for origin in {one.runtime: one for one in slowest_first}.values():
        version = origin._replace(name=f"{origin.name}, fixed shapes", shapes=shapes)
        admission.examine_extra(version)
        origins[version] = origin
    return origins


def _chosen(
    race: Benchmark, versions: list[Version], standard: list[Version], earlier: str
) -> Version:
    """To replace the earlier choice, or a simpler version, one must win by more than the noise."""
    fastest, *_ = timed = sorted(versions, key=lambda version: race[version.name].median_ms)
    preferred = [one for one in timed if one.name == earlier]
    if preferred and race.warning:  # on a busy machine, the whole race is noise
        return preferred[0]
    exact = [one for one in timed if not one.is_lossy]
    preferred += [one for one in exact if one in standard][:1] + exact[:1]
    # A few disturbed rounds make even a large gap "within noise".
    limit = _SMALL_GAP * race[fastest.name].median_ms
    close = (one for one in preferred if race[one.name].median_ms <= limit)
    return next((one for one in close if race.within_noise(fastest.name, one.name)), fastest)


def _note_on_int8(race: Benchmark, in_float: str) -> list[Finding]:
    if race.warning or not {INT8, in_float} <= set(race):
        return []
    times = race[INT8].median_ms / race[in_float].median_ms
    if race.within_noise(INT8, in_float):
        message = f"On this CPU, {INT8} was not measurably faster than {in_float}."
    elif times > 1:
        message = f"On this CPU, {INT8} took {times:.2f} times as long as {in_float}."
    else:
        return []
    fix = "Use it only if you need the smaller file. Small or narrow layers gain nothing."
    return [Cause(message, fix, SLOW_INT8).at(INT8, "note")]


def choose(admission: Admission, shipped: list[Version], earlier: str) -> Outcome:
    """`shipped` has the versions that the folder always holds. The chosen one joins them."""
    job, result = admission.job, admission.job.result
    job.say("timing each version")

    def all_that_run() -> list[Version]:
        return [one for one in (*job.exact, *admission.scores) if one.runtime != job.slow_runtime]

    _time_pytorch(job)  # a first round warms each version up
    ms = {version: statistics.median(_time(job, version)) for version in all_that_run()}
    origins = _add_fixed_shapes(admission, ms) if _has_usual_shapes(job) else {}
    race = _race(job, versions := all_that_run())

    def is_worth_it(version: Version) -> bool:
        gains = race.ratios(version.name, origins.get(version, version).name)
        return version not in origins or statistics.median(gains) >= _WORTH_FIXED_SHAPES

    good = [one for one in versions if one in admission.good and is_worth_it(one)]
    chosen = _chosen(race, good, shipped, earlier)
    shipped += [chosen] if chosen not in shipped else []
    result.chosen, result.versions = chosen.name, table.records(race, versions, admission, shipped)
    rivals = ["PyTorch", *(one.name for one in good if one != chosen)]
    verdict = race.verdict(chosen.name, min(rivals, key=lambda name: race[name].median_ms))
    lines = [f"Each call has {job.others[0].title}.", *table.as_text(race, result.versions)]
    result.timings = "\n".join([*lines, "", verdict, race.warning]).rstrip()
    return Agreed(findings=[] if chosen.is_lossy else _note_on_int8(race, job.exact[-1].name))
