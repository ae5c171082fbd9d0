"""Why is an output not the expected one, although the runtimes agree on it?"""

import itertools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ...common.findings import Cause
from ...common.lessons import BAKED_SIZE, TRIAL, WHOSE_FAULT, WRONG_EXPORT
from ..naming import label, labels
from ..patient import Patient, Trial
from ..probes.baked import BAKED_FIX
from ..probes.locate import CouldNotRun, NodeSearch
from ..probes.sizes import feed_at, sizes_in, twins
from ..tolerance import agree
from . import first_cause


@dataclass(frozen=True)
class UnexpectedOutput:
    patient: Patient
    trial: Trial
    output: str
    actual: np.ndarray
    expected: np.ndarray


def rows_in_another_order(unexpected: UnexpectedOutput) -> Cause | None:
    """Give each expected row the nearest actual one, and see whether that is a permutation."""
    actual, expected = unexpected.actual, unexpected.expected
    if actual.shape != expected.shape or actual.ndim == 0 or not 1 < len(actual) <= 5000:
        return None
    ours, theirs = (one.reshape(len(one), -1)[:, :256].astype(float) for one in (actual, expected))
    order: list[int] = []
    for row in theirs:
        distances = np.abs(ours - row).sum(axis=1)
        distances[order] = np.inf
        order.append(int(distances.argmin()))
    if not agree(actual[order], expected, unexpected.patient.precision):
        return None
    explanation = "It has the expected rows, but in another order."
    fix = (
        "Take the inputs and the expected outputs from one and the same batch: a loader with "
        "shuffle=True changes the order each time. If they do belong together, look for a sort in "
        "the model that is not undone."
    )
    return Cause(explanation, fix, WHOSE_FAULT)


def an_inner_tensor(unexpected: UnexpectedOutput) -> Cause | None:
    patient = unexpected.patient
    if patient.model is None or np.unique(unexpected.expected).size < 2:
        return None
    search = NodeSearch.of(patient, unexpected.trial.feed, unexpected.output)
    with suppress(CouldNotRun):
        for nodes, known in search.windows():
            for node in nodes:
                made = (known[name] for name in node.output if name in known)
                if any(agree(array, unexpected.expected, patient.precision) for array in made):
                    readers = [one for one in search.nodes if {*one.input} & {*node.output}]
                    explanation = (
                        f"The expected output equals an inner tensor, the result of {label(node)}. "
                        f"The file has extra steps after it, from {labels(readers[:2])} on."
                    )
                    fix = (
                        "Export the model with the options that gave the expected outputs, or add "
                        "those last steps, such as a softmax, to the expected outputs too."
                    )
                    return Cause(explanation, fix, WRONG_EXPORT)
    return None


def a_baked_size(unexpected: UnexpectedOutput) -> Cause | None:
    """An axis should be as long as a dynamic one. Does it keep its size when that one changes?"""
    patient, feed = unexpected.patient, unexpected.trial.feed
    actual, expected = unexpected.actual.shape, unexpected.expected.shape
    if len(actual) != len(expected):
        return None
    sizes = sizes_in(patient, feed)
    index = [port.name for port in patient.outputs].index(unexpected.output)
    for position, axis in itertools.product(range(len(actual)), sizes):
        if actual[position] == expected[position] or sizes[axis] != expected[position]:
            continue
        larger = feed_at(feed, sizes | dict.fromkeys(twins(sizes, axis), 2 * sizes[axis]))
        reply = larger and patient.run(larger)
        if reply and reply.value[index].shape[position] == actual[position]:
            explanation = (
                f"Its axis {position} keeps the size {actual[position]}, also when the {axis} is "
                "doubled. So that size was baked in during export."
            )
            return Cause(explanation, BAKED_FIX, BAKED_SIZE)
    return None


CAUSES = [a_baked_size, rows_in_another_order, an_inner_tensor]


def explain_mismatch(unexpected: UnexpectedOutput) -> Cause:
    both = "It does so in both runtimes, so no single runtime is at fault."
    fix = (
        "Next experiment: compare on the example that it was exported with. If that agrees, "
        "look for a Python if or loop that was frozen, which means decided during export. "
        "If not, look for an attribute that was lost or changed, for other preprocessing, "
        "or for expected outputs from a model in training mode."
    )
    unknown = Cause(both if len(unexpected.trial.outputs) > 1 else "", fix, TRIAL)
    return first_cause(CAUSES, unexpected) or unknown
