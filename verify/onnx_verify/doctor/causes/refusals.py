"""Why does a runtime not load the model?"""

from dataclasses import dataclass

import onnx
from onnx import NodeProto, TensorProto

from ...common.child import Reply
from ...common.findings import Cause, Finding
from ...common.graphs import subgraphs
from ...common.lessons import (
    CUSTOM_DOMAIN,
    FAILED_CONVERSION,
    FIRST_WRONG_NODE,
    NMS,
    OPSET_CHOICE,
    SCHEMAS,
    TYPES,
    WHOSE_FAULT,
)
from ...common.runtimes import OV
from ..naming import blamed, label, labels
from ..patient import Patient
from ..queries import element_types, input_at, leading_to
from . import first_cause, machine
from .optimiser import optimiser_is_at_fault


@dataclass(frozen=True)
class Refusal:
    patient: Patient
    runtime: str
    reply: Reply
    cured_by: str | None = None  # a level of ONNX Runtime's optimiser at which it loads

    def says(self, *phrases: str) -> bool:
        """Does the runtime's error hold one of these phrases?"""
        return any(phrase in self.reply.error for phrase in phrases)

    @property
    def nodes(self) -> list[NodeProto]:
        return blamed(self.patient.model, self.reply.error)

    @property
    def unknown_nodes(self) -> list[NodeProto]:
        """The nodes whose operator the runtime does not know."""
        lacks_one = self.says("not a registered function", "No Op registered", "No conversion rule")
        return self.nodes if lacks_one else []


def endless_loop(refusal: Refusal) -> Cause | None:
    return machine.endless_loop(refusal.patient, refusal.runtime, refusal.reply, None)


def limit_of_the_machine(refusal: Refusal) -> Cause | None:
    return machine.limit_of_the_machine(refusal.reply)


def optimiser(refusal: Refusal) -> Cause | None:
    return optimiser_is_at_fault(refusal.cured_by) if refusal.cured_by else None


def ir_version_too_new(refusal: Refusal) -> Cause | None:
    if not refusal.says("IR version"):
        return None
    fix = "Set model.ir_version to one that the runtime reads, or upgrade the runtime."
    return Cause("The file's IR version is newer than the runtime.", fix, OPSET_CHOICE)


def opset_too_new(refusal: Refusal) -> Cause | None:
    if not refusal.says("under development"):
        return None
    fix = "Export, or call make_model, with a released opset such as 20."
    return Cause("The file's opset is newer than the runtime.", fix, OPSET_CHOICE)


def made_for_tensorrt(refusal: Refusal) -> Cause | None:
    def is_plugin(node: NodeProto) -> bool:
        names = f"{node.domain} {node.op_type}"
        by_name = "TRT" in names or node.domain.lower().startswith(("trt", "tensorrt"))
        return by_name or any(a.name.startswith("plugin_") for a in node.attribute)

    if not (plugins := list(filter(is_plugin, refusal.unknown_nodes))):
        return None
    explanation = (
        "This node is a TensorRT plugin. The file was exported for NVIDIA's TensorRT, and only "
        "TensorRT can run it."
    )
    fix = (
        "Export again without the plugin. For NMS, use the standard NonMaxSuppression operator, "
        "or do it after the model."
    )
    return Cause(explanation, fix, NMS, labels(plugins))


def classical_machine_learning(refusal: Refusal) -> Cause | None:
    # With ZipMap, OpenVINO stumbles over the output's type before it looks at any node.
    nodes = [n for n in refusal.unknown_nodes or refusal.patient.nodes if n.domain == "ai.onnx.ml"]
    if refusal.runtime != OV or not nodes:
        return None
    explanation = (
        "This is a classical machine-learning operator, such as scikit-learn, XGBoost and "
        "LightGBM export. OpenVINO is made for neural networks, and does not have it."
    )
    fix = "Run this model in ONNX Runtime. A new export will not help."
    return Cause(explanation, fix, SCHEMAS, labels(nodes))


def made_for_onnx_runtime(refusal: Refusal) -> Cause | None:
    own_domains = ("com.microsoft", "com.ms.", "ai.onnx.contrib")
    if not (nodes := [n for n in refusal.unknown_nodes if n.domain.startswith(own_domains)]):
        return None
    explanation = (
        "This is not a standard operator. It belongs to ONNX Runtime or to its extensions, and "
        "comes from a tool that optimised or quantized the file for that runtime."
    )
    fix = "Use the file from before that step, or run this one in the runtime that it was made for."
    return Cause(explanation, fix, CUSTOM_DOMAIN, labels(nodes))


def custom_operator(refusal: Refusal) -> Cause | None:
    if not (nodes := [n for n in refusal.unknown_nodes if not onnx.defs.has(n.op_type, n.domain)]):
        return None
    explanation = "This is a custom operator. The file holds its name, but no code for it."
    fix = "Export the step with standard operators, or load the library that implements it."
    return Cause(explanation, fix, CUSTOM_DOMAIN, labels(nodes))


def operator_missing_in_openvino(refusal: Refusal) -> Cause | None:
    if not refusal.says("No conversion rule"):
        return None
    fix = "Write the step with other operators, convert straight from PyTorch, or use ONNX Runtime."
    return Cause(
        "The operator is standard ONNX, but OpenVINO does not have it.", fix, FAILED_CONVERSION
    )


def bfloat16(refusal: Refusal) -> Cause | None:
    model = refusal.patient.model
    if not (model and TensorProto.BFLOAT16 in element_types(model)):
        return None
    if not refusal.says("find an implementation", "bfloat16", "bf16"):
        return None
    explanation = (
        "The model computes in bfloat16, and the runtime has no CPU code for this operator in "
        "that type."
    )
    fix = (
        "Export it in float32: call model.float(), or load it with dtype=torch.float32. On a CPU "
        "that has bfloat16, OpenVINO then uses it by itself."
    )
    return Cause(explanation, fix, TYPES)


def type_not_implemented(refusal: Refusal) -> Cause | None:
    if not refusal.says("find an implementation"):
        return None
    types = refusal.patient.inferred_types
    read = {types[n].elem_type for node in refusal.nodes for n in node.input if n in types}
    names = " and ".join(sorted(TensorProto.DataType.Name(one).lower() for one in read))
    explanation = (
        f"The runtime has this operator, but not for {names or 'this type'} in this opset."
    )
    fix = "Cast to float32 before the step, or export the model in float32 or with another opset."
    return Cause(explanation, fix, TYPES)


def _why_rank_is_lost(node: NodeProto) -> tuple[str, str]:
    if node.op_type == "Squeeze" and not (input_at(node, 1) or node.attribute):
        explanation = (
            "This Squeeze has no axes, so it removes every axis of size 1, and a dynamic axis may "
            "or may not be 1."
        )
        return explanation, "Name the axes: x.squeeze(-1) or x.flatten(1) in place of x.squeeze()."
    if node.op_type == "If":
        explanation = "The branches of this If give results of different ranks."
        fix = "Give both branches one rank. If it comes from x.squeeze(d), index instead: x[:, 0]."
        return explanation, fix
    explanation = "The rank of this node's result depends on sizes or values."
    return explanation, "Give the step a fixed number of axes, or export with fixed shapes."


def unknown_rank(refusal: Refusal) -> Cause | None:
    """OpenVINO complains where it needs a tensor's rank, and not where that rank was lost."""
    if refusal.runtime != OV or not refusal.says("[...]", "rank", "Rank", "dynamic"):
        return None
    patient, types = refusal.patient, refusal.patient.inferred_types
    unknown = {name for name, one in types.items() if one.elem_type and not one.HasField("shape")}
    makers = {name: node for node in patient.nodes for name in node.output}

    def unknown_before(node: NodeProto) -> list[str]:
        from_bodies = [value.name for _, body in subgraphs(node) for value in body.output]
        return [name for name in (*from_bodies, *node.input) if name in unknown]

    # ONNX may know a rank again where OpenVINO does not, so look at all that comes before.
    refused = [name for node in refusal.nodes for name in node.output]
    before = (leading_to(refused, patient.nodes) or patient.nodes)[::-1]
    around = (name for node in before for name in (*node.input, *node.output))
    if (name := next((name for name in around if name in unknown), None)) is None:
        return None
    while name in makers and (earlier := unknown_before(makers[name])):
        name = earlier[0]

    consequence = "So the rank (the number of axes) is unknown from here on, and OpenVINO needs it."
    if name not in makers:
        fix = "Declare the input's shape. Each axis may be dynamic."
        return Cause(
            f"It has no declared shape. {consequence}", fix, FAILED_CONVERSION, f"input '{name}'"
        )
    explanation, fix = _why_rank_is_lost(makers[name])
    return Cause(f"{explanation} {consequence}", fix, FAILED_CONVERSION, label(makers[name]))


def broken_rule(refusal: Refusal) -> Cause | None:
    rule = refusal.patient.broken_rule
    return Cause(rule.message, rule.fix, rule.lesson, rule.where) if rule else None


CAUSES = [
    endless_loop,
    limit_of_the_machine,
    optimiser,
    ir_version_too_new,
    opset_too_new,
    made_for_tensorrt,
    classical_machine_learning,
    made_for_onnx_runtime,
    custom_operator,
    operator_missing_in_openvino,
    bfloat16,
    type_not_implemented,
    unknown_rank,
    broken_rule,
]


def _unknown(refusal: Refusal) -> Cause:
    explanation = "The doctor does not know the cause."
    if refusal.reply.died:
        fix = "Next experiment: load it in the other runtime, whose error may name a node."
        return Cause(explanation, fix, WHOSE_FAULT)
    fix = (
        "Next experiment: export with fixed shapes. If that does not load either, cut off the end "
        "of the graph with onnx.utils.extract_model until it does, and look at the last cut."
    )
    return Cause(explanation, fix, FIRST_WRONG_NODE)


def explain_refusal(refusal: Refusal) -> Finding:
    cause = first_cause(CAUSES, refusal) or _unknown(refusal)
    symptom, error = f"{refusal.runtime} cannot load it.", refusal.reply.error
    return cause.at(refusal.patient.where(error), symptom=symptom, evidence=f"It says: “{error}”")
