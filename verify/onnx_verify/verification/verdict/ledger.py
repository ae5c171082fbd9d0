"""The one record of what was examined. The verdict is computed from it, and from nothing else.

An examination is a function that returns an outcome, and only `Ledger.examine` can enter one. So
an examination cannot end in silence. If it raises, or returns anything else, it is entered as not
run. If it is never started, its topic stays open. Both keep the verdict from being "verified".
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum
from typing import ClassVar, Literal

from ...common.findings import Finding, WrongCall
from .trouble import Trouble, of_own_error

Verdict = Literal["verified", "failed", "incomplete"]


class Topic(Enum):
    SETUP = "the set-up"
    INPUTS = "the inputs"
    BEHAVIOUR = "the model in PyTorch"
    FILE = "the file"
    RUNTIMES = "the runtimes"
    SIZES = "other sizes"
    TABLES = "indices outside a table"
    VERSIONS = "the versions"
    FOLDER = "the folder"


@dataclass(frozen=True)
class Agreed:
    name: ClassVar = "agreed"
    claim: str = ""  # for the report
    findings: Sequence[Finding] = ()  # notes


@dataclass(frozen=True)
class Differed:
    name: ClassVar = "differed"
    findings: Sequence[Finding]
    is_needed: bool = True  # or else the folder does without what differed, such as a lossy version


@dataclass(frozen=True)
class NotRun:
    name: ClassVar = "not run"
    because: str
    findings: Sequence[Finding] = ()
    is_needed: bool = True  # or else the promise does not rest on it


Outcome = Agreed | Differed | NotRun
Examination = Callable[[], Outcome]


def not_run(trouble: Trouble, what: str, *, is_needed: bool = True) -> NotRun:
    return NotRun(trouble.message, [trouble.note(what)] if is_needed else [], is_needed)


def unless(findings: Sequence[Finding], claim: str = "") -> Outcome:
    """The claim holds, unless one of the findings is a fault."""
    has_fault = any(finding.severity == "fault" for finding in findings)
    return Differed(findings) if has_fault else Agreed(claim, findings)


@dataclass(frozen=True)
class Started:
    topic: Topic
    what: str


@dataclass(frozen=True)
class Entry:
    topic: Topic
    what: str
    outcome: Outcome

    @property
    def blocks(self) -> bool:
        """Does it stand in the way of "verified"?"""
        return not isinstance(self.outcome, Agreed) and self.outcome.is_needed


@dataclass
class Ledger:
    entries: list[Entry] = field(default_factory=list)
    tell: Callable[[Started | Entry], object] | None = None  # the command's first process listens

    def examine(self, topic: Topic, what: str, examination: Examination) -> bool:
        """Run it, and enter its outcome. False if that stands in the way of "verified"."""
        if self.tell:
            self.tell(Started(topic, what))
        with self.recording_errors(topic, what):
            outcome = examination()
            if not isinstance(outcome, Outcome):
                raise TypeError(f"The examination of {what} gave no outcome")
            self._enter(Entry(topic, what, outcome))
        return not self.entries[-1].blocks

    def _enter(self, entry: Entry) -> None:
        self.entries.append(entry)
        if self.tell:
            self.tell(entry)

    @contextmanager
    def recording_errors(
        self, topic: Topic = Topic.SETUP, what: str = "the rest"
    ) -> Iterator[None]:
        """An error ends the block, and is entered as "not run". Only a wrong setting is raised."""
        try:
            yield
        except WrongCall:
            raise
        except Trouble as trouble:
            self._enter(Entry(topic, what, not_run(trouble, what)))
        except Exception as error:
            self._enter(Entry(topic, what, not_run(of_own_error(error), what)))

    def examine_all(
        self, topic: Topic, examinations: Iterable[tuple[str, Examination]], claim: str = ""
    ) -> bool:
        """One after another, until one stands in the way. If none does, the claim is earned."""
        are_clear = all(self.examine(topic, *pair) for pair in examinations)
        return are_clear and self.examine(topic, topic.value, lambda: Agreed(claim))

    @property
    def open_topics(self) -> list[Topic]:
        entered = {entry.topic for entry in self.entries}
        return [topic for topic in Topic if topic not in entered]

    @property
    def is_clear(self) -> bool:
        """So far."""
        return not any(entry.blocks for entry in self.entries)

    @property
    def verdict(self) -> Verdict:
        if any(entry.blocks and isinstance(entry.outcome, Differed) for entry in self.entries):
            return "failed"
        return "verified" if self.is_clear and not self.open_topics else "incomplete"
