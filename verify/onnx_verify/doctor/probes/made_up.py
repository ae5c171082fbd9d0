"""Make up inputs that the model accepts: safe values, and sizes that fit together."""

import math
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from ...common.child import Feed, Reply
from ..limits import MAX_INPUT_BYTES, require_within
from ..patient import Patient, Port
from .inputs import table_sizes
from .sizes import AxisSizes, DynamicAxis, GaveUp, SizeTrials, dynamic_axes, twins

# A batch size, the side of a picture, and the length of any other axis. The likeliest come first.
_GUESSES = [(1, 224, 16), (2, 224, 16), (1, 32, 4), (1, 256, 64), (1, 8, 1)]
_GUESSES += [(1, side, 128) for side in (28, 48, 64, 96, 112, 128, 299, 384, 512)]
_GUESSES += [(1, 640, 16000)]
_MOST_SEARCHED_BYTES = 2**23  # a search makes many runs, so each must be quick


def made_up_values(patient: Patient, shapes: dict[str, tuple[int, ...]], seed: int = 0) -> Feed:
    """Numbers are small and positive, and indices are within their tables."""
    tables = table_sizes(patient)

    def values(port: Port) -> np.ndarray:
        shape = shapes[port.name]
        random = np.random.default_rng([*port.name.encode(), seed])
        if port.name in tables or port.dtype == "uint8":
            size = tables[port.name][0] if port.name in tables else 256
            return random.integers(0, max(size, 1), shape, dtype=np.int32).astype(port.dtype)
        if np.dtype(port.dtype).kind == "f":
            return np.asarray(0.1 + 0.8 * random.random(shape, dtype=np.float32), port.dtype)
        return np.ones(shape, port.dtype)  # safe as a mask, a count, a divisor and nearly any index

    return {port.name: values(port) for port in patient.inputs}


def _shapes(patient: Patient, sizes: AxisSizes) -> dict[str, tuple[int, ...]]:
    at = {place: size for axis, size in sizes.items() for place in axis.places}
    shapes = {}
    for port in patient.inputs:
        declared = enumerate([1] if port.shape is None else port.shape)
        shapes[port.name] = tuple(
            n if isinstance(n, int) else at[port.name, i] for i, n in declared
        )
    return shapes


def _bytes(patient: Patient, sizes: AxisSizes) -> int:
    shapes = _shapes(patient, sizes)
    return sum(math.prod(shapes[p.name]) * np.dtype(p.dtype).itemsize for p in patient.inputs)


def _guess_size(port: Port, axis: DynamicAxis, batch: int, side: int, length: int) -> int:
    shape = port.shape or []
    if axis.is_named_as_batch:
        return batch
    if axis.position == 0:
        has_batch_elsewhere = any("batch" in str(size).lower() for size in shape)
        return length if has_batch_elsewhere else batch
    # A cache of keys and values has four axes too, but its last one is fixed.
    channels_last = len(shape) == 4 and shape[3] in (1, 3, 4)
    is_picture = len(shape) == 4 and (channels_last or not isinstance(shape[3], int))
    if is_picture and axis.position == 1 and not channels_last:
        return 3
    return side if is_picture else length


def _value_of_formula(name: str, known: dict[str, int]) -> int | None:
    """The exporter calls a dependent axis by its formula, such as `past + tokens` or `2*frames`."""
    terms = [[factor.strip() for factor in term.split("*")] for term in name.split("+")]
    factors = [factor for term in terms for factor in term]
    if len(factors) < 2 or not all(f in known or f.isdecimal() for f in factors):
        return None
    return sum(math.prod(known[f] if f in known else int(f) for f in term) for term in terms)


def _guesses(patient: Patient, axes: list[DynamicAxis]) -> Iterator[AxisSizes]:
    ports = {port.name: port for port in patient.inputs}
    for guess in _GUESSES:
        sizes = {axis: _guess_size(ports[axis.input], axis, *guess) for axis in axes}
        known = {axis.name: size for axis, size in sizes.items()}
        yield {axis: _value_of_formula(axis.name, known) or size for axis, size in sizes.items()}


def masks_first(patient: Patient, axes: Iterable[DynamicAxis]) -> list[DynamicAxis]:
    """The axes in the order in which they are likely to depend on other axes."""
    ports = {port.name: port for port in patient.inputs}

    def order(axis: DynamicAxis) -> tuple[bool, bool, int]:
        rank = len(ports[axis.input].shape or [])
        return axis.position == 0, "mask" not in axis.input.lower(), rank

    return sorted(axes, key=order)


def _corrections(patient: Patient, sizes: AxisSizes, error: str) -> Iterator[AxisSizes]:
    """Sizes that differ from the failed ones in one axis, or in one group of twins."""
    # The size that a node wanted is often in its error, or half of it after a stride of 2.
    quoted = [int(n) for n in dict.fromkeys(re.findall(r"(?<![\w.])\d{1,6}\b", error))]
    quoted = [n for n in quoted if n > 1][:6]
    sums = sorted({a + b for a in sizes.values() for b in sizes.values()}, reverse=True)[:6]
    for size in dict.fromkeys([*sums, *quoted, *(2 * n for n in quoted)]):
        for axis in masks_first(patient, sizes)[:6]:
            yield sizes | {axis: size}
            yield sizes | dict.fromkeys(twins(sizes, axis), size)


def search_sizes(trials: SizeTrials, axes: list[DynamicAxis]) -> AxisSizes | None:
    """Try each guess. Whenever a new node fails, first try to correct the sizes for that node."""
    patient = trials.patient
    failed_at = set()
    waiting = deque(_guesses(patient, axes))
    most_bytes = max(_MOST_SEARCHED_BYTES, 8 * _bytes(patient, waiting[0]))
    with suppress(GaveUp):
        while waiting:
            sizes = waiting.popleft()
            if _bytes(patient, sizes) > min(most_bytes, MAX_INPUT_BYTES):
                continue
            if attempt := trials.attempt(sizes):
                return sizes
            if (place := patient.where(attempt.error)) not in failed_at:
                failed_at.add(place)
                patient.runner.say("searching for sizes that it accepts")
                waiting.extendleft(reversed(list(_corrections(patient, sizes, attempt.error))))
    return None


def _feed(patient: Patient, sizes: AxisSizes) -> Feed:
    return made_up_values(patient, _shapes(patient, sizes))


def _gives_nan(reply: Reply) -> bool:
    return any(np.isnan(output).any() for output in reply.value or [])


def make_up_inputs(patient: Patient) -> tuple[Feed, Reply]:
    """Inputs with which the model runs, and its reply; or the first guess and its error."""
    axes = dynamic_axes(patient)
    sizes = next(_guesses(patient, axes))
    where = ", ".join(f"input '{port.name}'" for port in patient.inputs)
    require_within(where, "bytes of input", _bytes(patient, sizes), MAX_INPUT_BYTES)
    feed = _feed(patient, sizes)
    reply = patient.run(feed)

    if not reply and not reply.died and axes:
        trials = SizeTrials(patient, lambda sizes: _feed(patient, sizes))
        if found := search_sizes(trials, axes):
            feed = _feed(patient, found)
            reply = patient.run(feed)

    # In some masks, such as PyTorch's key_padding_mask, True means "hide this position".
    masks = {name: np.asarray(~array) for name, array in feed.items() if array.dtype == bool}
    if masks and _gives_nan(reply) and (unmasked := patient.run(feed | masks)):
        return feed | masks, unmasked
    return feed, reply
