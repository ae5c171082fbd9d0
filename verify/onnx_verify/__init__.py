"""Take a PyTorch module to a verified folder (`verify`), or examine a model file (`examine`).

Import this package before onnxruntime and openvino: it switches their telemetry off.
Those two, `quantize_rows` and the command `onnx-verify` are public. All else may move.

    cli            The command.
    verification/  `verify`. It asks the doctor when a runtime is at fault.
    doctor/        `examine`.
    rows           `quantize_rows`: INT8 for a transformer, with one scale for each row.
    common/        What they share.
    run_model      The script in each verified folder. It stands alone.
"""

import importlib
import os
import platform
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .doctor.examination import examine
    from .rows import quantize_rows
    from .verification.routine import verify

TELEMETRY_OFF = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
os.environ.update(TELEMETRY_OFF)  # child processes inherit them
if platform.system() == "Windows":  # there, ONNX Runtime's wheel does not read its variable
    with suppress(ImportError):  # whoever needs the library reports that
        importlib.import_module("onnxruntime").disable_telemetry_events()

# They load ONNX and PyTorch, which take seconds, and which some of our processes never need.
_LOADED_ON_USE = {
    "examine": ".doctor.examination",
    "quantize_rows": ".rows",
    "verify": ".verification.routine",
}

__all__ = ["examine", "quantize_rows", "verify"]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LOADED_ON_USE[name], __name__), name)
