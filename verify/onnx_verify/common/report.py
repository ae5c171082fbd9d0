"""A verdict with its findings, for a terminal, a notebook and a program."""

import json
import textwrap
from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar

from .findings import Finding
from .lessons import COURSE

_WHOSE_NOTEBOOKS = f"Those notebooks are in this tool's repository, in {COURSE}."


def printable(text: str) -> str:
    """Names come from the user's files, and must not steer the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _heading(finding: Finding) -> str:
    return printable(f"{finding.severity.upper()} in {finding.where}")


def _paragraphs(finding: Finding) -> list[str]:
    lesson = f'See: the section "{finding.section}" in notebooks/{finding.chapter}.ipynb'
    return [printable(text) for text in (finding.message, f"Fix: {finding.fix}", lesson)]


def _html_list(texts: list[str]) -> str:
    return "<ul>" + "".join(f"<li>{escape(text)}</li>" for text in texts) + "</ul>"


class Report(ABC):
    """True only for the good verdict. The doctor and verify each say how they reach theirs."""

    good_verdict: ClassVar[str]

    if TYPE_CHECKING:  # each may also be a plain attribute

        @property
        def findings(self) -> list[Finding]: ...
        @property
        def passed(self) -> list[str]: ...
        @property
        def not_examined(self) -> list[str]: ...

    @property
    @abstractmethod
    def verdict(self) -> str: ...

    @abstractmethod
    def _headline(self) -> str: ...

    @abstractmethod
    def _remarks(self) -> list[str]:
        """Short lines under the headline."""

    @abstractmethod
    def _own_fields(self) -> dict[str, Any]:
        """For the JSON object, beside the fields of every report."""

    def _details(self) -> list[str]:
        """Lines after the findings."""
        return []

    def __bool__(self) -> bool:
        return self.verdict == self.good_verdict

    @property
    def exit_status(self) -> int:
        return {self.good_verdict: 0, "incomplete": 3}.get(self.verdict, 1)

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]

    def to_json(self) -> str:
        fields = {
            "verdict": self.verdict,
            "findings": [finding.to_dict() for finding in self.findings],
            "passed": self.passed,
            "not_examined": self.not_examined,
        }
        return json.dumps(fields | self._own_fields(), indent=2)

    def text(self, findings: list[Finding]) -> str:
        lines = [printable(self._headline())]
        lines += [f"  {printable(remark)}" for remark in self._remarks()]
        for finding in findings:
            lines += ["", _heading(finding)]
            for paragraph in _paragraphs(finding):
                wrapped = textwrap.wrap(paragraph, 96, break_long_words=False)
                lines += [f"  {line}" for line in wrapped]
        if findings:
            lines += ["", _WHOSE_NOTEBOOKS]
        if details := self._details():
            lines += ["", *map(printable, details)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.text(self.findings)

    def _repr_html_(self) -> str:
        parts = [f"<b>{escape(printable(self._headline()))}</b>", _html_list(self._remarks())]
        for finding in self.findings:
            parts += [f"<b>{escape(_heading(finding))}</b>", _html_list(_paragraphs(finding))]
        if self.findings:
            parts.append(f"<p>{escape(_WHOSE_NOTEBOOKS)}</p>")
        if details := "\n".join(self._details()):
            parts.append(f'<pre style="font-family: monospace">{escape(details)}</pre>')
        # The classes keep MathJax away from names that hold dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
