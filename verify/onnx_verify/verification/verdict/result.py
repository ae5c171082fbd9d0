"""The ledger as a report, with the facts that the run has measured."""

from dataclasses import dataclass, field
from typing import Any

from ...common.findings import Finding
from ...common.report import Report
from .ledger import Agreed, Ledger, NotRun, Verdict


@dataclass(repr=False)
class Facts:
    """What the run has measured and made. No verdict depends on it."""

    ports: list[str] = field(default_factory=list)  # the file's inputs and outputs
    limits: list[str] = field(default_factory=list)  # the sizes that the folder refuses
    oldest_runtime: str = ""
    versions: list[dict[str, Any]] = field(default_factory=list)  # the speed and quality of each
    skipped: list[str] = field(default_factory=list)  # versions that cannot help this graph
    timings: str = ""
    chosen: str = ""
    files: list[str] = field(default_factory=list)


@dataclass(repr=False, kw_only=True)
class Result(Facts, Report):
    """True only for the verdict "verified"."""

    good_verdict = "verified"

    title: str
    ledger: Ledger = field(default_factory=Ledger)

    @property
    def verdict(self) -> Verdict:
        return self.ledger.verdict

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

    def _own_fields(self) -> dict[str, Any]:
        facts = ("files", "versions", "skipped", "chosen", "oldest_runtime", "limits")
        ledger = [
            {"topic": entry.topic.value, "what": entry.what, "outcome": entry.outcome.name}
            for entry in self.ledger.entries
        ]
        return {name: getattr(self, name) for name in facts} | {"ledger": ledger}

    def _headline(self) -> str:
        return f"{self.title}: {self.verdict.upper()}"

    def _remarks(self) -> list[str]:
        passed = [f"ok: {text}" for text in self.passed]
        return passed + [f"not examined: {text}" for text in self.not_examined]

    def _details(self) -> list[str]:
        lines = []
        if self and self.ports:
            lines += ["", *self.ports, *self.limits]
        if self and self.oldest_runtime:
            lines.append(f"Its {self.oldest_runtime}.")
        if self and self.timings:
            lines += ["", *self.timings.splitlines()]
            if self.skipped:
                lines.append(f"Skipped, as it has too few such layers: {', '.join(self.skipped)}.")
            lines += ["", f"Chosen: {self.chosen}"]
        if self and self.files:
            lines += ["", "Files:", *(f"  {file}" for file in self.files)]
        return lines[1:]
