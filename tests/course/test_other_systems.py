"""What Windows and macOS do differently, imitated here. docs/setup.md says what ran where."""

import configparser
import os
import re
import shutil
import stat
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import course_utils as cu
from course_utils.measuring import commands, isolation

import psutil
import pytest
from chapters import CHAPTERS, ROOT, code_cells, read


def cell_with(text, chapter):
    (file,) = (ROOT / "notebooks").glob(f"{chapter}_*.ipynb")
    return next(cell.source for cell in code_cells(read(file)) if text in cell.source)


def test_chapter_07_empties_a_cache_whose_files_are_read_only(tmp_path, monkeypatch):
    (blob := tmp_path / "cache" / "1.blob").parent.mkdir()
    blob.touch(0o400)
    usual = os.unlink

    def as_on_windows(path, **options):
        if not os.stat(path, **options).st_mode & stat.S_IWUSR:
            raise PermissionError(path)
        usual(path, **options)

    monkeypatch.setattr(os, "unlink", as_on_windows)
    exec(cell_with("LOADED_FROM_CACHE", "07").partition("\ndef ")[0], {"folder": tmp_path})
    assert not blob.exists()


def test_chapter_16_examines_the_affinity_only_on_linux(capsys):
    exec(cell_with("def threads_on_one_core", "16"), {"psutil": SimpleNamespace(LINUX=False)})
    assert "Not examined" in capsys.readouterr().out


@pytest.mark.skipif(not shutil.which("curl"), reason="there is no curl")
def test_the_curl_line_of_chapter_14_suits_powershell_5(tmp_path, monkeypatch, capsys):
    """There, `curl` alone is another command, and a program loses its arguments' double quotes."""
    monkeypatch.setattr(commands, "sys", SimpleNamespace(platform="win32"))
    names = {"cu": cu, "folder": tmp_path, "deployment": tmp_path}
    exec("import socket\n" + cell_with('"curl"', "14"), names)
    line = capsys.readouterr().out.splitlines()[-1]
    assert line.startswith(f"& '{shutil.which('curl')}' ") and '"' not in line


def test_the_system_and_not_a_search_of_ours_decides_whether_a_program_exists(monkeypatch):
    """Python 3.11's `which` does not add .exe to a path."""
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert cu.run_command(Path(sys.executable), "-c", "print(1)") == "1\n"


@pytest.mark.parametrize("signature", ["", "(onnx::ModelProto&&, const T&)", "(ModelProto &&)"])
def test_an_error_reads_alike_from_each_compiler(signature, capsys):
    with cu.expect_failure(ValueError, "Unsupported"):
        raise ValueError(f"FAIL : model.cc:182 onnxruntime::Model::Model{signature} Unsupported IR")
    assert capsys.readouterr().out.endswith("    FAIL : Unsupported IR\n")


def test_the_list_of_providers_is_not_compared():
    masks = configparser.ConfigParser(interpolation=None)
    masks.read(ROOT / "tests" / "nbval_masks.cfg", encoding="utf-8")
    on_a_mac = "Available\n  providers: 'CoreMLExecutionProvider,\n  CPUExecutionProvider'"
    assert re.fullmatch(masks["providers"]["regex"], on_a_mac)


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_that_reads_runtime_graphs_keeps_its_core(chapter):
    """Without it, Windows unloads the CPU plugin, and a layer that is still alive crashes."""
    code = "\n".join(cell.source for cell in code_cells(read(chapter)))
    assert "get_runtime_model" not in code or re.search(r"(?m)^core = ov\.Core\(\)", code)
    assert "get_runtime_model" not in code or "compiled = ov.compile_model(model" not in code


def test_chapter_04_gives_no_runtime_the_file_whose_side_file_is_lost():
    """On Windows, ONNX Runtime then crashes if the path has a letter such as Ł."""
    assert not re.search("ort|Session", cell_with("model.onnx.data", "04").replace("export", ""))


def test_a_quota_wakes_the_launcher_although_its_python_has_ended():
    ended, launcher = mock.Mock(), mock.Mock()
    ended.resume.side_effect = psutil.NoSuchProcess(1)
    isolation._pause([ended, launcher], seconds=0)
    assert launcher.mock_calls == [mock.call.suspend(), mock.call.resume()]


def test_no_drawing_is_compared_as_its_layout_depends_on_the_fonts():
    for cell in (cell for chapter in CHAPTERS for cell in code_cells(read(chapter))):
        if any("image/svg+xml" in output.get("data", {}) for output in cell.outputs):
            assert "nbval-ignore-output" in cell.metadata.get("tags", []), cell.source
