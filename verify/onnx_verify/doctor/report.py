"""The doctor's verdict, and what it rests on."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..common.findings import Finding
from ..common.report import Report


@dataclass(repr=False)
class DoctorReport(Report):
    """True only for the verdict "no fault"."""

    good_verdict = "no fault"

    model: str
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # what was tried and found in order
    not_examined: list[str] = field(default_factory=list)
    oldest_runtime: str = ""
    ran: bool = False  # a runtime has computed outputs
    compared: bool = False  # every runtime has, and comparing them was enough for a verdict
    has_doubt: bool = False  # that only other expected outputs can settle

    @property
    def verdict(self) -> Literal["fault", "no fault", "incomplete"]:
        if self.faults:
            return "fault"
        return "no fault" if self.compared and not self.has_doubt else "incomplete"

    def add(self, findings: list[Finding], otherwise: str = "") -> bool:
        """Record the findings of one examination, or that it passed. False if one is a fault."""
        self.findings += [one for one in dict.fromkeys(findings) if one not in self.findings]
        self.findings = self.faults + [one for one in self.findings if one.severity == "note"]
        if otherwise and not findings:
            self.passed.append(otherwise)
        return all(finding.severity == "note" for finding in findings)

    def _own_fields(self) -> dict[str, Any]:
        return {"model": self.model, "oldest_runtime": self.oldest_runtime}

    def _headline(self) -> str:
        count = len(self.faults)
        verdict = {
            "fault": "1 fault found" if count == 1 else f"{count} faults found",
            "no fault": "no fault found",
            "incomplete": "incomplete",
        }[self.verdict]
        if self.not_examined:
            verdict += f". Not examined: {'; '.join(self.not_examined)}."
        return f"{self.model}: {verdict}"

    def _remarks(self) -> list[str]:
        remarks = [f"ok: {text}" for text in self.passed]
        if self.oldest_runtime and self.ran:
            remarks.append(f"on other machines: {self.oldest_runtime}")
        return remarks
