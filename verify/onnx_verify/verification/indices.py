"""Put indices outside any table into each input of whole numbers, and see who refuses them.

`lookups` reads the graph. This experiment finds what that cannot show: one_hot, a table inside a
loop, or whether a file without notes may take a negative index.
"""

from collections.abc import Iterator
from functools import partial

import torch

from ..common.experiments import boundary
from ..common.findings import Cause
from ..common.lessons import TRACING
from .agreement.judging import stale, versions_that_answer
from .given.cases import Case
from .job import Job
from .sizes.thresholds import is_refused
from .verdict.ledger import Agreed, Differed, Examination, NotRun, Outcome, Topic, not_run
from .verdict.trouble import Trouble

_LARGEST = 2**30


def _with_value(case: Case, name: str, value: int) -> Case:
    tensor = case.tensors[name].clone()
    tensor.view(-1)[-1] = value
    return Case(f"{case.title} with {value} in '{name}'", case.tensors | {name: tensor})


def _is_answered(job: Job, case: Case, name: str, value: int) -> bool:
    return not is_refused(job, _with_value(case, name, value))


def _first_refused(job: Job, case: Case, name: str, refused: int) -> int:
    answered = int(case.tensors[name].max())
    return boundary(partial(_is_answered, job, case, name), answered, refused)[1]


def _add_lookup(job: Job, name: str, rows: int | None, *, from_the_end: bool) -> None:
    lookup = {"indices": name, "inputs": [name], "rows": rows, "table": None, "axis": 0}
    lookups = [*job.rules["lookups"], lookup | {"from_values": True, "from_the_end": from_the_end}]
    job.set_rules(job.rules | {"lookups": lookups})


def _negative(job: Job, cases: list[Case], name: str) -> Outcome:
    case = _with_value(cases[0], name, -1)
    if _is_answered(job, cases[0], name, -1):
        if not versions_that_answer(job, case) and not job.stored:
            lookups = [
                one | {"from_the_end": True} if name in one["inputs"] else one
                for one in job.rules["lookups"]
            ]
            job.set_rules(job.rules | {"lookups": lookups})
        return Agreed()
    if not versions_that_answer(job, case):
        return Agreed()
    if job.stored:
        return _now_refused(case)
    if any((one.tensors[name] < 0).any() for one in cases) or _is_answered(job, case, name, -100):
        return _not_enforced(case, name)  # -100 is PyTorch's label for "ignore this"
    _add_lookup(job, name, None, from_the_end=False)
    return Agreed()


def _beyond(job: Job, cases: list[Case], name: str) -> Outcome:
    value = min(_LARGEST, torch.iinfo(cases[0].tensors[name].dtype).max)
    case = _with_value(cases[0], name, value)
    if not versions_that_answer(job, case) or _is_answered(job, cases[0], name, value):
        return Agreed()
    if job.stored:
        return _now_refused(case)
    bounds = {_first_refused(job, one, name, value) for one in (cases[0], cases[-1])}
    if len(bounds) > 1:
        return _not_enforced(case, name)
    _add_lookup(job, name, bounds.pop(), from_the_end=True)
    return Agreed()


def _now_refused(case: Case) -> Outcome:
    return Differed([stale("subject", f"The module refuses {case.title}, and the folder answers.")])


def _not_enforced(case: Case, name: str) -> Outcome:
    because = f"The module refuses {case.title}, and the folder answers. No fixed range fits."
    note = Cause(because, "Check these values before the call.", TRACING).at(
        f"input '{name}'", "note"
    )
    return NotRun(because, [note], is_needed=False)


def _as_probe(job: Job, what: str, examination: Examination) -> Outcome:
    try:
        with job.watchdog.probing():
            return examination()
    except Trouble as trouble:  # the number may be a length, and not an index
        return not_run(trouble, what, is_needed=False)


def _examinations(job: Job) -> Iterator[tuple[str, Examination]]:
    for name, tensor in job.cases[0].tensors.items():
        cases = [case for case in job.cases if case.tensors[name].numel()]
        if cases and tensor.dtype in (torch.int32, torch.int64):
            for words, examination in {"a negative": _negative, "a very large": _beyond}.items():
                what = f"{words} number in '{name}'"
                yield what, partial(_as_probe, job, what, partial(examination, job, cases, name))


def outside_tables(job: Job) -> bool:
    return job.ledger.examine_all(Topic.TABLES, _examinations(job))
