"""Drawing, timing, comparing and loading for the course. What is taught stays in the notebooks.

Import this package before onnxruntime and openvino: it switches their telemetry off.

`__all__` lists what users may rely on, together with `paths.ASSETS`, the two functions of
`detections`, and the scripts classify, chat and server. Everything else is private, and may move.
docs/writing-a-chapter.md shows the plan of the folders.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .libraries import (
    check_installation,
    hide_known_warnings,
    load_the_tool,
    watch_for_interrupted_imports,
)

load_the_tool()
hide_known_warnings()
watch_for_interrupted_imports()  # before NumPy loads

from onnx_verify.common.comparison import compare
from onnx_verify.common.messages import quiet
from onnx_verify.common.timing import Benchmark, Timing, warn_if_busy
from onnx_verify.run_model import int8_is_exact
from onnx_verify.verification.export.recurrent import reset_recurrent_export

from .detections.boxes import ap50, draw_boxes
from .detections.digits import digit_scenes, load_detector
from .exporter_state import forget_symbolic
from .loading.graphs import describe, operator_counts, type_text
from .loading.labels import labelled_photos
from .loading.models import has_model, load_classifier, load_resnet18, model_folder
from .loading.photos import (
    MEAN,
    PHOTOS,
    STD,
    class_names,
    load_photo,
    photo_batch,
    photo_crops,
    top_labels,
    usual_transforms,
)
from .measuring.commands import print_command, run_command
from .measuring.comparison import expect_close, expect_different
from .measuring.failures import attempt, expect_failure, expect_warning
from .measuring.hosting import serving, serving_script
from .measuring.isolation import in_new_process
from .measuring.timing import benchmark
from .measuring.traffic import answered_per_second, closed_loop, open_loop, post
from .paths import new_file, scratch
from .showing.drawing import draw
from .showing.hexview import hex_view
from .showing.pages import open_page, read_page
from .showing.plots import plot_bars, plot_timelines, plot_timings, show, show_photos
from .showing.tables import table
from .showing.viewer import netron
from .showing.widgets import explore

if TYPE_CHECKING:
    from onnx_verify.doctor.examination import examine
    from onnx_verify.rows import quantize_rows
    from onnx_verify.verification.routine import verify

    from .classroom.progress import progress
    from .exercises.checking import check
    from .exercises.mistakes import todo

_LOADED_ON_USE = {
    "check": ".exercises.checking",
    "todo": ".exercises.mistakes",
    "progress": ".classroom.progress",
    "examine": "onnx_verify",
    "quantize_rows": "onnx_verify",
    "verify": "onnx_verify",
}

__all__ = [
    "MEAN",
    "PHOTOS",
    "STD",
    "Benchmark",
    "Timing",
    "answered_per_second",
    "ap50",
    "attempt",
    "benchmark",
    "check",
    "check_installation",
    "class_names",
    "closed_loop",
    "compare",
    "describe",
    "digit_scenes",
    "draw",
    "draw_boxes",
    "examine",
    "expect_close",
    "expect_different",
    "expect_failure",
    "expect_warning",
    "explore",
    "forget_symbolic",
    "has_model",
    "hex_view",
    "in_new_process",
    "int8_is_exact",
    "labelled_photos",
    "load_classifier",
    "load_detector",
    "load_photo",
    "load_resnet18",
    "model_folder",
    "netron",
    "new_file",
    "open_loop",
    "open_page",
    "operator_counts",
    "photo_batch",
    "photo_crops",
    "plot_bars",
    "plot_timelines",
    "plot_timings",
    "post",
    "print_command",
    "progress",
    "quantize_rows",
    "quiet",
    "read_page",
    "reset_recurrent_export",
    "run_command",
    "scratch",
    "serving",
    "serving_script",
    "show",
    "show_photos",
    "table",
    "todo",
    "top_labels",
    "type_text",
    "usual_transforms",
    "verify",
    "warn_if_busy",
]


def __getattr__(name: str) -> Any:
    if name not in _LOADED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LOADED_ON_USE[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
