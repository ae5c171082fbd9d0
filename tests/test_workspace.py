import subprocess
import sys
import zipfile

from course_utils import cli
from course_utils.workspace import WELCOME, copy_course, course_files

import pytest
from chapters import ROOT, code_cells, read


def test_copies_without_outputs_and_never_overwrites(tmp_path):
    assert copy_course(tmp_path) == course_files()
    cells = code_cells(read(tmp_path / WELCOME))
    assert cells
    assert not any(cell.outputs or cell.execution_count for cell in cells)

    (tmp_path / WELCOME).write_text("my answers")
    (tmp_path / "assets" / "journey.svg").unlink()
    assert [path.name for path in copy_course(tmp_path)] == ["journey.svg"]
    assert (tmp_path / WELCOME).read_text() == "my answers"


def test_start_names_a_folder_that_it_cannot_use(tmp_path, capsys):
    (tmp_path / "a file").touch()
    assert cli.main(["start", str(tmp_path / "a file")]) == 1
    assert "Cannot copy the course into" in capsys.readouterr().err


@pytest.mark.parametrize("arguments", [[], ["begin"], ["prepare", "--typo"]])
def test_a_wrong_call_has_status_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)


def test_the_wheel_carries_the_course(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    code = (
        "import course_utils.workspace as w; print(w.COURSE.name, len(w.copy_course(w.Path('w'))))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path / "site", text=True
    )
    assert printed.split() == ["_course", str(len(course_files()))]
