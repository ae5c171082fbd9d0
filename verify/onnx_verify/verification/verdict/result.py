"""The ledger as a report, for a terminal, a notebook and a program."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ..doctor.report import Finding, finding_lines, printable
from .ledger import Agreed, Ledger, NotRun, Verdict


@dataclass
class Facts:
    """What the run has measured and made. No verdict depends on it."""

    ports: list[str] = field(default_factory=list)  # the file's inputs and outputs
    limits: list[str] = field(default_factory=list)  # the sizes that the folder refuses
    oldest_runtime: str = ""
    versions: list[dict[str, Any]] = field(default_factory=list)  # the speed and quality of each
    timings: str = ""
    chosen: str = ""
    files: list[str] = field(default_factory=list)


@dataclass(repr=False, kw_only=True)
class Result(Facts):
    """True only for the verdict "verified"."""

    title: str
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def verdict(self) -> Verdict:
        return self.ledger.verdict

    def __bool__(self) -> bool:
        return self.verdict == "verified"

    @property
    def findings(self) -> list[Finding]:
        """The faults, and then the notes. A place is blamed only once."""
        found = dict.fromkeys(
            finding for entry in self.ledger.entries for finding in entry.outcome.findings
        )
        faults: dict[str, Finding] = {}
        for finding in found:
            if finding.severity == "fault":
                faults.setdefault(finding.where, finding)
        notes = [one for one in found if one.severity == "note" and one.where not in faults]
        return [*faults.values(), *notes]

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    @property
    def passed(self) -> list[str]:
        outcomes = (entry.outcome for entry in self.ledger.entries)
        return [one.claim for one in outcomes if isinstance(one, Agreed) and one.claim]

    @property
    def not_examined(self) -> list[str]:
        told = [
            f"{entry.what}. {entry.outcome.because}"
            for entry in self.ledger.entries
            if isinstance(entry.outcome, NotRun)
        ]
        if topics := self.ledger.open_topics:
            told.append(", ".join(topic.value for topic in topics))
        return list(dict.fromkeys(told))

    def to_json(self) -> str:
        shown = (
            "files",
            "not_examined",
            "passed",
            "versions",
            "chosen",
            "oldest_runtime",
            "limits",
        )
        ledger = [
            {"topic": entry.topic.value, "what": entry.what, "outcome": entry.outcome.name}
            for entry in self.ledger.entries
        ]
        report = {"verdict": self.verdict, "findings": list(map(asdict, self.findings))}
        fields = {name: getattr(self, name) for name in shown}
        return json.dumps(report | fields | {"ledger": ledger}, indent=2)

    def text(self, findings: list[Finding]) -> str:
        lines = [printable(f"{self.title}: {self.verdict.upper()}")]
        lines += [f"  ok: {printable(text)}" for text in self.passed]
        lines += [f"  not examined: {printable(text)}" for text in self.not_examined]
        for finding in findings:
            lines += ["", *finding_lines(finding)]
        if self and self.ports:
            lines += ["", *map(printable, self.ports + self.limits), f"Its {self.oldest_runtime}."]
        if self and self.timings:
            lines += ["", self.timings, "", f"Chosen: {self.chosen}"]
        if self and self.files:
            lines += ["", "Files:", *(f"  {printable(file)}" for file in self.files)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.text(self.findings)
