"""Findings and the verdict, and their forms for a terminal, a notebook and a program."""

import json
import textwrap
from dataclasses import asdict, dataclass, field
from html import escape
from typing import Literal

from ..showing.tables import table

FORMAT = "01_proto_anatomy"
OPERATORS = "02_operators_and_opsets"
EXPORT = "03_export"
PITFALLS = "04_export_pitfalls"
CUSTOM = "05_control_flow_and_custom_ops"
NMS = "06_nms_case_study"
OPENVINO = "07_openvino_conversion"
WRONG_NODE = "09_finding_the_wrong_node"
INT8 = "10_int8_quantization"
OWN_MODEL = "12_your_own_model"
PRODUCTION = "16_slow_in_production"

Severity = Literal["fault", "note"]
Verdict = Literal["fault", "no fault", "incomplete"]


@dataclass(frozen=True)
class Finding:
    severity: Severity
    where: str
    message: str
    fix: str
    chapter: str


class WrongCall(ValueError):
    """The arguments are at fault, and not the model."""


class Stop(Exception):
    """A finding after which there is nothing more to examine."""

    def __init__(self, finding: Finding) -> None:
        self.finding = finding


def printable(text: str) -> str:
    """Names come from the file, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def finding_lines(finding: Finding) -> list[str]:
    lines = [f"{finding.severity.upper()} in {printable(finding.where)}"]
    for text in (finding.message, f"Fix: {finding.fix}", f"See: {finding.chapter}"):
        lines += [
            f"  {part}" for part in textwrap.wrap(printable(text), 96, break_long_words=False)
        ]
    return lines


@dataclass(repr=False)
class Report:
    """True only for the verdict "no fault"."""

    model: str
    findings: list[Finding] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)  # what was tried and found in order
    not_examined: list[str] = field(default_factory=list)
    oldest_runtime: str = ""
    ran: bool = False  # a runtime has computed outputs
    compared: bool = False  # every runtime has, and comparing them was enough for a verdict

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    @property
    def verdict(self) -> Verdict:
        if self.faults:
            return "fault"
        return "no fault" if self.compared else "incomplete"

    def __bool__(self) -> bool:
        return self.verdict == "no fault"

    def add(self, findings: list[Finding], otherwise: str = "") -> bool:
        """Record the findings of one examination, or that it passed. False if one is a fault."""
        self.findings += [one for one in dict.fromkeys(findings) if one not in self.findings]
        self.findings = self.faults + [one for one in self.findings if one.severity == "note"]
        if otherwise and not findings:
            self.passed.append(otherwise)
        return all(finding.severity == "note" for finding in findings)

    def to_json(self) -> str:
        fields = asdict(self) | {"verdict": self.verdict}
        shown = ("verdict", "model", "findings", "passed", "not_examined", "oldest_runtime")
        return json.dumps({name: fields[name] for name in shown}, indent=2)

    def _headline(self) -> str:
        count = len(self.faults)
        verdict = {
            "fault": "1 fault found" if count == 1 else f"{count} faults found",
            "no fault": "no fault found",
            "incomplete": "incomplete",
        }[self.verdict]
        if self.not_examined:
            verdict += f". Not examined: {'; '.join(self.not_examined)}."
        return printable(f"{self.model}: {verdict}")

    def _remarks(self) -> list[str]:
        remarks = [f"ok: {text}" for text in self.passed]
        if self.oldest_runtime and self.ran:
            remarks.append(f"on other machines: {self.oldest_runtime}")
        return remarks

    def __repr__(self) -> str:
        lines = [self._headline(), *(f"  {printable(text)}" for text in self._remarks())]
        for one in self.findings:
            lines += ["", *finding_lines(one)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        passed = "".join(f"<li>{escape(text)}</li>" for text in self._remarks())
        rows = table(asdict(one) for one in self.findings)._repr_html_() if self.findings else ""
        # The classes keep MathJax away from names that hold dollar signs.
        start = '<div class="tex2jax_ignore mathjax_ignore">'
        return f"{start}<b>{escape(self._headline())}</b><ul>{passed}</ul>{rows}</div>"
