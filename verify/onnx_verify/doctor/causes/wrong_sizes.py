"""The given inputs fail. Search for sizes that work, and state the rule that they follow."""

from collections.abc import Iterator
from contextlib import suppress

from ...common.child import Feed
from ...common.findings import Cause
from ...common.lessons import ANY_LENGTH, BAKED_SIZE
from ..patient import Patient
from ..probes.baked import baked_fix, may_follow_values, where_baked
from ..probes.made_up import masks_first, search_sizes
from ..probes.size_rules import find_rule
from ..probes.sizes import (
    AxisSizes,
    DynamicAxis,
    GaveUp,
    SizeTrials,
    feed_at,
    joint_changes,
    sizes_in,
)


def _nearby(patient: Patient, given: AxisSizes) -> Iterator[AxisSizes]:
    """Sizes to try in place of the given ones, the smallest changes first."""
    batches = [axis for axis in given if axis.is_named_as_batch]
    others = [axis for axis in masks_first(patient, given) if axis not in batches]
    yield given | dict.fromkeys(batches, 1)
    for step in (8, 32, 64):
        yield given | {axis: given[axis] + -given[axis] % step for axis in others}
    for change in (1, -1, 2, -2, 3, -3, 4, -4):
        yield from (given | {a: given[a] + change} for a in others[:3] if given[a] + change > 1)
    for step in range(3, 17):
        yield given | {axis: given[axis] + -given[axis] % step for axis in others}


def _first_that_works(trials: SizeTrials, choices: Iterator[AxisSizes]) -> AxisSizes | None:
    with suppress(GaveUp):
        return next(filter(trials.attempt, choices), None)
    return None


def _fewest_changes(trials: SizeTrials, given: AxisSizes, working: AxisSizes) -> AxisSizes:
    """Give each axis its given size back, as long as the model still runs."""
    for axis in given:
        if trials.attempt(restored := working | {axis: given[axis]}):
            working = restored
    return working


def _link(trials: SizeTrials, sizes: AxisSizes, axis: DynamicAxis) -> str:
    """For an axis that cannot change alone: describe how it goes with other axes, if it does."""
    partners = [
        other
        for other in sizes
        if other != axis
        and not other.is_named_as_batch
        and trials.attempt(sizes | {axis: sizes[axis] + 1, other: sizes[other] + 1})
    ]
    if partners:
        rest = sizes[axis] - sum(sizes[other] for other in partners)
        formula = " + ".join(f"'{other.name}'" for other in partners)
        return f"equal to {formula}" + (f" {'+' if rest > 0 else '-'} {abs(rest)}" if rest else "")
    for changed in joint_changes(sizes, axis):
        if trials.attempt(changed):
            others = [other for other in sizes if other != axis and changed[other] != sizes[other]]
            return f"in step with the {others[0]}" if others else ""
    return ""


def _explain_axis(
    trials: SizeTrials, working: AxisSizes, axis: DynamicAxis, size: int, error: str
) -> Cause:
    def works(other: int) -> bool:
        return bool(trials.attempt(working | {axis: other}))

    rule = find_rule(works, working[axis], size)
    has = f"The {axis} has the size {size}"
    if rule.only_size is None:
        return Cause(f"{has}, and it must be {rule.text}.", rule.fix, ANY_LENGTH)
    if link := _link(trials, working, axis):
        explanation = f"{has}, and it must be {link}, which is {rule.only_size} here."
        fix = (
            "Make these inputs together. A mask, for example, covers the cache and the new tokens."
        )
        return Cause(explanation, fix, ANY_LENGTH)
    if may_follow_values(trials.patient, error):
        explanation = f"{has}, and with these values of the other inputs it must be {rule.text}."
        return Cause(explanation, "Make the input that holds this size agree with it.", ANY_LENGTH)
    explanation = (
        f"{has}. It is declared dynamic, but only the size {rule.only_size} works, so that size "
        "was baked in during export."
    )
    fix = baked_fix(trials.patient, axis, rule.only_size)
    return Cause(explanation, fix, BAKED_SIZE, where_baked(trials.patient, error, axis))


def explain_sizes(patient: Patient, feed: Feed, error: str) -> Cause | None:
    given = sizes_in(patient, feed)

    def new_trials() -> SizeTrials:  # each search has its own allowance of runs and time
        return SizeTrials(patient, lambda sizes: feed_at(feed, sizes))

    working = _first_that_works(new_trials(), _nearby(patient, given))
    working = working or search_sizes(new_trials(), list(given))
    if not working:
        return None
    causes = []
    with suppress(GaveUp):
        working = _fewest_changes(new_trials(), given, working)
        for axis in [axis for axis in given if working[axis] != given[axis]][:3]:
            patient.runner.say(f"searching for the rule of {str(axis)!a}")
            causes.append(_explain_axis(new_trials(), working, axis, given[axis], error))
    if not causes:
        return None
    explanation = " ".join(cause.explanation for cause in causes)
    fix = " ".join(dict.fromkeys(cause.fix for cause in causes))
    return Cause(explanation, fix, causes[0].lesson, causes[0].where)
