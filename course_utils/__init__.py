"""Drawing, timing, comparing and loading for the course. What is taught stays in the notebooks.

Import this package before onnxruntime and openvino: it switches their telemetry off.
"""

from .commands import run_command
from .comparison import Comparison, compare, expect_close, expect_different
from .drawing import draw
from .exercises import NotAttempted, check, todo
from .failures import expect_failure, expect_warning, quiet
from .graphs import describe, operator_counts
from .installation import check_installation, set_library_defaults
from .models import load_resnet18
from .paths import scratch
from .photos import PHOTOS, class_names, load_photo, photo_batch, top_labels
from .plots import plot_bars, plot_timings, show, show_photos
from .timing import Benchmark, Timing, benchmark
from .viewer import netron, serve_netron

__all__ = [
    "PHOTOS",
    "Benchmark",
    "Comparison",
    "NotAttempted",
    "Timing",
    "benchmark",
    "check",
    "check_installation",
    "class_names",
    "compare",
    "describe",
    "draw",
    "expect_close",
    "expect_different",
    "expect_failure",
    "expect_warning",
    "load_photo",
    "load_resnet18",
    "netron",
    "operator_counts",
    "photo_batch",
    "plot_bars",
    "plot_timings",
    "quiet",
    "run_command",
    "scratch",
    "serve_netron",
    "show",
    "show_photos",
    "todo",
    "top_labels",
]

set_library_defaults()
