"""The file fails or differs. Find the line, or the runtime, that is at fault."""

import re
from contextlib import suppress
from dataclasses import replace
from operator import getitem
from typing import Any

import onnx
import torch

from ..doctor.examination import examine
from ..doctor.report import Finding
from ..doctor.running.runner import Feed
from ..doctor.tolerance import agree
from ..measuring.comparison import to_array
from . import causes
from .advice import BAKED_SIZE, DYNAMIC_AXES, REPAIR, WRONG_EXPORT, Cause
from .cases import Axes, Case, axis_text, equal_axes
from .decisions import Decision
from .exporting import Exported
from .job import Job


def broken_decisions(exported: Exported, case: Case, right: list[Case]) -> list[Decision]:
    """What the exporter assumed for the cases that are right, and not for this one."""
    broken = [
        one
        for one in exported.decisions
        if one.line and not one.holds_for(case.sizes) and all(one.holds_for(c.sizes) for c in right)
    ]
    return sorted(broken, key=lambda one: (bool(one.function), not one.is_number))


def of_decision(decision: Decision, symptom: str) -> Finding:
    cause = causes.of_decision(decision)
    return cause._replace(message=f"{cause.message} {symptom}").at(decision.line or "subject")


def frozen_axes(exported: Exported, cases: list[Case], axes: Axes) -> list[Finding]:
    """Axes that must be dynamic, and have a fixed size in the file."""
    findings = []
    for axis, size in cases[0].sizes.items():
        if axis in exported.dynamic_axes:
            continue
        other = next((case for case in cases if case.sizes[axis] != size), None)
        if axis in axes:
            symptom = f"So {axis_text(axis)} has the fixed size {size} in the file."
            tied = next(group for group in equal_axes(cases, list(axes)) if axis in group)
            changed = cases[0].sizes | dict.fromkeys(tied, size + 1)
            broken = [d for d in exported.decisions if d.line and not d.holds_for(changed)]
            fix = "Give the example a size of 2 or more. If forward needs one size, keep it fixed."
            unknown = Cause(f"The exporter has frozen a size. {symptom}", fix, BAKED_SIZE)
            findings += [of_decision(one, symptom) for one in broken[:1]] or [
                unknown.at(f"input '{axis[0]}'")
            ]
        elif other:
            message = (
                f"Its axis {axis[1]} is {size} in the example and {other.sizes[axis]} in "
                f"{other.title}, but it is not declared dynamic."
            )
            fix = "Add it to dynamic_shapes, or leave that setting out."
            findings.append(Cause(message, fix, DYNAMIC_AXES).at(f"input '{axis[0]}'"))
    return findings


def of_repair(symptom: str) -> Finding:
    fix = (
        "Ask what is special about these inputs, such as padding or an empty result, and "
        "what original does for them. Both must also have the same weights."
    )
    return Cause(f"The repair has changed the model. {symptom}", fix, REPAIR).at("subject")


def of_skipped_padding(symptom: str, setting: str) -> Finding:
    message = (
        f"{symptom} Without gradients, PyTorch's transformer layers skip the padding, with "
        "nested tensors. The file computes it, as PyTorch does in training."
    )
    fix = (
        "Set the outputs at padded positions to zero with masked_fill, or build the "
        "encoder with enable_nested_tensor=False."
    )
    return Cause(message, fix, WRONG_EXPORT).at(setting)


def _operator(node: torch.fx.Node) -> object:
    """For one of several results, the operator that made them all."""
    return node.all_input_nodes[0].target if node.target is getitem else node.target


def _values_in_pytorch(program: torch.export.ExportedProgram, case: Case) -> tuple[Feed, Any]:
    """Each tensor of the captured graph, and the operator that made it, as far as it runs."""
    interpreter = torch.fx.Interpreter(program.module(check_guards=False), False)
    with suppress(Exception), torch.no_grad():
        interpreter.run(*(tensor.clone() for tensor in case.tensors.values()))
    nodes = {node: value for node, value in interpreter.env.items() if torch.is_tensor(value)}
    return {n.name: to_array(v) for n, v in nodes.items()}, {n.name: _operator(n) for n in nodes}


def wrong_translation(job: Job, exported: Exported, case: Case, symptom: str) -> Finding | None:
    """The first ONNX node whose result is not that of the PyTorch operator which it stands for."""
    if exported.program is None:
        return None
    values, operators = _values_in_pytorch(exported.program, case)
    results = exported.program.graph_signature.user_outputs
    twins = dict(zip(exported.outputs, results, strict=False))
    model = onnx.load(exported.path, load_external_data=False)
    pairs = [
        (n, name) for n in model.graph.node for name in n.output if twins.get(name, name) in values
    ]
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for _, name in pairs)
    watched = exported.path.with_name("watched.onnx")
    watched.write_bytes(model.SerializeToString())
    reply = job.runner.run("", watched, case.feed, task="run bare")
    watched.unlink()

    for (node, name), actual in zip(pairs, reply.value or (), strict=False):
        twin = twins.get(name, name)
        if not agree(actual, values[twin], "float32"):
            cause = Cause(
                f"The exporter's translation of {operators[twin]} gives another result. "
                f"It may have dropped an option. {symptom}",
                "Write this step with simpler operators, for example a mean as a sum and a "
                f"division. {causes.KEEP_ORIGINAL}",
                WRONG_EXPORT,
            )
            return cause.at(exported.lines.get(node.name) or f"node '{node.name}'")
    return None


def ask_the_doctor(
    exported: Exported, case: Case, timeout: float, symptom: str = ""
) -> list[Finding]:
    """Its faults, each at the line from which its node came."""
    expected = list(case.truth.values()) or None
    findings = []
    for fault in examine(
        exported.path, case.feed, expected, timeout=timeout, progress=False
    ).faults:
        names = re.findall("node '(.*?)'", fault.where)
        if line := next(filter(None, map(exported.lines.get, names)), None):
            fault = replace(fault, where=str(line), message=f"At {fault.where}: {fault.message}")
        findings.append(replace(fault, message=f"{symptom} {fault.message}".strip()))
    return findings
