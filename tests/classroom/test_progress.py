"""Progress agrees with what the learner's notebooks show."""

import shutil

import course_utils as cu
from course_utils.classroom.notebook_files import BACKUPS
from course_utils.classroom.workspace import WELCOME, renew

import pytest
from answers import BLANK, NAME, RIGHT, UNFINISHED, WRONG, shown, write
from nbformat.v4 import new_code_cell, new_output


def raised(code, name):
    return new_code_cell(code, outputs=[new_output("error", ename=name, evalue="", traceback=[])])


def mark(folder):
    return cu.progress(folder).rows[0]["exercises"].split()[0]


@pytest.fixture
def workspace(tmp_path):
    """A fresh workspace, in which a kernel that has ended once passed the exercise."""
    renew(tmp_path)
    (tmp_path / "notebooks/scratch/progress").mkdir(parents=True)
    (tmp_path / "notebooks/scratch/progress" / NAME).write_text("passed")
    return tmp_path


def test_a_blank_chapter_has_no_tick(workspace):
    write(workspace / BACKUPS / "1" / WELCOME, shown(RIGHT, "✅"))
    write(workspace / "notebooks/.ipynb_checkpoints/00.ipynb", shown(RIGHT, "✅"))
    assert mark(workspace) == "⬜"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (shown(WRONG, "❌"), "❌"),  # the later, right answer was never saved
        (shown(BLANK, "⬜"), "⬜"),
        (shown(RIGHT, "⚠️"), "⚠️"),
        (raised(UNFINISHED, "SyntaxError"), "❌"),
        (raised(RIGHT, "ModelMissing"), "⚠️"),
        (RIGHT, "✅"),  # its output was cleared
    ],
)
def test_the_saved_notebook_decides(workspace, cell, expected):
    write(workspace / WELCOME, cell)
    assert mark(workspace) == expected


@pytest.mark.parametrize("name", ["notebooks/00_welcome_old", "notebooks/0", "mine/Lee (1)"])
def test_the_best_copy_counts_whatever_its_name(workspace, name):
    shutil.rmtree(workspace / "notebooks/scratch")
    (workspace / "notebooks/damaged.ipynb").write_text('{"cells": 3}')
    for paths in ((WELCOME, f"{name}.ipynb"), (f"{name}.ipynb", WELCOME)):
        write(workspace / paths[0], shown(RIGHT, "✅"), encoding="utf-8-sig")
        write(workspace / paths[1], shown(WRONG, "❌"))
        assert mark(workspace) == "✅"


def test_a_kernel_counts_its_own_verdicts_before_they_are_saved(workspace, monkeypatch):
    monkeypatch.chdir(workspace / "notebooks")
    for answer, expected in ((WRONG, "❌"), (RIGHT, "✅"), (BLANK, "⬜")):
        exec(answer, {})
        assert mark(".") == expected


def test_names_a_folder_without_notebooks(tmp_path):
    with pytest.raises(FileNotFoundError, match="There are no notebooks in .*typo"):
        cu.progress(tmp_path / "typo")


@pytest.mark.parametrize(("name", "expected"), [("cu", "✅"), ("uc", "❌")])
def test_running_an_answer_in_a_fresh_kernel_takes_no_tick_away(workspace, name, expected):
    cell = raised(f"{name}.check('{NAME}', answer)", "NameError")
    cell.outputs[0].evalue = f"name '{name}' is not defined"
    write(workspace / WELCOME, "import course_utils as cu", cell)
    assert mark(workspace) == expected
