"""Settings for the libraries, and a check that they are installed and work."""

import ctypes
import importlib
import importlib.metadata
import importlib.util
import os
import platform
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

LIBRARIES = (
    "torch",
    "torchvision",
    "onnx",
    "onnxscript",
    "onnxruntime",
    "openvino",
    "nncf",
    "transformers",
    "netron",
    "pygraphviz",
    "matplotlib",
    "ipywidgets",
)
RUN_PY = "py run.py" if sys.platform == "win32" else "python3 run.py"  # as the user types it


class SetupError(RuntimeError):
    """Something the course needs is missing. The message says what, and how to get it."""

    def _render_traceback_(self) -> list[str]:
        return str(self).splitlines()  # IPython shows this in place of a traceback


def _advise_a_restart(result: Any) -> None:
    """Runs after each cell. Python cannot go on with an import that was stopped halfway."""
    error = result and result.error_in_exec
    while error and not isinstance(error, KeyboardInterrupt):  # a library may have wrapped it
        error = error.__context__
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
    if any(
        f.f_code.co_name == "<module>" and f.f_globals["__name__"] != "__main__" for f in frames
    ):
        print(
            "You interrupted this cell while a library was loading, so that library is now broken.",
            "Choose Kernel → Restart Kernel and Run up to Selected Cell.",
            sep="\n",
            file=sys.stderr,
        )


def watch_for_interrupted_imports() -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell:
        shell.events.register("post_run_cell", _advise_a_restart)


def load_the_tool() -> None:
    """Importing onnx_verify switches telemetry off, here and in child processes.

    In a clone it lies beside this package, and is found there even if pip has not seen it.
    """
    if not importlib.util.find_spec("onnx_verify"):
        folder = str(Path(__file__).resolve().parents[1] / "verify")
        sys.path.append(folder)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), folder]))
    importlib.import_module("onnx_verify")


def hide_known_warnings() -> None:
    """PyTorch and torchvision give these about their own code while exporting."""
    warnings.filterwarnings("ignore", "`create_unbacked_symint` is deprecated", FutureWarning)
    warnings.filterwarnings("ignore", r"`isinstance\(treespec, LeafSpec\)`", FutureWarning)


def _how_to_mend_the_libraries() -> str:
    if platform.system() == "Windows":
        try:
            ctypes.CDLL("msvcp140.dll")
        except OSError:
            return (
                "They need Microsoft's Visual C++ Redistributable, which this computer lacks. "
                "Install it from https://aka.ms/vs/17/release/vc_redist.x64.exe, and try again."
            )
    return (
        f"Start the course with `{RUN_PY}`, so that it uses its own environment. "
        "If you did, delete the .venv folder and run that command again."
    )


def check_installation() -> None:
    """Import each library and print its version. Raise SetupError if any of them is broken."""
    print(f"   {'python':<12} {platform.python_version()}")
    broken = []
    for name in LIBRARIES:
        try:
            importlib.import_module(name)
            print(f"ok {name:<12} {importlib.metadata.version(name)}")
        except Exception as error:  # mismatched binary packages fail with all sorts of types
            broken.append(f"{name} does not load: {type(error).__name__}: {error}")
    if broken:
        raise SetupError("\n".join([*broken, _how_to_mend_the_libraries()]))

    import openvino as ov
    import psutil

    processor = ov.Core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"   {'processor':<12} {processor}, {psutil.cpu_count(logical=False)} cores")
