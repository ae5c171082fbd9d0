"""Checks for 10_int8_quantization."""

import numpy as np

from ..exercises import Answer, require_close, require_equal, trying
from ._models import parse


def scale_and_zero_point(answer: Answer) -> None:
    cases = [
        ([-10, 3, 41], 0.2, 50, "There are 255 gaps, and the zero point counts the steps below 0."),
        ([10, 51], 0.2, 0, "Stretch the range to include 0."),
        ([-102, -7], 0.4, 255, "Stretch the range to include 0."),
        ([-10.7, 244.3], 1.0, 11, "Round the zero point to the nearest whole number."),
    ]
    for values, scale, zero_point, hint in cases:
        case = f"the scale and zero point for {values}"
        with trying(case):
            result = answer(np.array(values, np.float32))
        require_close(case, result, (scale, zero_point), hint, atol=1e-5)


def clipped_share(answer: Answer) -> None:
    cases = [
        ([1, 2, 3, 200], 0.5, 0, 0.25, "Divide by the scale, and return a share."),
        ([-40, -4, 0, 200], 1.0, 100, 0.25, "Add the zero point."),
        ([-9, 1], 0.5, 10, 0.5, "Values below the range are clipped too."),
        ([0, 255.2], 1.0, 0, 0, "Round first. Steps 0 and 255 themselves are in range."),
    ]
    for values, scale, zero_point, share, hint in cases:
        case = f"{values}, with scale={scale} and zero_point={zero_point}"
        with trying(case):
            result = answer(np.array(values, np.float32), scale, zero_point)
        require_close(case, result, share, hint, atol=1e-6)


def risky_concats(answer: Answer) -> None:
    steps = (
        "[two] p = Concat<axis=0>(a, b); [sum] q = Add(a, c); [three] y = Concat<axis=0>(a, b, c)"
    )
    graph = f"g (float[1] a, float[1] b, float[1] c) => (float[3] y) {{ {steps.replace(';', '')} }}"
    cases = [
        ((5, 20, 1), [], "The ratio must be more than 20."),
        ((1, 640, 5), ["two", "three"], "Return the names of the nodes."),
        ((9, 8, 0.1), ["three"], "Look at all the inputs, and at Concat nodes only."),
    ]
    for sizes, target, hint in cases:
        largest = dict(zip("abc", sizes, strict=True))
        case = f"{steps}, with {largest}"
        with trying(case):
            result = answer(parse(graph), largest | dict.fromkeys("pqy", max(sizes)))
        require_equal(case, result, target, hint)
