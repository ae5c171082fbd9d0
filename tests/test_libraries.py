"""What importing course_utils does, and what it leaves undone."""

import os
import site
import subprocess
import sys
import venv
from importlib.metadata import files

from course_utils import libraries
from course_utils.libraries import SetupError
from onnx_verify import TELEMETRY_OFF

import pytest
from chapters import ROOT


def printed_by(code):
    """Run code in a process that has not inherited the switches."""
    env = {name: value for name, value in os.environ.items() if name not in TELEMETRY_OFF}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split()


def test_the_import_loads_only_the_light_helper():
    loaded = set(printed_by("import course_utils, sys; print(*sys.modules)"))
    assert not loaded & {"torch", "onnx", "openvino", "matplotlib", "IPython"}
    assert ("onnxruntime" in loaded) == (os.name == "nt")  # there, to switch its telemetry off
    assert not loaded & {f"course_utils.{part}" for part in ("exercises", "classroom")}
    assert not loaded & {"onnx_verify.doctor", "onnx_verify.verification.routine"}


def test_each_library_finds_its_telemetry_switched_off():
    code = """import course_utils, os, huggingface_hub.constants, openvino_telemetry
import nncf.telemetry as nncf
print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)
print(openvino_telemetry.Telemetry.opted_out_by_env())
print(type(nncf.telemetry).__module__ == "unittest.mock")
print(os.environ.get("ORT_DISABLE_TELEMETRY") == "1")"""
    assert printed_by(code) == ["True"] * 4


@pytest.mark.skipif(os.name == "nt", reason="that wheel has no switch; see the next test")
def test_onnx_runtime_still_knows_its_switch():
    """It cannot be asked, so this looks into its binary."""
    binary = next(file for file in files("onnxruntime") if "pybind11_state" in file.name)
    assert b"ORT_DISABLE_TELEMETRY" in binary.read_binary()


def test_on_windows_onnx_runtime_is_told_to_send_nothing():
    code = """import onnxruntime, platform
onnxruntime.disable_telemetry_events = lambda: print("told")
platform.system = lambda: "Windows"
import onnx_verify"""
    assert printed_by(code) == ["told"]


def test_on_windows_the_import_survives_an_onnx_runtime_that_does_not_load():
    code = """import platform, sys
sys.modules["onnxruntime"] = None
platform.system = lambda: "Windows"
import onnx_verify
print("imported")"""
    assert printed_by(code) == ["imported"]


def test_a_broken_library_is_named(monkeypatch):
    monkeypatch.setattr(libraries, "LIBRARIES", ("numpy", "not_installed"))
    with pytest.raises(SetupError, match="not_installed does not load"):
        libraries.check_installation()


def test_windows_without_the_cpp_libraries_is_told_to_install_them(monkeypatch):
    def absent(name):
        raise FileNotFoundError(name)

    monkeypatch.setattr(libraries, "LIBRARIES", ("not_installed",))
    monkeypatch.setattr(libraries.platform, "system", lambda: "Windows")
    monkeypatch.setattr(libraries.ctypes, "CDLL", absent)
    with pytest.raises(SetupError, match="Redistributable") as caught:
        libraries.check_installation()
    assert ".venv" not in str(caught.value)


@pytest.mark.parametrize("first", ["onnxruntime", "openvino", "onnx"])
def test_a_learners_own_script_imports_the_libraries_in_any_order(first):
    subprocess.run([sys.executable, "-I", "-c", f"import {first}, torch"], check=True)


def test_so_does_one_in_a_venv_that_is_built_on_this_environment(tmp_path):
    venv.create(tmp_path, system_site_packages=True, symlinks=os.name != "nt")
    (python,) = [*tmp_path.glob("bin/python"), *tmp_path.glob("Scripts/python.exe")]
    assert subprocess.run([python, "-c", "pass"], capture_output=True, check=True).stderr == b""


def test_a_clone_finds_the_tool_although_pip_has_not_seen_it(tmp_path):
    """As after `git pull`, while the environment cannot be built again. -S skips pip's paths."""
    paths = os.pathsep.join([str(ROOT), *site.getsitepackages()])
    code = """import course_utils, subprocess, sys
subprocess.run([sys.executable, "-S", "-P", "-c", "import onnx_verify"], check=True)"""
    env = os.environ | {"PYTHONPATH": paths}
    subprocess.run([sys.executable, "-S", "-c", code], cwd=tmp_path, env=env, check=True)
    assert subprocess.run([sys.executable, "-S", "-c", "import onnx_verify"], env=env).returncode
