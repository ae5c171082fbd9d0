"""A cause with its repair, and the section of the course that teaches it."""

from typing import NamedTuple

from ..doctor import report
from ..doctor.report import Finding, Severity
from .lines import Line


class Section(NamedTuple):
    chapter: str
    title: str


CONTROL_FLOW = Section(report.PITFALLS, "3. Python control flow")
BAKED_SIZE = Section(report.PITFALLS, "7. A size baked in, behind a dynamic axis")
SIZE_BRANCH = Section(report.PITFALLS, "8. A branch on a shape")
DYNAMIC_AXES = Section(report.PITFALLS, "2. Dynamic shapes not declared")
TRACING = Section(report.CUSTOM, "An exporter runs your code once, and keeps the tensor operations")
LOOPS = Section(report.CUSTOM, "A Loop carries values from one iteration to the next")
TRANSLATION = Section(report.CUSTOM, "A custom operator needs a translation")
NMS = Section(report.NMS, "Deployment 1: NMS inside the ONNX graph")
TYPES = Section(report.OPERATORS, "A runtime may not support every data type")
TOLERANCE = Section(
    report.EXPORT, "A tolerance belongs between rounding and the smallest real fault"
)
WRONG_EXPORT = Section(report.WRONG_NODE, "When the export is the suspect")
METRIC = Section(report.INT8, "Choose a metric for the quality")
REPAIR = Section(report.OWN_MODEL, "A repair must be compared with the original")
SLOW_INT8 = Section(report.PRODUCTION, "INT8 that is slower, or larger")
SETTINGS = Section(report.OWN_MODEL, "Your own model")


class Cause(NamedTuple):
    message: str
    fix: str
    section: Section

    def at(self, place: Line | str, severity: Severity = "fault") -> Finding:
        inside = place.inside if isinstance(place, Line) else ""
        message = f"{self.message} It happens inside {inside}." if inside else self.message
        fix = f'{self.fix} Read the section "{self.section.title}".'
        return Finding(severity, str(place), message, fix, self.section.chapter)
