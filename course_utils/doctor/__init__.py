"""Examine an ONNX or OpenVINO IR file. docs/doctor.md describes the five examinations."""

from .examination import examine
from .report import Finding, Report, WrongCall

__all__ = ["Finding", "Report", "WrongCall", "examine"]
