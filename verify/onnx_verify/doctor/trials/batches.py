"""Does a sample's result depend on the rest of its batch, and does each output follow it?"""

from contextlib import suppress

import numpy as np

from ...common.child import Feed
from ...common.findings import Finding
from ...common.lessons import BAKED_SIZE, TRIAL
from ..naming import label
from ..patient import Patient, Trial
from ..probes.baked import BAKED_FIX
from ..probes.locate import CouldNotRun, NodeSearch
from ..probes.made_up import made_up_values
from ..probes.sizes import Attempt, DynamicAxis, feed_at
from ..tolerance import agree
from .output_shapes import followed_axis

_LARGEST_EXAMPLE = 64  # a longer first axis is hardly the batch of an export's example


def batch_axis(runs: list[Attempt]) -> DynamicAxis | None:
    """The axis that is named as the batch, or else a first axis; if it took another size."""
    start = runs[0].sizes
    candidates = [axis for axis in start if axis.is_named_as_batch]
    candidates = candidates or [axis for axis in start if axis.position == 0]
    changed = (axis for axis in candidates if any(run.sizes[axis] != start[axis] for run in runs))
    return next(changed, None)


def outputs_that_may_keep_a_batch(
    patient: Patient, trial: Trial, runs: list[Attempt], axis: DynamicAxis
) -> list[Finding]:
    """An exporter that makes an output a constant also declares the example's size for it."""
    outputs, findings = range(len(patient.outputs)), []
    is_batch = axis.is_named_as_batch and any(followed_axis(runs, n, 0) == axis for n in outputs)
    for output in outputs if is_batch else ():  # a first axis with another name may be time
        shape, *others = {tuple(run.output_shapes[output]) for run in runs}
        if others or len(shape) < 2 or shape[0] > _LARGEST_EXAMPLE:
            continue
        if not trial.expected or runs[0].sizes[axis] == shape[0]:
            message = (
                f"It keeps the shape {list(shape)} when the {axis} changes, and other outputs "
                f"follow that axis. Unless that is meant, a batch of {shape[0]} was baked in."
            )
            fix = f"Give expected outputs for another batch size. If they differ: {BAKED_FIX}"
            where = f"output '{patient.outputs[output].name}'"
            findings.append(Finding("note", where, message, fix, BAKED_SIZE))
    return findings[:3]


def _with_other_sample(patient: Patient, feed: Feed, axis: DynamicAxis, sample: int) -> Feed:
    """A copy in which one sample has other values. Masks and lengths stay valid."""
    other = made_up_values(patient, {name: array.shape for name, array in feed.items()}, seed=1)
    changed = dict(feed)
    for name, position in axis.places:
        changed[name] = feed[name].copy()
        replacement = np.moveaxis(other[name], position, 0)[sample]
        np.moveaxis(changed[name], position, 0)[sample] = replacement
    return changed


def _first_mixing_node(patient: Patient, feeds: list[Feed], output: str, kept: int) -> str:
    """The first tensor in which the kept sample changed, whichever axis holds the samples."""
    if patient.model is None:
        return ""

    def is_mixed(before: np.ndarray, after: np.ndarray) -> bool:
        if before.shape != after.shape or not before.size or np.array_equal(before, after):
            return False
        sizes = enumerate(before.shape)
        pairs = ((before.take(kept, i), after.take(kept, i)) for i, size in sizes if size > 1)
        return not any(agree(a, b, patient.precision) for a, b in pairs)

    first, second = (NodeSearch.of(patient, feed, output).windows() for feed in feeds)
    with suppress(CouldNotRun):
        for (nodes, before), (_, after) in zip(first, second, strict=False):
            for node in nodes:
                if any(is_mixed(before[n], after[n]) for n in node.output if n in before):
                    return label(node)
    return ""


def _finding(axis: DynamicAxis, where: str, output: str) -> Finding:
    message = (
        f"When one sample along the {axis} was changed, the output '{output}' changed for "
        "another sample too. So a result depends on the other samples in its batch."
    )
    fix = (
        "Look for a softmax, a mean or a normalisation over the batch axis, for a Reshape that "
        "should be a Transpose, or for a missing batch_first=True. Until then, run one sample "
        "at a time."
    )
    if not axis.is_named_as_batch:
        message += " If this axis is not a batch, but time for example, that is as it should be."
    # A note, because the original model may do the same on purpose.
    return Finding("note", where, message, fix, TRIAL)


def check_batch(
    patient: Patient, trial: Trial, runs: list[Attempt], axis: DynamicAxis
) -> list[Finding] | None:
    """Change the first sample and watch the last, then the other way round. None: not examined."""
    by_size = sorted(runs, key=lambda run: run.sizes[axis])
    sizes = next(run.sizes for run in by_size if run.sizes[axis] > 1)
    positions = {}  # of the batch axis, in each output that has exactly one
    for output, shape in enumerate(runs[0].output_shapes):
        found = [i for i in range(len(shape)) if followed_axis(runs, output, i) == axis]
        if len(found) == 1:
            positions[output] = found[0]
    feed = feed_at(trial.feed, sizes)
    if not (positions and feed and (before := patient.run(feed))):
        return None

    for changed, kept in ((0, -1), (-1, 0)):
        other = _with_other_sample(patient, feed, axis, changed)
        if not (after := patient.run(other)):
            return None
        for output, position in positions.items():
            a, b = (reply.value[output].take(kept, position) for reply in (before, after))
            if a.shape == b.shape and not agree(a, b, patient.precision):
                name = patient.outputs[output].name
                node = _first_mixing_node(patient, [feed, other], name, kept)
                return [_finding(axis, node or f"output '{name}'", name)]
    return []
