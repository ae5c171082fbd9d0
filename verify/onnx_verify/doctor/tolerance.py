"""When two arrays count as different, for a model that we know nothing about.

A small value may be the difference of large ones, and then it carries their rounding errors. So
the tolerance must grow with the array's largest value. But one array may also hold unrelated
fields, such as coordinates up to 640 and scores up to 1, and the large ones must not excuse the
small ones. `_seen_rounding` and `_field_scales` tell the two cases apart.
"""

from typing import Literal, NamedTuple

import numpy as np

Precision = Literal["float32", "float16", "int8"]


class Tolerance(NamedTuple):
    """The shares that a difference may have."""

    of_value: float
    of_largest: float
    of_field: float


TOLERANCES = {"float32": Tolerance(1e-3, 2e-4, 0.01), "float16": Tolerance(1e-2, 1e-2, 0.1)}
QUANTIZED = 0.15  # of the largest value. It finds broken nodes; `answers` judges the rest.
NEAR = 5  # up to this many tolerances, rounding along a deep graph is a possible cause
SMALL_FIELD = 0.1  # of the other fields
_FEWEST_IN_FIELD = 4  # different values; fewer may all be near zero by chance
_FEW_FIELDS = 32
_ZERO = 1e-5  # of the largest value; a field below it may be nothing but rounding errors
_UNSEEN = 10  # how far a rounding error may exceed those that were seen


def along_other_axes(array: np.ndarray, axis: int) -> tuple[int, ...]:
    """A field is one position on one axis, such as a column. It runs along all the other axes."""
    return tuple(other for other in range(array.ndim) if other != axis)


def _seen_rounding(gaps: np.ndarray, sizes: np.ndarray, precision: Precision) -> float:
    """The largest error among the values that are right, beyond their own last digit."""
    right = gaps <= TOLERANCES[precision].of_value * sizes
    return float((gaps - np.finfo(precision).eps * sizes).max(where=right, initial=0))


def _are_small(largest: np.ndarray, widest: float) -> np.ndarray:
    """Which fields, each given by its largest value, stay small while another varies widely?"""
    is_small = (largest > _ZERO * largest.max()) & (largest < SMALL_FIELD * widest)
    if largest.size <= _FEW_FIELDS:
        return is_small
    # Of many channels, some are small by chance. Fields of another kind lie below a clear gap.
    ordered = np.sort(largest)
    below_a_gap = ordered[:-1][ordered[:-1] < SMALL_FIELD * ordered[1:]]
    return is_small & (largest <= below_a_gap.max(initial=0))


def _field_scales(expected: np.ndarray) -> np.ndarray:
    """For each value in a small field, that field's largest value. Infinity for the others."""
    scales = np.full(expected.shape, np.inf)
    sizes = np.abs(expected)
    for axis in range(expected.ndim):
        others = along_other_axes(expected, axis)
        largest = sizes.max(others)
        is_small = _are_small(largest, np.ptp(expected, others).max())
        fields, their_scales = np.moveaxis(expected, axis, 0), np.moveaxis(scales, axis, 0)
        in_use = np.count_nonzero(fields.any(0))  # rows of padding do not count
        for place in np.flatnonzero(is_small):
            # After a ReLU, a channel that is mostly zero is small only because it was cut off.
            values = fields[place][fields[place] != 0]
            if values.size > in_use / 2 and np.unique(values).size >= _FEWEST_IN_FIELD:
                their_scales[place] = np.minimum(their_scales[place], largest[place])
    return scales


def _allowed(gaps: np.ndarray, expected: np.ndarray, precision: Precision) -> np.ndarray | float:
    sizes = np.abs(expected)
    largest = sizes.max()
    if precision == "int8":
        return QUANTIZED * largest
    shares = TOLERANCES[precision]
    # Values above 1 widen the tolerance only as far as the array really shows rounding errors.
    seen = max(shares.of_largest, _UNSEEN * _seen_rounding(gaps, sizes, precision))
    in_array = min(shares.of_largest * largest, seen)
    in_field = shares.of_field * _field_scales(expected)
    return shares.of_value * sizes + np.minimum(in_array, in_field)


def _distances(actual: np.ndarray, expected: np.ndarray, precision: Precision) -> np.ndarray:
    """Each value's difference, in units of its tolerance."""
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    if same.all():
        return np.zeros(same.shape)
    with np.errstate(all="ignore"):
        gaps = np.where(same, 0, np.abs(actual.astype(float) - expected))
        if expected.dtype.kind != "f" and actual.dtype.kind != "f":
            is_one_step = (gaps == 1) & (expected.dtype.name in ("int8", "uint8"))
            return np.where(same | is_one_step, gaps, np.inf)
        finite = np.where(np.isfinite(expected), expected, 0).astype(float)
        floor = 1e-300 if actual.dtype == expected.dtype == np.float64 else 1e-6
        distances = gaps / (_allowed(gaps, finite, precision) + floor)
    return np.nan_to_num(distances, nan=np.inf, posinf=np.inf)


def tolerances_apart(actual: np.ndarray, expected: np.ndarray, precision: Precision) -> float:
    """The largest difference, in units of the tolerance. Above 1, the arrays differ."""
    if actual.shape != expected.shape:
        return np.inf
    return float(_distances(actual, expected, precision).max(initial=0))


def agree(actual: np.ndarray, expected: np.ndarray, precision: Precision) -> bool:
    return tolerances_apart(actual, expected, precision) <= 1


def difference_text(actual: np.ndarray, expected: np.ndarray) -> str:
    if actual.shape != expected.shape:
        return f"shape {list(actual.shape)} against {list(expected.shape)}"
    with np.errstate(all="ignore"):
        gaps = np.abs(actual.astype(float) - expected)[actual != expected]
    return f"largest difference {gaps.max(initial=0):.2g}"


def worst_value_text(actual: np.ndarray, expected: np.ndarray, precision: Precision) -> str:
    """The value that is furthest beyond its tolerance. It need not have the largest difference."""
    if actual.shape != expected.shape:
        return difference_text(actual, expected)
    place = np.unravel_index(_distances(actual, expected, precision).argmax(), actual.shape)
    return f"at {[*map(int, place)]}, {actual[place]:.5g} in place of {expected[place]:.5g}"
