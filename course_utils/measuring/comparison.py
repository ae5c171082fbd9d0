"""Insist that two outputs agree, or differ. Chapter 03 explains how to choose a tolerance."""

from onnx_verify.common.comparison import compare


def expect_close(
    what: str, actual: object, expected: object, *, atol: float, rtol: float = 0.0
) -> None:
    """Print that two outputs agree, or raise AssertionError."""
    result = compare(actual, expected, atol=atol, rtol=rtol)
    if not result:
        raise AssertionError(f"{what}: should agree, but {result}")
    print(f"{what}: {result}")


def expect_different(
    what: str, actual: object, expected: object, *, atol: float, rtol: float = 0.0
) -> None:
    """Print that two outputs differ, as a lesson says they do, or raise AssertionError."""
    result = compare(actual, expected, atol=atol, rtol=rtol)
    if result:
        raise AssertionError(f"{what}: should differ, but {result}")
    print(f"{what}: {result.outcome()}")  # the difference is the lesson, so no advice follows
