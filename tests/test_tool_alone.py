"""The tool from its own wheel, with no library in reach but those that it requires."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata

from onnx_verify import TELEMETRY_OFF

import pytest
from chapters import ROOT
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

TOOL = ROOT / "verify"
PROJECT = tomllib.loads((TOOL / "pyproject.toml").read_text(encoding="utf-8"))["project"]
README = (TOOL / "README.md").read_text(encoding="utf-8")
# Each Python process of the tool runs this first. It notes who imports PyTorch or a runtime.
STARTUP = """
import os, sys
sys.modules.update(dict.fromkeys({hidden!r}))

def note(event, arguments):
    if event == "import" and arguments[0] in ("torch", "onnxruntime", "openvino"):
        switches = all(os.environ.get(name) == "1" for name in {switches!r})
        with open({log!r}, "a") as log:
            print(os.getpid(), arguments[0], switches, file=log)

sys.addaudithook(note)
"""


def with_all_they_require(lines):
    found, waiting = set(), list(map(Requirement, lines))
    while waiting:
        one = waiting.pop()
        name = canonicalize_name(one.name)
        if name not in found and (not one.marker or one.marker.evaluate({"extra": ""})):
            found.add(name)
            waiting += map(Requirement, metadata.requires(name) or [])
    return found


def modules_of(names):
    owners = metadata.packages_distributions().items()
    return {module for module, found in owners if names & set(map(canonicalize_name, found))}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tool")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(folder)]
    subprocess.run(build, cwd=TOOL, check=True, capture_output=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site-packages", "zip")
    return folder / "site-packages"


@pytest.fixture
def alone(installed, tmp_path):
    """Runs Python in a project folder. The course and all of its other libraries are hidden."""
    needed = modules_of(with_all_they_require(PROJECT["dependencies"]))
    needed.add("optree")  # PyTorch insists on it if it is installed, as conda's is
    others = metadata.packages_distributions().keys() - needed - sys.stdlib_module_names
    hidden = sorted({*others, "course_utils"} - {"onnx_verify", "sitecustomize", "_distutils_hack"})
    assert {"transformers", "nncf", "matplotlib", "IPython", "tabulate"} <= {*hidden}
    log = str(tmp_path / "imports.log")
    startup = STARTUP.format(hidden=hidden, switches=list(TELEMETRY_OFF), log=log)
    (installed / "sitecustomize.py").write_text(startup, encoding="utf-8")
    env = {name: value for name, value in os.environ.items() if name not in TELEMETRY_OFF}
    env["PYTHONPATH"] = str(installed)

    def run(*arguments):
        line = [sys.executable, *arguments]
        return subprocess.run(line, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_the_readme_leads_to_a_verified_folder(alone, tmp_path):
    settings, program = re.findall(r"(?s)```python\n(.*?)```", README)[:2]
    (tmp_path / "settings.py").write_text(settings)
    done = alone("-m", "onnx_verify", "settings.py")
    assert done.returncode == 0 and ": VERIFIED" in done.stdout, done
    assert alone("-m", "onnx_verify", "settings.py", "--check").returncode == 0
    assert alone("-m", "onnx_verify", "doctor", "deployment/mine.onnx").returncode == 0
    imports = [line.split() for line in (tmp_path / "imports.log").read_text().splitlines()]
    assert {switches for *_, switches in imports} == {"True"}
    with_pytorch = {process for process, name, _ in imports if name == "torch"}
    with_openvino = {process for process, name, _ in imports if name == "openvino"}
    assert len(with_pytorch) == 2 and with_openvino and not with_pytorch & with_openvino
    assert alone("-c", program).stdout == "(5, 2)\n"


BRANCH = """import torch
class Mine(torch.nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x
subject, inputs, other_inputs = Mine(), {"x": torch.ones(2)}, {"x": -torch.ones(3)}
"""


def test_a_finding_names_the_users_line_and_a_lesson(alone, tmp_path):
    (tmp_path / "settings.py").write_text(BRANCH)
    (finding,) = json.loads(alone("-m", "onnx_verify", "settings.py", "--json").stdout)["findings"]
    assert finding["where"].startswith("settings.py:4: ")
    assert finding["section"] == "3. Python control flow"


@pytest.mark.parametrize("line", ["calibration = [inputs]", "import nncf"])
def test_the_missing_extra_is_named(alone, tmp_path, line):
    (tmp_path / "settings.py").write_text(BRANCH + line)
    done = alone("-m", "onnx_verify", "settings.py")
    assert done.returncode == 3 and "exporting" not in done.stderr
    assert "python -m pip install nncf" in " ".join(done.stdout.split())


def test_it_requires_what_it_imports_and_little_else():
    imported = set()
    for file in TOOL.glob("onnx_verify/**/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {one.name.partition(".")[0] for one in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    required = list(map(Requirement, PROJECT["dependencies"]))
    declared = modules_of({canonicalize_name(one.name) for one in required})
    assert imported - sys.stdlib_module_names - declared == {*PROJECT["optional-dependencies"]}
    assert len(required) <= 12
    assert {limit.operator for one in required for limit in one.specifier} == {">="}


def test_no_message_needs_the_course():
    for file in TOOL.glob("onnx_verify/**/*.py"):
        text = file.read_text(encoding="utf-8")
        assert not re.search(r"`onnx-course |\bcu\.\w|course_utils", text), file
