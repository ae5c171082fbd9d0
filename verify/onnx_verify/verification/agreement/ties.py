"""An object detector sorts its rows by score. Where scores are equal, rounding decides the order.

Its outputs, such as boxes, labels and scores, are then the columns of one table. Tied rows of that
table may change places, and are put back before the outputs are compared.
"""

import numpy as np

_SAME_SCORE = 1e-5  # the relative difference up to which two scores are tied
_MOST_ROWS = 2000  # the time for matching grows with their square
_MOST_VALUES = 16  # of a row in one output. They are enough to recognise the row.


def _are_descending_scores(array: np.ndarray) -> bool:
    if array.ndim != 1 or array.dtype.kind != "f" or not 1 < len(array) <= _MOST_ROWS:
        return False
    return bool(array[0] != array[-1]) and not (np.diff(array) > 0).any()


def _as_table(columns: list[np.ndarray]) -> np.ndarray:
    """The outputs side by side, with one row for each detection."""
    parts = [column.reshape(len(column), -1)[:, :_MOST_VALUES] for column in columns]
    return np.hstack(parts).astype(float)


def _matching_order(ours: np.ndarray, right: np.ndarray, scores: np.ndarray) -> list[int]:
    """For each right row, the nearest of our rows that has the same score and is still free.

    If all of those are taken, any free row serves, and the comparison will show the difference.
    """
    is_free = np.ones(len(scores), bool)
    order = []
    for row, score in zip(right, scores, strict=True):
        is_tied = is_free & np.isclose(scores, score, rtol=_SAME_SCORE, atol=0)
        candidates = np.flatnonzero(is_tied if is_tied.any() else is_free)
        distances = np.abs(ours[candidates] - row).sum(axis=1)
        order.append(candidates[distances.argmin()])
        is_free[order[-1]] = False
    return order


def with_ties_in_order(outputs: list[np.ndarray], truth: list[np.ndarray]) -> list[np.ndarray]:
    """The outputs, with tied rows in the order that they have in the truth."""
    outputs = list(outputs)
    for scores in filter(_are_descending_scores, truth):
        columns = [
            place
            for place, (ours, right) in enumerate(zip(outputs, truth, strict=True))
            if ours.shape == right.shape and right.shape[:1] == scores.shape
        ]
        if len(columns) < 2:  # the scores alone
            continue
        our_table = _as_table([outputs[place] for place in columns])
        right_table = _as_table([truth[place] for place in columns])
        order = _matching_order(our_table, right_table, scores)
        for place in columns:
            outputs[place] = outputs[place][order]
    return outputs
