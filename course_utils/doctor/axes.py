"""Examination 4: is each dynamic axis really dynamic, and do the outputs have their shapes?"""

from collections.abc import Iterator

import numpy as np

from .limits import MAX_INPUT_BYTES
from .patient import Patient
from .report import FORMAT, PITFALLS, Finding, Severity
from .runner import Feed, Reply
from .structure import blamed, constants, few_values, label

Places = list[tuple[str, int]]  # an input's name, and one of its axes
_FIX = "Use x.shape[0] or flatten in place of len(x) or a number, or declare the axis as fixed."


def dynamic_axes(patient: Patient) -> dict[str, Places]:
    axes: dict[str, Places] = {}
    for port in patient.inputs:
        for axis, size in enumerate(port.shape or []):
            if not isinstance(size, int):
                axes.setdefault(size or f"{port.name}[{axis}]", []).append((port.name, axis))
    return axes


def _resized(feed: Feed, sizes: dict[tuple[str, int], int]) -> Feed | None:
    """The same values repeated or cut off, so that they stay as valid as they were."""
    feed = dict(feed)
    for (name, axis), size in sizes.items():
        now = feed[name].shape[axis]
        if not now or not size or feed[name].nbytes * size / now > MAX_INPUT_BYTES:
            return None
        feed[name] = feed[name].take(np.arange(size), axis, mode="wrap")
    return feed


def _other_feeds(feed: Feed, own: Places, axes: dict[str, Places]) -> Iterator[Feed]:
    """Strides want multiples, tables have an end, and some axes only move with others."""
    now = {
        (name, axis): feed[name].shape[axis] for places in axes.values() for name, axis in places
    }
    size = now[own[0]]
    twins = [place for place in now if now[place] == size]
    plans = [dict.fromkeys(own, 2 * size), dict.fromkeys(twins, 2 * size)]
    plans += [{place: 2 * now[place] for place in now}]
    plans += [dict.fromkeys(group, n) for n in (size + 1, size // 2, 1) for group in (own, twins)]
    for number, plan in enumerate(plans):
        if plan not in plans[:number] and plan[own[0]] != size and (other := _resized(feed, plan)):
            yield other


def _misdeclared(patient: Patient, feed: Feed, outputs: list[np.ndarray], symbol: str = "") -> str:
    """Describe an output whose shape contradicts a declared number, or else the given symbol."""
    places = dynamic_axes(patient).get(symbol, [])
    size = next((feed[name].shape[axis] for name, axis in places), None)
    for port, array in zip(patient.outputs, outputs, strict=True):
        pairs = zip(port.shape or [], array.shape, strict=False)
        if any(a == symbol and b != size for a, b in pairs) or not port.fits(array.shape):
            at = patient.runtimes[0] + (f" with {symbol} = {size}" if symbol else "")
            shapes = f"{list(array.shape)}, declared {port.shape_text}"
            return f"In {at}, the output '{port.name}' is {shapes}."
    return ""


def _baked_reshapes(patient: Patient, axis: int) -> str:
    if patient.model is None:
        return ""
    stored, found = constants(patient.model), []
    for node in patient.model.graph.node:
        target = few_values(stored.get(node.input[-1])) if node.op_type == "Reshape" else []
        if len(target) > axis and target[axis] > 0:
            found.append(f"{label(node)} with the fixed target {target}")
    return ", ".join(found[:3])


def _refusal(patient: Patient, where: str, own: Places, reply: Reply) -> Finding:
    channels = own[0][1] == 1 and any(
        n.op_type == "Conv" for n in blamed(patient.model, reply.error)
    )
    # A short list of whole numbers may hold sizes, which we did not change to match.
    holds_sizes = any(
        "int" in p.dtype and len(p.shape or []) < 2 and p.name != own[0][0] for p in patient.inputs
    )
    unsure = channels or holds_sizes or (reply.died and "crashed" not in reply.error)
    severity: Severity = "note" if unsure else "fault"
    message = (
        f"The {where} is declared dynamic, but no other size that was tried works: {reply.error}"
    )
    return Finding(severity, patient.where(reply.error), message, _FIX, PITFALLS)


def check_axes(
    patient: Patient, feed: Feed, outputs: list[np.ndarray]
) -> tuple[list[Finding], Feed | None]:
    """The findings, and inputs of a second size that worked."""
    findings, second, axes = [], None, dynamic_axes(patient)
    for symbol, own in axes.items():
        where, replies = f"axis '{symbol}' of input '{own[0][0]}'", []
        patient.runner.say(f"trying another size for {where!a}")
        verdicts = [_misdeclared(patient, feed, outputs, symbol)]
        for other in _other_feeds(feed, own, axes):
            replies.append(reply := patient.run(other))
            if reply:
                second = second or other
                verdicts.append(_misdeclared(patient, other, reply.value, symbol))
            if reply.died or (reply and not all(verdicts)):
                break
        given, axis = feed[own[0][0]], own[0][1]
        suspects = _baked_reshapes(patient, axis)
        if replies and not any(replies):
            findings.append(_refusal(patient, where, own, replies[0]))
        elif any(verdicts) and not all(verdicts):
            message = f"{max(verdicts)} A size is baked in behind the dynamic {where}."
            findings.append(Finding("fault", suspects or where, message, _FIX, PITFALLS))
        elif any(verdicts):
            fix = "Unless another finding explains it, correct the output's declared shape."
            findings.append(Finding("note", where, verdicts[0], fix, FORMAT))
        elif replies and suspects and _merges_samples(outputs, replies[-1], given, axis):
            message = f"When the {where} changes, an output changes in another axis."
            is_batch = "batch" in symbol.lower() or symbol.lower() in ("b", "n", "bs")
            is_batch = is_batch and given.ndim > 1
            message += " The samples are merged or split." if is_batch else " Is that meant?"
            findings.append(
                Finding("fault" if is_batch else "note", suspects, message, _FIX, PITFALLS)
            )
    if not findings and (wrong := _misdeclared(patient, feed, outputs)):
        fix = "Unless another finding explains it, correct the output's declared shape."
        findings.append(Finding("note", patient.name, wrong, fix, FORMAT))
    return findings, second


def _merges_samples(outputs: list[np.ndarray], other: Reply, batch: np.ndarray, axis: int) -> bool:
    """Has an output changed, though none has the batch as an axis?"""
    pairs = list(zip(outputs, other.value or outputs, strict=True))
    changed = [(a, b) for a, b in pairs if a.shape != b.shape]
    # As in [sequence, batch, features], the batch may just have moved to another axis.
    moved = any(
        m == len(batch) != n for a, b in changed for m, n in zip(a.shape, b.shape, strict=False)
    )
    first_size_kept = all(a.shape[:1] == b.shape[:1] for a, b in changed)
    return axis == 0 and bool(changed) and first_size_kept and not moved
