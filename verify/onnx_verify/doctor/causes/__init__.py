"""From a symptom to its cause. Each module here holds a list of causes for one kind of symptom.

    refusals     a runtime does not load the model
    failures     a runtime loads the model, and fails to run it
    differences  one node gives different results in the two runtimes
    unexpected   an output is not the expected one
    not_finite   one node makes NaN or infinity

A cause is a function. It looks at the graph or runs an experiment, and returns a `Cause`, or None
if this is not what happened. The first in the list that answers is reported. To teach the doctor
a new cause, write such a function, put it in the list, and add a sick model and a healthy one
that looks like it to tests/doctor.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

from ...common.findings import Cause

Symptom = TypeVar("Symptom")


def first_cause(
    causes: Iterable[Callable[[Symptom], Cause | None]], symptom: Symptom
) -> Cause | None:
    return next(filter(None, (cause(symptom) for cause in causes)), None)


def for_inputs(cause: Cause, *, made_up: bool) -> Cause:
    """This cause, or only a note if the doctor's own inputs may have brought it about."""
    if not (made_up and cause.depends_on_values):
        return cause
    explanation = f"{cause.explanation} The inputs were made up, and may be the cause."
    fix = f"Give real inputs with --inputs. If it happens with them too: {cause.fix}"
    return replace(cause, explanation=explanation, fix=fix, severity="note")
