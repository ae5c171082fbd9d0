"""Do the outputs have their declared shapes, at every size that was run?"""

from collections.abc import Iterator

from ...common.findings import Finding
from ...common.lessons import BAKED_SIZE, GRAPH_EDITS
from ..patient import Patient
from ..probes.baked import BAKED_FIX, fixed_reshapes
from ..probes.sizes import Attempt, DynamicAxis


def followed_axis(runs: list[Attempt], output: int, position: int) -> DynamicAxis | None:
    """The input axis whose size this axis of an output had in every run, as both changed."""
    if any(len(run.output_shapes[output]) <= position for run in runs):
        return None
    sizes = [run.output_shapes[output][position] for run in runs]
    followed = (axis for axis in runs[0].sizes if [run.sizes[axis] for run in runs] == sizes)
    return next(followed, None) if len(set(sizes)) > 1 else None


def _stays_fixed(patient: Patient, runs: list[Attempt], output: int) -> Iterator[Finding]:
    """An axis is declared to follow an input's, and keeps one size instead."""
    port = patient.outputs[output]
    for position, name in enumerate(port.shape or []):
        actual = {run.output_shapes[output][position] for run in runs}
        for axis in (axis for axis in runs[0].sizes if axis.name == name):
            given = {run.sizes[axis] for run in runs}
            reshapes = fixed_reshapes(patient, [port.name], axis)
            if len(actual) == 1 and len(given) > 1 and (reshapes or actual <= given):
                message = (
                    f"The output '{port.name}' is declared {port.shape_text}, but its axis "
                    f"{position} keeps the size {min(actual)} when '{name}' changes. A size is "
                    f"baked in behind the dynamic {axis}."
                )
                yield Finding("fault", reshapes or str(axis), message, BAKED_FIX, BAKED_SIZE)


def _merges_samples(patient: Patient, runs: list[Attempt], output: int) -> Iterator[Finding]:
    """With a larger batch, the first axis of an output stays as a Reshape has fixed it."""
    port, first = patient.outputs[output], runs[0]
    before = first.output_shapes[output]
    followed = {followed_axis(runs, output, position) for position in range(len(before))}
    for run in runs[1:]:
        changed = [axis for axis in first.sizes if run.sizes[axis] != first.sizes[axis]]
        axis, after = changed[0], run.output_shapes[output]
        if len(changed) > 1 or axis.position != 0 or axis in followed:
            continue
        reshapes = fixed_reshapes(patient, [port.name], axis)
        is_batch = axis.is_named_as_batch or axis.name.lower() == "n"
        if reshapes and before and before[:1] == after[:1] and (is_batch or before != after):
            seen = (
                f"When the {axis} goes from {first.sizes[axis]} to {run.sizes[axis]}, the output "
                f"'{port.name}' goes from {list(before)} to {list(after)}."
            )
            if is_batch and before != after:
                message = f"{seen} The batch size is baked in, so the samples are merged or split."
                yield Finding("fault", reshapes, message, BAKED_FIX, BAKED_SIZE)
            else:
                message = f"{seen} Unless that is meant, a size is baked in."
                yield Finding("note", reshapes, message, BAKED_FIX, BAKED_SIZE)


def _misdeclared(patient: Patient, runs: list[Attempt], output: int) -> Iterator[Finding]:
    """The output is computed well, and only the file's description of it is wrong."""
    port = patient.outputs[output]
    for position, declared in enumerate(port.shape or []):
        for run in runs:
            by_name = {axis.name: size for axis, size in run.sizes.items()}
            promised = by_name.get(declared) if isinstance(declared, str) else declared
            actual = run.output_shapes[output][position]
            if promised is None or promised == actual:
                continue
            message = f"It is declared {port.shape_text}, but its axis {position} "
            if axis := followed_axis(runs, output, position):
                message += f"follows the {axis}."
            else:
                message += f"had the size {actual}, and not {promised}."
            fix = (
                "Correct the declared shape, which runtimes and tools trust: after onnx.load, set "
                f"model.graph.output[{output}].type.tensor_type.shape.dim[{position}].dim_param = "
                f"{axis.name if axis else 'size'!r}, run del model.graph.value_info[:], and save."
            )
            if declared == 1:  # exporters take a size of 1 for a constant
                fix = f"Export again with a size of 2 or more in the example. Or else: {fix}"
            yield Finding("note", f"output '{port.name}'", message, fix, GRAPH_EDITS)
            return


def _check_output(patient: Patient, runs: list[Attempt], output: int) -> list[Finding]:
    port = patient.outputs[output]
    if port.shape is not None:
        for run in runs:
            if len(shape := run.output_shapes[output]) != len(port.shape):
                message = f"It is declared {port.shape_text}, and came out as {list(shape)}."
                fix = "Give squeeze the axis to remove, or else correct the declared shape."
                return [Finding("note", f"output '{port.name}'", message, fix, GRAPH_EDITS)]
    for check in (_stays_fixed, _merges_samples, _misdeclared):
        if findings := list(check(patient, runs, output)):
            return findings
    return []


def check_output_shapes(patient: Patient, runs: list[Attempt]) -> list[Finding]:
    """`runs` are those that worked. Outputs usually share their faults, so three are enough."""
    findings = [f for i in range(len(patient.outputs)) for f in _check_output(patient, runs, i)]
    return sorted(findings, key=lambda finding: finding.severity)[:3]
