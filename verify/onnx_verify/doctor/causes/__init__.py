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
from dataclasses import dataclass, replace
from typing import TypeVar

from ..report import Finding, Severity

Symptom = TypeVar("Symptom")


@dataclass(frozen=True)
class Cause:
    explanation: str
    fix: str
    chapter: str
    where: str = ""  # if that is not where the symptom shows
    severity: Severity = "fault"
    depends_on_values: bool = False  # then made-up inputs may be to blame, and not the model

    def for_inputs(self, *, made_up: bool) -> "Cause":
        """This cause, or only a note if the doctor's own inputs may have brought it about."""
        if not (made_up and self.depends_on_values):
            return self
        explanation = f"{self.explanation} The inputs were made up, and may be the cause."
        fix = f"Give real inputs with --inputs. If it happens with them too: {self.fix}"
        return replace(self, explanation=explanation, fix=fix, severity="note")

    def finding(self, symptom: str, shows_at: str, evidence: str = "") -> Finding:
        message = " ".join(filter(None, (symptom, self.explanation, evidence)))
        return Finding(self.severity, self.where or shows_at, message, self.fix, self.chapter)


def first_cause(
    causes: Iterable[Callable[[Symptom], Cause | None]], symptom: Symptom
) -> Cause | None:
    return next(filter(None, (cause(symptom) for cause in causes)), None)
