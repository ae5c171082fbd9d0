"""What one call cannot show: does the model draw random numbers, or remember earlier calls?"""

import random
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from ...common.child import Feed
from ...common.findings import Cause, Finding
from ...common.lessons import TRACING, TRAINING_MODE
from ...common.lines import Line, line_after_which, watch
from ..given.cases import Case
from ..user_code.calling import Model, alike
from ..user_code.snapshot import Change, Snapshot
from ..verdict.ledger import Agreed, Differed, NotRun, Outcome
from .state_reads import is_read

_MOST_CALLS, _MOST_SECONDS = 200, 3  # of waiting for an effect that one repeat did not show
_MOST_SUSPECTS = 20
_RANDOM = Cause(
    "The same inputs give other results at each call, so this line draws random numbers, or reads "
    "something outside the module. The file would repeat one draw, or make its own.",
    "Remove the noise for inference, or make it an input. F.dropout needs training=self.training.",
    TRACING,
)
_DRAWN_ONCE = Cause(
    "This line draws random numbers at the first call, and later calls use them again. So the "
    "module has no fixed answer before it has been called once.",
    "Call the module once in your settings, or make this tensor in __init__.",
    TRACING,
)


def _for_a_while() -> Iterator[int]:
    end = time.monotonic() + _MOST_SECONDS
    return (number for number in range(_MOST_CALLS) if number == 0 or time.monotonic() < end)


def _random_states() -> str:
    return repr((torch.get_rng_state().tolist(), np.random.get_state(), random.getstate()))


def _fingerprint(values: list[Any]) -> str:
    arrays = (np.asarray(one) for one in values if isinstance(one, np.ndarray | float | int))
    tensors = (one for one in values if type(one) is torch.Tensor and not one.is_nested)
    return repr([*(hash(a.tobytes()) for a in arrays), *((t * t).sum().item() for t in tensors)])


def _line_where_calls_part(model: Model, case: Case) -> Line | None:
    def watched() -> list[tuple[Line | None, str]]:
        with model.trial():
            return watch(partial(model.call, case.tensors), _fingerprint)

    first = watched()
    for _ in _for_a_while():
        for before, ours, theirs in zip(first[:1] + first, first, watched(), strict=False):
            if ours != theirs:
                return ours[0] if ours[0] == theirs[0] else before[0]
    return None


def _draws_only_at_first(model: Model, case: Case) -> bool:
    with model.trial():
        first = model.call(case.tensors)
        before = _random_states()
        return alike(_result_or_nothing(model, case), first) and _random_states() == before


def _line_that_draws(model: Model, case: Case) -> Line | None:
    before, call = _random_states(), partial(model.first_call, case.tensors)
    return line_after_which(lambda: _random_states() != before, call)


def random_draws(model: Model, cases: list[Case]) -> list[Finding]:
    """A draw may matter only now and then, so a model that draws is called many times."""
    for case in cases:
        before = _random_states()
        first = model.first_call(case.tensors)
        for _ in _for_a_while() if _random_states() != before else range(1):
            if not alike(model.first_call(case.tensors), first):
                if _draws_only_at_first(model, case):
                    return [_DRAWN_ONCE.at(_line_that_draws(model, case) or model.setting)]
                return [_RANDOM.at(_line_where_calls_part(model, case) or model.setting)]
    return []


def _result_or_nothing(model: Model, case: Case) -> Feed:
    with suppress(Exception):  # what was remembered may not fit this case's sizes
        return model.call(case.tensors)
    return {}


def _after(model: Model, history: list[Case], case: Case, without: str | None = None) -> Feed:
    """The result for `case` after earlier calls, with one of their changes undone."""
    with model.trial():
        snapshot = Snapshot(model.code)
        for earlier in history:
            _result_or_nothing(model, earlier)
        for change in snapshot.changes():
            if change.name == without:
                change.undo()
        return _result_or_nothing(model, case)


def _changes(model: Model, history: list[Case], case: Case) -> list[Change]:
    """What the call for `case` changes, after earlier calls. The same value is no change."""
    with model.trial():
        for earlier in history:
            model.call(earlier.tensors)
        snapshot = Snapshot(model.code)
        _result_or_nothing(model, case)
        return [one for one in snapshot.changes() if not one.is_rewrite]


def _line_that_changes(model: Model, case: Case, name: str) -> Line | None:
    with model.trial():
        snapshot = Snapshot(model.code)
        model.call(case.tensors)
        changes = [change for change in snapshot.changes() if change.name == name]
        snapshot.restore()
        call = partial(model.call, case.tensors)
        return line_after_which(lambda: any(change.is_there() for change in changes), call)


def _blame(model: Model, history: list[Case], case: Case) -> list[Finding]:
    suspects = _changes(model, [], history[0])[:_MOST_SUSPECTS]
    result = _after(model, history, case)
    guilty = [one for one in suspects if not alike(_after(model, history, case, one.name), result)]
    findings = []
    for change in guilty or suspects[:1]:
        cause = Cause(
            f"{model.setting} keeps state between calls: this line changes '{change.name}', and a "
            "later call then gives another result. A file remembers nothing.",
            f"Make '{change.name}' an argument of forward, and return its new value. The caller "
            "then passes that value to the next call.",
            TRACING,
        )
        line = _line_that_changes(model, history[0], change.name)
        findings.append((_RANDOM if change.is_generator else cause).at(line or model.setting))
    return findings


def _keeps_changing(model: Model, case: Case) -> Outcome:
    """State that a repeated call changes again. No number of calls can show that it is harmless."""
    names = [one.name for one in _changes(model, [case], case)]
    if not names or not is_read(model, case, names):
        return Agreed()
    right = model.first_call(case.tensors)
    with model.trial():
        results = (_result_or_nothing(model, case) for _ in _for_a_while())
        same = [alike(result, right) for result in results]
    if not all(same):
        return Differed(_blame(model, [case] * max(same.index(False), 1), case))
    name = next((one for one in names[:_MOST_SUSPECTS] if is_read(model, case, [one])), names[0])
    because = f"Each call changes the state '{name}', and {model.setting} reads it."
    cause = Cause(
        f"{because} No result changed in {len(same)} calls, but a later one may. A file remembers "
        "nothing.",
        f"Remove '{name}' for inference, or make it an argument of forward, and return its new "
        "value.",
        TRACING,
    )
    return NotRun(
        because, [cause.at(_line_that_changes(model, case, name) or model.setting, "note")]
    )


def kept_state(model: Model, cases: list[Case]) -> Outcome:
    """A change is harmless if it ends and no result shows it, as with a table built once."""
    changing = [case for case in cases if _changes(model, [], case)]
    for earlier, case in zip(cases, [*cases[1:], cases[0]], strict=True):
        if earlier in changing and not alike(
            _after(model, [earlier], case), model.first_call(case.tensors)
        ):
            return Differed(_blame(model, [earlier], case))
    outcomes = (_keeps_changing(model, case) for case in changing)
    return next((one for one in outcomes if not isinstance(one, Agreed)), Agreed())


def other_answer_in_training(model: Model, case: Case) -> list[Finding]:
    """A note, as the user's own comparison with the module would fail."""
    if not any(module.training for module in model.modules):
        return []
    with suppress(Exception):  # in training, it may need targets
        with model.trial(as_given=True):
            as_given = model.call(case.tensors)
        if not alike(as_given, model.first_call(case.tensors)):
            message = (
                f"{model.setting} came in training mode, in which it gives other results. verify "
                "has used it after eval(), and has then put it back."
            )
            fix = "Call eval() before you compare the module with the folder yourself."
            return [Cause(message, fix, TRAINING_MODE).at(model.setting, "note")]
    return []
