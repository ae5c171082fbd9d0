"""Why is an output not the expected one, although the runtimes agree on it?"""

import itertools
from collections.abc import Callable, Iterator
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

UNEXPLAINED_FIX = (
    "Next experiment: make the expected outputs again, after model.eval() and from these very "
    "inputs. If they still differ, give the module to verify, which finds the line."
)
_IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]


@dataclass(frozen=True)
class UnexpectedOutput:
    patient: Patient
    trial: Trial
    output: str
    actual: np.ndarray
    expected: np.ndarray

    @property
    def index(self) -> int:
        return [port.name for port in self.patient.outputs].index(self.output)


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
    for position, axis in itertools.product(range(len(actual)), sizes):
        if actual[position] == expected[position] or sizes[axis] != expected[position]:
            continue
        larger = feed_at(feed, sizes | dict.fromkeys(twins(sizes, axis), 2 * sizes[axis]))
        reply = larger and patient.run(larger)
        if reply and reply.value[unexpected.index].shape[position] == actual[position]:
            explanation = (
                f"Its axis {position} keeps the size {actual[position]}, also when the {axis} is "
                "doubled. So that size was baked in during export."
            )
            return Cause(explanation, BAKED_FIX, BAKED_SIZE)
    return None


def _softmax(x: np.ndarray, axis: int) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


_LAST_STEPS: dict[str, Callable[[np.ndarray, int], np.ndarray]] = {
    "an L2 normalisation": lambda x, axis: x / np.linalg.norm(x, axis=axis, keepdims=True),
    "a softmax": _softmax,
    "a log_softmax": lambda x, axis: np.log(_softmax(x, axis)),
    "an argmax": lambda x, axis: x.argmax(axis),
    "a sigmoid": lambda x, _: 1 / (1 + np.exp(-x)),
}


def a_missing_last_step(unexpected: UnexpectedOutput) -> Cause | None:
    actual, expected = unexpected.actual.astype(float), unexpected.expected
    if np.unique(expected).size < 2:
        return None
    for (name, step), axis in itertools.product(_LAST_STEPS.items(), reversed(range(actual.ndim))):
        with np.errstate(all="ignore"):
            after = step(actual, axis).astype(expected.dtype)
        if agree(after, expected, unexpected.patient.precision):
            explanation = f"After {name}, it equals the expected output. The file lacks that step."
            fix = "Export a module that includes it, or apply it to the file's output yourself."
            return Cause(explanation, fix, WRONG_EXPORT)
    return None


def _other_preprocessing(array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    yield "divided by 255", array / 255
    yield "multiplied by 255", array * 255
    yield "scaled from [0, 1] to [-1, 1]", 2 * array - 1
    for axis in (axis for axis in (-3, -1) if array.ndim >= 3 and array.shape[axis] == 3):
        mean, std = np.reshape(_IMAGENET, (2, 3, *[1] * (-1 - axis)))
        yield "swapped between RGB and BGR", np.flip(array, axis)
        yield "normalised with ImageNet's mean and std", (array - mean) / std
        yield "divided by 255, and normalised as for ImageNet", (array / 255 - mean) / std


def other_preprocessing(unexpected: UnexpectedOutput) -> Cause | None:
    patient, feed, index = unexpected.patient, unexpected.trial.feed, unexpected.index
    for name in [name for name, array in feed.items() if array.dtype.kind == "f"][:2]:
        for step, changed in _other_preprocessing(feed[name]):
            reply = patient.run(feed | {name: changed.astype(feed[name].dtype, order="C")})
            if reply and agree(reply.value[index], unexpected.expected, patient.precision):
                explanation = (
                    f"With the input '{name}' {step}, the file gives the expected output. So that "
                    "output was made with other preprocessing."
                )
                fix = "Apply that step to the inputs, or export a module that includes it."
                return Cause(explanation, fix, WHOSE_FAULT, f"input '{name}'")
    return None


CAUSES = [
    a_baked_size,
    rows_in_another_order,
    a_missing_last_step,
    an_inner_tensor,
    other_preprocessing,
]


def explain_mismatch(unexpected: UnexpectedOutput) -> Cause:
    explanation = (
        "The doctor cannot tell whether the file or the expected output is wrong. Another order of "
        "rows, a missing last step and the usual changes of preprocessing do not explain it."
    )
    if len(unexpected.trial.outputs) > 1:
        explanation = f"It does so in both runtimes. {explanation}"
    unknown = Cause(explanation, UNEXPLAINED_FIX, TRIAL)
    return first_cause(CAUSES, unexpected) or unknown
