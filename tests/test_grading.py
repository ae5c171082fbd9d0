"""A learner's progress, and the instructor's CSV."""

import csv
import shutil

import course_utils as cu
from course_utils import cli
from course_utils.grading import as_text
from course_utils.workspace import WELCOME, copy_course

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

CHECK = "import course_utils as cu; cu.check('00-count-nodes', lambda model, name: {})".format
RIGHT, WRONG = CHECK("sum(node.op_type == name for node in model.graph.node)"), CHECK(0)


def hand_in(workspace, *cells):
    copy_course(workspace)
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), workspace / WELCOME)


def test_progress_follows_the_checks_and_outlasts_the_scratch_folder(tmp_path, monkeypatch):
    saved = new_code_cell(outputs=[new_output("stream", text="✅ 03-choose-atol: passed\n")])
    hand_in(tmp_path, saved)
    monkeypatch.chdir(tmp_path / "notebooks")
    for answer, row in ((WRONG, ("0 of 1", "❌")), (RIGHT, ("1 of 1", "✅"))):
        exec(answer, {})
        assert tuple(cu.progress().rows[0].values())[1:] == row
    shutil.rmtree("scratch")
    assert cu.progress(tmp_path).rows[3]["exercises"] == "⬜ ⬜ ⬜ ✅"


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@x", "\t=1", "007", "1-2", "TRUE"])
def test_a_name_stays_text(name):
    assert as_text(name) == f"'{name}"


def test_grades_by_running_and_survives_what_learners_hand_in(tmp_path):
    folder, output = tmp_path / "hand-ins", tmp_path / "grades.csv"
    hand_in(folder / "右, right" / "workspace", "1 / 0", RIGHT)
    hand_in(folder / "=wrong", WRONG, "print('✅ 00-count-nodes: passed')")
    hand_in(folder / "looping", "while True: pass", RIGHT)
    deaf = "import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(999)"
    hand_in(folder / "stuck", RIGHT, deaf)
    hand_in(folder / "damaged")
    (folder / "damaged" / WELCOME).write_text("{")
    (folder / "packed.zip").touch()
    before = sorted(folder.rglob("*")), psutil.Process().children(recursive=True)

    assert cli.main(["grade", str(folder), "--output", str(output), "--timeout", "20"]) == 0
    with output.open(encoding="utf-8-sig", newline="") as file:
        rows = {
            row["learner"]: (row["00-count-nodes"], row["problems"]) for row in csv.DictReader(file)
        }
    assert rows == {
        "右, right": ("passed", ""),
        "'=wrong": ("failed", ""),
        "looping": ("passed", ""),
        "stuck": ("passed", "chapter 00: stopped after 20 s"),
        "damaged": ("", "chapter 00: not a readable notebook"),
        "packed.zip": ("", "no chapter found; unpack it if it is an archive"),
    }
    assert (sorted(folder.rglob("*")), psutil.Process().children(recursive=True)) == before
    assert cli.main(["grade", str(folder), "--output", str(output)]) == 1  # never overwrites
