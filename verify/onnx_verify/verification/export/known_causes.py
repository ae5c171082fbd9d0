"""An error or a decision of the exporter, in plain words, with its repair."""

import re
from dataclasses import replace
from pathlib import Path

import torch

from ...common.findings import Cause, Finding
from ...common.lessons import (
    BAKED_SIZE,
    CONTROL_FLOW,
    LOOPS,
    METRIC,
    NMS,
    PACKED_SEQUENCES,
    REPAIR,
    SETTINGS,
    SIZE_BRANCH,
    TRACING,
    TRANSLATION,
    TYPES,
)
from ...common.lines import Line
from ...common.messages import chain_of, full_message
from ..user_code.calling import Model
from ..user_code.watchdog import Exited
from .recorder import Decision

KEEP_ORIGINAL = "Set original to the unchanged module, so that the repair is tested."
ASK_THE_DOCTOR = "Examine the file alone, with `onnx-verify doctor FILE`."
_DETECTORS = Cause(
    "torchvision needs the number of boxes as a Python number here. That number depends on the "
    "values, and the exporter does not know them.",
    "Copy the patch from verify/examples/detectors.py in this tool's repository to your settings.",
    NMS,
)
NUMPY = Cause(
    "This line hands a tensor to NumPy, and the exporter records only PyTorch's operations. It "
    "fails here, or it swaps NumPy for an imitation that covers only a part of it.",
    f"Write the step with PyTorch's functions, or do it outside the model. {KEEP_ORIGINAL}",
    TRACING,
)
HALF_PRECISION = Cause(
    "The model has bfloat16 or float16 numbers, for which the CPU runtimes lack many operators.",
    "Call .float() on the module, and give it float32 inputs. OpenVINO can still compute in "
    "bfloat16 later.",
    TYPES,
)
_ON_VALUES = Cause(
    "Python decides something here from the values in a tensor, as in an if, a while, or a test of "
    "how many rows were selected. The exporter does not know the values.",
    "Compute both sides and choose with torch.where, or use clamp, torch.cond or "
    f"torch.while_loop. {KEEP_ORIGINAL}",
    CONTROL_FLOW,
)
SIZE_TO_NUMPY = Cause(
    "This line hands a size to NumPy, which takes only plain numbers. So the export fails, or the "
    "result becomes a constant, with the example's size.",
    "Take the size from the tensor's .shape, and use PyTorch's function of the same name, such as "
    f"torch.linspace or torch.arange. For a root, write size ** 0.5. {KEEP_ORIGINAL}",
    BAKED_SIZE,
)
VALUES_TO_PYTHON = Cause(
    "Here a tensor becomes Python numbers, as with tolist() or item(), and a later call needs "
    "their values. The exporter does not know the values of any tensor, even a constant one.",
    "If they are constants, write them in plain Python, as in list(range(2, x.ndim)). Otherwise "
    f"keep them in a tensor, and work with a mask, repeat_interleave or index_add. {KEEP_ORIGINAL}",
    TRACING,
)
CAUGHT_ERROR = Cause(
    "A submodule raises an error here, and your code catches it. The exporter then loses track of "
    "which module is running.",
    f"Remove the try, and make only the call that works. {KEEP_ORIGINAL}",
    TRACING,
)
LOST_AXIS = Cause(
    "For these inputs, squeeze removes a dynamic axis here, because its size is 1. In a graph, a "
    "tensor always has the same number of axes.",
    "Squeeze only the axes whose size is always 1, as in x.squeeze(-1).",
    SIZE_BRANCH,
)
SCRIPTED = Cause(
    "The export fails, and the model holds TorchScript, which this exporter does not support.",
    "Use the module from before torch.jit.script. If you have only this one, export it by hand "
    "with dynamo=False, set subject to that file, and set original to the module.",
    SETTINGS,
)
_PACKED = Cause(
    "The exporter cannot export packed sequences.",
    "Run the layer on the padded batch, and mask its outputs. That alone is wrong for the last "
    f"hidden state, and for a bidirectional layer. {KEEP_ORIGINAL}",
    PACKED_SEQUENCES,
)

# What PyTorch's messages mean. The first pattern that matches is used.
_ERRORS = {
    r"not compiled with CUDA|NVIDIA driver|No CUDA GPUs|support for cuda|cuda:\d|\bmps:\d": Cause(
        "The model uses a GPU here. module.cpu() moves the weights, but not a device that is kept "
        "in an attribute, or written as 'cuda' in the code.",
        "Call .cpu() on the module. Make new tensors with device=x.device, where x is an input.",
        SETTINGS,
    ),
    r"\.numpy\(\) is not supported|[Cc]an't call numpy": NUMPY,
    r"loop of ufunc does not support argument \d of type Sym": SIZE_TO_NUMPY,
    r"SymIntArrayRef expected to contain only concrete|attribute type.*SymbolicTensor": Cause(
        "A function on this line gets a dynamic size where it takes only a fixed number, as with a "
        "kernel's size, or torch.rand with a generator.",
        "Give that axis one size in all inputs. Or make the tensor outside the model, and give it "
        f"as an input. {KEEP_ORIGINAL}",
        BAKED_SIZE,
    ),
    r"BFloat16|\bHalf\b|c10::Half": HALF_PRECISION,
    r"\b[Dd]ouble\b": Cause(
        "float64 ('double') meets float32 here. NumPy makes float64 by default.",
        "Convert the input with .astype(np.float32) or .float().",
        TYPES,
    ),
    r"must be tuple of ints,\s?but got FakeTensor|_pack_padded_sequence": _PACKED,
    r"Could not guard on data-dependent|Could not extract specialized integer": _ON_VALUES,
    r"Cannot view a tensor with shape": Cause(
        "After the exporter has rewritten an operator, its result lies in memory in another order, "
        "which .view cannot follow. That is common after attention.",
        'Load a Hugging Face model with attn_implementation="eager". In your own code, write '
        ".contiguous() before the .view or .reshape.",
        REPAIR,
    ),
    r"No ONNX function found": Cause(
        "The exporter has no translation for an operator on this line.",
        f"Write the step with other operators. {KEEP_ORIGINAL} Or export by hand with a "
        "custom_translation_table, and set subject to that file.",
        TRANSLATION,
    ),
    r"torch\.classes\.quantized": Cause(
        "This module was quantized in PyTorch, and the exporter cannot read its packed weights.",
        "Verify the float module from before that step. Set calibration and quality, and verify "
        "quantizes the file itself.",
        METRIC,
    ),
}


def _in_known_library(line: Line | None) -> Cause | None:
    file = Path(line.innermost[0] if line else "")
    is_detector = file.match("torchvision/ops/boxes.py") or file.match("torchvision/ops/poolers.py")
    return _DETECTORS if is_detector else None


def gist(error: BaseException) -> str:
    *_, root = chain_of(error)
    text = " ".join(full_message(root).strip().partition("\n\n")[0].split())
    text = re.sub(r"^\S+\.(cpp|h):\d+: ", "", text)  # a file on the machine that built PyTorch
    return f"{type(root).__name__}: {text[:300]}"


def _known(error: BaseException) -> Cause | None:
    text = "\n".join(map(gist, chain_of(error)))
    text += "".join(str(one).partition("\n")[0] for one in chain_of(error))
    return next((cause for pattern, cause in _ERRORS.items() if re.search(pattern, text)), None)


def of_call(error: BaseException, model: Model, title: str) -> Cause:
    """The model fails in PyTorch itself."""
    start = f"Before any export, {model.setting} fails in PyTorch on {title} ({gist(error)})."
    fix = "Call the model by hand with these inputs, and correct the inputs or the model."
    if isinstance(error, Exited):
        fix = "Raise an ordinary error there, and give inputs that the model accepts."
    cause = _known(error) or Cause("", fix, SETTINGS)
    return replace(cause, explanation=f"{start} {cause.explanation}".strip())


def of_export(error: BaseException, line: Line | None, ruled_out: str) -> Cause:
    unknown = Cause(
        f"The export fails here, and verify does not know why. {ruled_out}".strip(),
        f"Write this step with other operators. {KEEP_ORIGINAL}",
        REPAIR,
    )
    cause = _in_known_library(line) or _known(error) or unknown
    return replace(cause, explanation=f"{cause.explanation} PyTorch says: {gist(error)}")


def of_decision(decision: Decision) -> Cause:
    if "pack_padded" in decision.function or "pad_packed" in decision.function:
        return _PACKED
    if decision.on_values:
        return _in_known_library(decision.line) or _ON_VALUES
    frozen = f"The export holds only for {decision}."
    if decision.function in ("tolist", "unbind", "__iter__", "split", "chunk", "tensor_split"):
        return Cause(
            "A tensor becomes a Python list here, as with tolist, split or a for loop. The list "
            f"keeps the example's length, and a loop over it is unrolled. {frozen}",
            "Work on the whole tensor: with a mask, cumsum, repeat_interleave or index_add. "
            f"{KEEP_ORIGINAL}",
            BAKED_SIZE,
        )
    if decision.function:
        return Cause(
            f"Here {decision.function} freezes a choice by size, such as its window. {frozen}",
            f"Give this axis one size in all inputs. Or write the step anew. {KEEP_ORIGINAL}",
            BAKED_SIZE,
        )
    if decision.is_number:
        return Cause(
            "A size becomes a plain Python number here, as for range or math.log. What Python "
            f"makes of it is frozen, and a loop is unrolled. {frozen}",
            "In place of a loop, use nn.GRU or nn.LSTM, cumsum or a matrix product. Or use "
            "torch.while_loop, with index_select in place of x[:, t]. For math on a size, use a "
            f"tensor: torch.tensor(x.shape[1]).log(). {KEEP_ORIGINAL}",
            LOOPS,
        )
    return Cause(
        f"Python branches on a size here, and the file holds only the example's branch. {frozen}",
        "Use torch.cond, or take this step out of the model and do it before the call. "
        f"{KEEP_ORIGINAL}",
        SIZE_BRANCH,
    )


def has_half_precision(model: Model, kinds: tuple[torch.dtype, ...]) -> bool:
    weights = (one for module in model.modules for one in module._parameters.values())
    return any(one is not None and one.dtype in kinds for one in weights)


def blame_decision(decision: Decision, symptom: str) -> Finding:
    return of_decision(decision).at(decision.line or "subject", evidence=symptom)
