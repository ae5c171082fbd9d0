"""Two steps of many experiments: make an array of another size, and search for a boundary."""

from collections.abc import Callable, Sequence

import numpy as np


def with_shape(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The same values, cut off or stretched, so that indices and masks stay valid.

    Stretching keeps the order of the values, so padding stays at the end of its row.
    """
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis, (old, new) in enumerate(zip(array.shape, shape, strict=True)):
        if new > old:
            array = array.take(np.arange(new) * old // new, axis)
        elif new < old:
            array = array.take(np.arange(new), axis)
    return array


def boundary(holds: Callable[[int], bool], inside: int, outside: int) -> tuple[int, int]:
    """Bisect between a number for which a test holds, and one for which it does not.

    Returns two neighbours: the test holds for the first, and not for the second.
    """
    while abs(inside - outside) > 1:
        middle = (inside + outside) // 2
        if holds(middle):
            inside = middle
        else:
            outside = middle
    return inside, outside
