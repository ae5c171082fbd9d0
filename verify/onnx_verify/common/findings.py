"""A finding says where something is wrong, why, what to do, and which lesson teaches it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

from .lessons import Lesson
from .lines import Line

Severity = Literal["fault", "note"]


class AtNodes(str):
    """The words for a place in a graph. They keep the names of the nodes that they mention."""

    names: tuple[str, ...]

    def __new__(cls, text: str, names: Iterable[str] = ()) -> Self:
        place = super().__new__(cls, text)
        place.names = tuple(names)
        return place


@dataclass(frozen=True)
class Finding:
    severity: Severity
    where: str
    message: str
    fix: str
    lesson: Lesson

    @property
    def chapter(self) -> str:
        return self.lesson.chapter

    @property
    def section(self) -> str:
        return self.lesson.section

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes at which it is, if any."""
        return self.where.names if isinstance(self.where, AtNodes) else ()

    def to_dict(self) -> dict[str, str]:
        names = ("severity", "where", "message", "fix", "chapter", "section")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Cause:
    """An explanation with its repair. Together with a place, it makes a finding."""

    explanation: str
    fix: str
    lesson: Lesson
    where: str = ""  # if that is not where the symptom shows
    severity: Severity = "fault"
    depends_on_values: bool = False  # then made-up inputs may be to blame, and not the model

    def at(
        self,
        place: Line | str,
        severity: Severity | None = None,
        *,
        symptom: str = "",
        evidence: str = "",
    ) -> Finding:
        """The message tells the symptom, then the explanation, and then the evidence."""
        sentences = [symptom, self.explanation, evidence]
        if isinstance(place, Line):
            if place.inside:
                sentences.append(f"It happens inside {place.inside}.")
            place = str(place)
        message = " ".join(filter(None, sentences))
        return Finding(
            severity or self.severity, self.where or place, message, self.fix, self.lesson
        )


class WrongCall(ValueError):
    """The arguments are at fault, and not the model."""


class Stop(Exception):
    """A finding after which there is nothing more to examine."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding
