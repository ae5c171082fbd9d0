import subprocess
import sys

from course_utils import cli
from course_utils.classroom.course_files import course_files
from course_utils.classroom.lab import OPEN_FOLDER
from course_utils.classroom.workspace import WELCOME, renew

import pytest
from chapters import code_cells, read


def test_copies_without_outputs_and_never_overwrites(tmp_path):
    assert renew(tmp_path).added == course_files()
    cells = code_cells(read(tmp_path / WELCOME))
    assert cells
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    (tmp_path / WELCOME).write_text("my answers")
    (tmp_path / "assets" / "journey.svg").unlink()
    assert [path.name for path in renew(tmp_path).added] == ["journey.svg"]
    assert (tmp_path / WELCOME).read_text() == "my answers"


def test_start_names_a_folder_that_it_cannot_use(tmp_path, capsys):
    (tmp_path / "a file").touch()
    assert cli.main(["start", str(tmp_path / "a file")]) == 1
    assert "Cannot copy the course into" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["begin"], ["prepare", "--typo"]])
def test_a_wrong_call_has_status_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)


@pytest.mark.parametrize("place", [".", "course", "course/docs", "course/notebooks/scratch"])
def test_commands_find_the_workspace_from_nearby(tmp_path, monkeypatch, capsys, place):
    renew(tmp_path / "course")
    (tmp_path / place).mkdir(exist_ok=True)
    monkeypatch.chdir(tmp_path / place)
    assert [cli.main([command]) for command in ("progress", "copy", "update")] == [0, 0, 0]
    printed = capsys.readouterr().out
    assert "0 of 2" in printed and printed.count(f"{tmp_path / 'course'} (0 files added") == 2


def test_in_jupyterlab_the_open_workspace_comes_before_a_usual_one(tmp_path, monkeypatch, capsys):
    renew(tmp_path / "workspace")
    renew(tmp_path / "open")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(OPEN_FOLDER, str(tmp_path / "open"))
    assert cli.main(["update"]) == 0
    assert f"is {tmp_path / 'open'} (" in capsys.readouterr().out


def test_the_wheel_carries_the_course(unpacked_wheel):
    code = "from course_utils.classroom.workspace import Path, renew\n"
    code += "from course_utils.paths import COURSE\n"
    code += "print(COURSE.name, len(renew(Path('w')).added))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=unpacked_wheel, text=True)
    assert printed.split() == ["_course", str(len(course_files()))]


def test_the_wheel_carries_the_tool(unpacked_wheel):
    code = "import course_utils as cu, inspect; print(inspect.getfile(cu.examine))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=unpacked_wheel, text=True)
    assert printed.startswith(str(unpacked_wheel / "onnx_verify"))
