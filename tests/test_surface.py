"""Users may rely on what the README, the docs and the chapters show. All of it must exist."""

import ast
import pkgutil
import re
import subprocess
import sys

import course_utils as cu
import onnx_verify
from course_utils import cli

import pytest
from chapters import CHAPTERS, ROOT, read

PAGES = [ROOT / name for name in ("README.md", "CHANGELOG.md", "verify/README.md")]
PAGES += sorted((ROOT / "docs").glob("*.md"))
TEXTS = [page.read_text(encoding="utf-8") for page in PAGES]
TEXTS += ["\n".join(cell.source for cell in read(chapter).cells) for chapter in CHAPTERS]
BESIDE_CU = {"paths", "detections", "classify", "chat", "server"}


def names_in(text):
    """The dotted names inside course_utils that a text uses, by whatever alias it imports."""
    aliases = {"cu": "", "course_utils": ""}
    for line in re.findall(r"^from course_utils\S* import .+", text, re.MULTILINE):
        statement = ast.parse(line).body[0]
        for name in statement.names:
            inside = f"{statement.module}.{name.name}".removeprefix("course_utils.")
            aliases[name.asname or name.name] = f"{inside}."
            yield inside
    for alias, prefix in aliases.items():
        for name in re.findall(rf"(?<![\w./]){alias}\.(?!py\b|__)(\w+(?:\.\w+)*)", text):
            yield prefix + name


SHOWN = sorted({name for text in TEXTS for name in names_in(text)})


def test_every_name_that_is_shown_exists():
    assert {"check", "paths.ASSETS", "detections.draw_anchors", "classify.decode"} <= {*SHOWN}
    for name in SHOWN:
        pkgutil.resolve_name(f"course_utils.{name}")


def test_the_declared_surface_is_the_one_that_is_shown():
    assert {name.partition(".")[0] for name in SHOWN} == {*cu.__all__, *BESIDE_CU}


def test_every_path_that_is_shown_exists():
    pattern = r"(?<![\w/-])(?:course_utils|verify|tools|tests)/[\w/.]*\w"
    paths = {path for text in TEXTS for path in re.findall(pattern, text)}
    assert "tools/pipeline_benchmark.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_command_and_option_that_is_shown_exists(capsys):
    calls = {call for text in TEXTS for call in re.findall(r"onnx-course (\w+)([^`\n]*)", text)}
    assert len(calls) > 10
    for command, rest in calls:
        with pytest.raises(SystemExit, match="0"):
            cli.main([command, "--help"])
        usage = capsys.readouterr().out
        assert [option for option in re.findall(r"--[\w-]+", rest) if option not in usage] == []


def test_the_tool_has_what_is_shown_and_the_course_has_the_same():
    shown = {name for text in TEXTS for name in re.findall(r"\bonnx_verify\.(\w+)", text)}
    assert shown == {*onnx_verify.__all__}
    assert all(getattr(cu, name) is getattr(onnx_verify, name) for name in shown)
    for start in ([], ["doctor"]):
        line = [sys.executable, "-m", "onnx_verify", *start, "--help"]
        usage = subprocess.check_output(line, text=True)
        pattern = r"onnx-verify doctor ([^`\n]*)" if start else r"onnx-verify (?!doctor)([^`\n]*)"
        calls = " ".join(call for text in TEXTS for call in re.findall(pattern, text))
        assert (options := re.findall(r"--[\w-]+", calls))
        assert [option for option in options if option not in usage] == []


def test_no_page_installs_our_packages_by_name():
    """A stranger may own these names on PyPI."""
    assert not re.search(r"pip install [\"']?onnx[-_](verify|course)(?!-\d)", "\n".join(TEXTS))


def test_the_imports_run_one_way():
    code = "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
