"""The file fails or differs. Find the line, or the runtime, that is at fault."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from operator import getitem

import numpy as np
import onnx
import torch

from ...common.child import Feed
from ...common.comparison import to_array
from ...common.findings import Cause, Finding
from ...common.lessons import FIRST_WRONG_NODE, REPAIR, TOLERANCE, WRONG_EXPORT
from ...common.lines import Line
from ...doctor.causes.unexpected import UNEXPLAINED_FIX
from ...doctor.tolerance import agree
from ..export.exporting import Exported
from ..export.known_causes import KEEP_ORIGINAL, LOST_AXIS, blame_decision
from ..export.observing import lines_that_lose_an_axis
from ..export.recorder import Decision
from ..given.cases import Case, in_order_of
from ..job import Job, Version
from ..user_code.calling import Model
from ..user_code.snapshot import same_values
from ..verdict.trouble import Trouble
from .judging import Mismatch, may_be_rounding, repair_mismatch, stale
from .rounding import Rounding
from .wrong_values import difference


def _broken_decisions(exported: Exported, case: Case, right: list[Case]) -> list[Decision]:
    """What the exporter assumed for the cases that are right, and not for this one."""
    broken = [
        one
        for one in exported.decisions
        if one.line and not one.holds_for(case.sizes) and all(one.holds_for(c.sizes) for c in right)
    ]
    return sorted(broken, key=lambda one: (bool(one.function), not one.is_number))


def _unequal_weights(job: Job) -> list[str]:
    """The names that subject and original both have, with different values."""
    modules = [one.code for one in job.models if isinstance(one.code, torch.nn.Module)]
    if len(modules) < 2:
        return []
    ours, theirs = (dict(module.named_parameters()) for module in modules)
    return [name for name in ours if name in theirs and not same_values(ours[name], theirs[name])]


def of_repair(job: Job, symptom: str) -> Finding:
    if names := _unequal_weights(job):
        message = f"subject and original have different weights, such as '{names[0]}'. {symptom}"
        fix = "Give both the same: subject.load_state_dict(original.state_dict())."
        return Cause(f"{message} If that is meant, set lossy = True.", fix, REPAIR).at("subject")
    fix = (
        "Ask what is special about these inputs, such as padding or an empty result, and "
        "what original does for them. Both must also have the same weights."
    )
    return Cause(f"The repair has changed the model. {symptom}", fix, REPAIR).at("subject")


def _of_skipped_padding(symptom: str, setting: str) -> Finding:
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


def _values_in_pytorch(
    program: torch.export.ExportedProgram, case: Case
) -> tuple[Feed, dict[str, torch.fx.Node]]:
    """Each tensor of the captured graph, and the node that made it, as far as it runs."""
    interpreter = torch.fx.Interpreter(program.module(check_guards=False), False)
    with suppress(Exception), torch.no_grad():
        interpreter.run(*(tensor.clone() for tensor in case.tensors.values()))
    nodes = {node: value for node, value in interpreter.env.items() if torch.is_tensor(value)}
    return {n.name: to_array(v) for n, v in nodes.items()}, {n.name: n for n in nodes}


def _nan_reaches(node: torch.fx.Node, values: Feed) -> Cause | None:
    """If this node reads NaN in PyTorch, follow that back to where it is made."""

    def input_with_nan(one: torch.fx.Node) -> torch.fx.Node | None:
        known = (other for other in one.all_input_nodes if other.name in values)
        return next((other for other in known if np.isnan(values[other.name]).any()), None)

    if not (origin := input_with_nan(node)):
        return None
    while earlier := input_with_nan(origin):
        origin = earlier
    line = Line.of_text(origin.stack_trace or "")
    return Cause(
        f"The results first differ at {_operator(node)}, which reads NaN already in PyTorch. ONNX "
        f"promises no result for that. The NaN comes from {line or 'an input or a weight'}.",
        "Remove the NaN where it is made, for example with clamp before a log or a sqrt.",
        FIRST_WRONG_NODE,
    )


def _wrong_translation(job: Job, exported: Exported, case: Case, symptom: str) -> Finding | None:
    """The first ONNX node whose result is not that of the PyTorch operator which it stands for."""
    if exported.program is None:
        return None
    values, makers = _values_in_pytorch(exported.program, case)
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
    reply = job.child.ask("run_without_rules", case.feed, path=watched)
    watched.unlink()

    for (node, name), actual in zip(pairs, reply.value or (), strict=False):
        twin = twins.get(name, name)
        if not agree(actual, values[twin], "float32"):
            cause = _nan_reaches(makers[twin], values) or Cause(
                f"The exporter's translation of {_operator(makers[twin])} gives another result.",
                f"Write this step with simpler operators. {KEEP_ORIGINAL}",
                WRONG_EXPORT,
            )
            return cause.at(
                exported.lines.get(node.name) or f"node '{node.name}'", evidence=symptom
            )
    return None


def ask_the_doctor(job: Job, exported: Exported, case: Case, symptom: str = "") -> list[Finding]:
    """Its faults, each at the line from which its node came."""
    expected = list(case.truth.values()) or None
    findings = []
    faults = job.ask_the_doctor(exported.path, case.feed, expected).faults
    for fault in (fault for fault in faults if fault.fix != UNEXPLAINED_FIX):
        if line := next(filter(None, map(exported.lines.get, fault.nodes)), None):
            fault = replace(fault, where=str(line), message=f"At {fault.where}: {fault.message}")
        is_quoted = symptom and symptom[-30:] in fault.message  # as a runtime's error is
        opening = f"{symptom.partition(': ')[0]}." if is_quoted else symptom
        findings.append(replace(fault, message=f"{opening} {fault.message}".strip()))
    return findings


def _without_fast_path(model: Model, case: Case) -> Feed:
    """Without gradients, nn.TransformerEncoder takes a shortcut that the exporter never takes."""
    before = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        return in_order_of(list(case.truth), model.first_call(case.tensors))
    finally:
        torch.backends.mha.set_fastpath_enabled(before)


def _is_skipped_padding(job: Job, case: Case, outputs: list[np.ndarray]) -> bool:
    assert job.reference
    with suppress(Exception):
        plain, atol = _without_fast_path(job.reference, case), 1e-4 * max(job.largest.values())
        paths_differ = difference(list(plain.values()), case.truth, atol, {})
        return bool(paths_differ) and not difference(outputs, plain, atol, {})
    return False


def _causes(
    job: Job, exported: Exported, case: Case, right: list[Case], mismatch: Mismatch
) -> list[Finding]:
    assert job.reference
    symptom, outputs = mismatch.text, mismatch.outputs
    if job.subject and job.original:
        with suppress(Exception):  # then subject refuses these inputs, and the file with it
            if (changed := repair_mismatch(job, case)) and not changed.is_unclear:
                return [of_repair(job, changed.text)]
    if outputs and not Rounding(job.reference, case, job.largest).difference(outputs):
        fix = may_be_rounding("raise atol, or remove it")
        return [Cause(symptom, fix, TOLERANCE).at("atol")]
    broken = _broken_decisions(exported, case, right) if right else []
    if mismatch.agreeing:  # then a runtime is the suspect
        return ask_the_doctor(job, exported, case, symptom) or [
            blame_decision(one, symptom) for one in broken[:1]
        ]
    if outputs and _is_skipped_padding(job, case, outputs):
        return [_of_skipped_padding(symptom, job.reference.setting)]
    if broken and (broken[0].is_number or not broken[0].function):
        return [blame_decision(broken[0], symptom)]
    if right and (lines := lines_that_lose_an_axis(job.models[0], right[0], case)):
        return [LOST_AXIS.at(line, evidence=symptom) for line in lines]
    if finding := _wrong_translation(job, exported, case, symptom):
        return [finding]
    if broken:
        return [blame_decision(broken[0], symptom)]
    return ask_the_doctor(job, exported, case, symptom)


def if_meant_to_be_close(job: Job, findings: list[Finding]) -> list[Finding]:
    way_out = (
        "If subject is meant to be only close, as in INT8, set lossy = True, with quality and "
        "min_quality."
    )
    if job.settings.lossy or not (job.settings.file or job.settings.quality):
        return findings
    return [replace(finding, fix=f"{finding.fix} {way_out}") for finding in findings]


def with_the_other_runtime(findings: list[Finding], agreeing: Sequence[Version]) -> list[Finding]:
    """A person who ships one runtime need not be stopped by the other."""
    if not agreeing:
        return findings
    name = agreeing[0].runtime
    way_out = f'{name} is right on these inputs. To ship only that, set runtimes = ["{name}"].'
    return [replace(finding, fix=f"{finding.fix} {way_out}") for finding in findings]


def explain(
    job: Job, exported: Exported, case: Case, right: list[Case], mismatch: Mismatch
) -> list[Finding]:
    """At least one fault. `right` has the cases on which the file agreed."""
    if job.stored:
        message = "The weights are the same, so the code or the inputs have changed."
        return [stale("subject", f"{message} {mismatch.text}")]
    job.say("looking for the cause")
    findings, is_whole = [], False
    with suppress(Trouble):  # the difference stands, even if its cause is out of reach
        findings = _causes(job, exported, case, right, mismatch)
        is_whole = bool(job.subject and mismatch.outputs and not mismatch.agreeing)
    ruled_out = "verify saw no broken assumption on sizes, and no wrongly translated node."
    message = f"{mismatch.text} The cause was not found. {ruled_out if is_whole else ''}".strip()
    fix = "Next experiment: verify each submodule alone, with the inputs that it gets here."
    unknown = Cause(message, fix, WRONG_EXPORT)
    return with_the_other_runtime(findings or [unknown.at(exported.path.name)], mismatch.agreeing)
