"""The task's own measure of a lossy model. Three common ones come ready-made."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from ...common.findings import Cause, Severity, WrongCall
from ...common.lessons import METRIC
from ..given.cases import Case
from ..given.settings import Measure
from ..job import Job
from ..verdict.ledger import Agreed, Differed, NotRun, Outcome

CallOutputs = list[np.ndarray]


def _labels(ours: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each row of class scores, whether the best class is the same."""
    if right.ndim == 0 or right.shape[-1] < 2:
        raise WrongCall(
            "quality 'labels' needs two or more class scores on the last axis of the first output, "
            f"whose shape is {list(right.shape)}. Give quality a function of your own."
        )
    return ours.argmax(-1) == right.argmax(-1)


def _ranking(ours: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each list of scores, whether the best candidate is the same."""
    if right.size < 2:
        raise WrongCall("quality 'ranking' needs the scores of several candidates from each call.")
    return _labels(ours.squeeze(), right.squeeze())


def _cosine(ours: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each vector on the last axis, its cosine with the right one."""
    ours, right = (np.atleast_1d(array).astype(float) for array in (ours, right))
    norms = np.linalg.norm(ours, axis=-1) * np.linalg.norm(right, axis=-1)
    return np.where((ours == right).all(-1), 1, (ours * right).sum(-1) / np.maximum(norms, 1e-300))


_READY_MADE = {"labels": _labels, "ranking": _ranking, "cosine": _cosine}


def _joined(calls: list[CallOutputs]) -> CallOutputs:
    """One array for each output, with the rows of all calls. Shorter rows are padded with zeros."""
    joined = []
    for arrays in zip(*calls, strict=True):
        if len(arrays) == 1:
            joined.append(arrays[0].copy())
            continue
        rows = [np.atleast_1d(array) for array in arrays]
        largest = np.max([row.shape for row in rows], axis=0)
        gaps = [[(0, 0), *((0, gap) for gap in (largest - row.shape)[1:])] for row in rows]
        joined.append(
            np.concatenate([np.pad(row, gap) for row, gap in zip(rows, gaps, strict=True)])
        )
    return joined


def measure(
    quality: Callable[..., float] | Measure, ours: list[CallOutputs], right: list[CallOutputs]
) -> float:
    """Each list has the outputs of one call for each dict of other_inputs."""
    if isinstance(quality, str):
        pairs = [(one[0], other[0]) for one, other in zip(ours, right, strict=True)]
        if any(one.shape != other.shape or np.isnan(one).any() for one, other in pairs):
            return 0.0
        return float(np.concatenate([_READY_MADE[quality](*pair).ravel() for pair in pairs]).mean())
    try:
        return float(quality(_joined(ours), _joined(right)))
    except Exception as error:
        raise WrongCall(
            f"quality raised {type(error).__name__}: {error}. It gets two lists of arrays, the "
            "lossy model's outputs and the right ones, and must return one number."
        ) from error


def _constants(arrays: list[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Answers for one output that ignore the input: zeros, a mean, and the commonest best class."""
    yield [np.zeros_like(array) for array in arrays]
    shapes = np.array([array.shape for array in arrays])
    wide = [axis for axis in range(arrays[0].ndim) if shapes[:, axis].max() > 1]
    # The first of several axes counts the samples, and a constant is the same for all of them.
    axes = [axis for axis in wide if axis > 0] or wide
    for axis in axes if shapes.all() else []:
        longest = shapes[:, axis].max()
        rows = np.concatenate(
            [_rows_along(array, axis, longest, array.min()) for array in arrays]
        ).astype(float)
        commonest = np.bincount(rows.argmax(1)).argmax()
        for row in (rows.mean(0), rows[rows.argmax(1) == commonest].mean(0)):
            yield [_repeated(row, array, axis) for array in arrays]


def _rows_along(array: np.ndarray, axis: int, length: int, filler: float) -> np.ndarray:
    rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
    return np.pad(rows, [(0, 0), (0, length - rows.shape[1])], constant_values=filler)


def _repeated(row: np.ndarray, like: np.ndarray, axis: int) -> np.ndarray:
    shape = [size if place == axis else 1 for place, size in enumerate(like.shape)]
    return np.broadcast_to(row[: like.shape[axis]].reshape(shape), like.shape).astype(like.dtype)


def of_a_constant(quality: Callable[..., float] | Measure, right: list[CallOutputs]) -> float:
    """The best quality that an answer reaches without looking at the input."""
    for_each_output = [list(_constants(list(arrays))) for arrays in zip(*right, strict=True)]
    scores = [-math.inf]
    for number in range(max(map(len, for_each_output))):
        outputs = [kinds[number % len(kinds)] for kinds in for_each_output]
        # A measure such as a correlation may be undefined for a constant. Then that fails it.
        with suppress(WrongCall), warnings.catch_warnings(action="ignore"):
            scores.append(measure(quality, list(map(list, zip(*outputs, strict=True))), right))
    return max(score for score in scores if not math.isnan(score))


def score_of(job: Job, cases: list[Case], ours: list[CallOutputs]) -> float:
    assert job.settings.quality
    right = [list(case.truth.values()) for case in cases]
    return job.watchdog.run("quality", partial(measure, job.settings.quality, ours, right))


def constant_score(job: Job) -> float:
    assert job.settings.quality
    right = [list(case.truth.values()) for case in job.others]
    return job.watchdog.run("quality", partial(of_a_constant, job.settings.quality, right))


def judged(job: Job, name: str, score: float, fix: str, *, is_needed: bool = True) -> Outcome:
    """For a score on all of other_inputs. It counts only if a constant answer fails."""
    least = job.settings.min_quality
    assert least is not None
    told = f"{name} has the quality {score:.3f}, and needs {least}"
    if not score >= least:
        severity: Severity = "fault" if is_needed else "note"
        return Differed([Cause(f"{told}.", fix, METRIC).at(name, severity)], is_needed)

    if (constant := constant_score(job)) < least:
        return Agreed(told)
    because = (
        f"An answer that ignores the input reaches {constant:.3f} too, so the quality "
        f"{score:.3f} proves nothing."
    )
    fix = (
        "It must not be shipped. Give other_inputs whose answers differ, raise min_quality, or "
        "write a measure that leaves out padding and the commonest label."
    )
    return NotRun(because, [Cause(because, fix, METRIC).at(name, "note")], is_needed)
