"""A workspace follows the course, and keeps the learner's work."""

import itertools
import json
import re
import shutil
import subprocess
import sys
import zipfile

import course_utils as cu
from course_utils import cli
from course_utils.classroom import course_files, workspace
from course_utils.classroom.carry_over import LOST
from course_utils.classroom.notebook_files import BACKUPS
from course_utils.classroom.versions import MANIFEST
from course_utils.classroom.workspace import WELCOME, mark_as_reported, renew

import nbformat
import pytest
from chapters import CHAPTERS, ROOT, exercise_name, read, solution_code, tags
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

STUB = 'def f(): return cu.todo()\ncu.check("00-count-nodes", f)'
ANSWER = STUB.replace("cu.todo()", "'猫'")
FIRST = ["# Title", "x = 1", "The old words about x", STUB, "mine = 'set me'", "## Recap"]


def notebook(sources, ids=None):
    cells = [
        (new_code_cell if "=" in text or "(" in text else new_markdown_cell)(text, id=str(key))
        for text, key in zip(sources, ids or itertools.count(), strict=False)
    ]
    for cell in cells:
        cell.metadata.tags = ["exercise"] * ("cu.check" in cell.source)
    return new_notebook(cells=cells)


def sources(path):
    return [cell.source for cell in read(path).cells]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class Course:
    """A small course that can be corrected, and a workspace of it."""

    def __init__(self, folder):
        self.root, self.workspace = folder / "course", folder / "my work 课程"
        self.chapter, self.page = self.workspace / WELCOME, self.workspace / "docs/page.md"
        (self.root / "notebooks").mkdir(parents=True)
        (self.root / "docs").mkdir()

    def release(self, cells, page="new", ids=None):
        nbformat.write(notebook(cells, ids), self.root / WELCOME)
        (self.root / "docs/page.md").write_text(page)

    def work(self, edits=(), add=()):
        mine = read(self.chapter)
        for place, text in dict(edits).items():
            mine.cells[place].source = text
        for place, text in sorted(dict(add).items(), reverse=True):
            mine.cells.insert(place + 1, new_markdown_cell(text))
        nbformat.write(mine, self.chapter)

    def update(self):
        changes = renew(self.workspace, carry_work=True)
        mark_as_reported(self.workspace)
        return changes


@pytest.fixture
def course(tmp_path, monkeypatch):
    made = Course(tmp_path)
    monkeypatch.setattr(course_files, "COURSE", made.root)
    made.release(FIRST, "old")
    renew(made.workspace)
    return made


def test_copy_replaces_what_was_neither_edited_nor_run(course):
    opened = read(course.chapter)  # as JupyterLab saves a chapter that was only looked at
    opened.cells.append(new_code_cell(""))
    opened.metadata.language_info = {"name": "python"}
    nbformat.write(opened, course.chapter)
    course.release(["# Corrected", *FIRST[1:]])
    assert len(renew(course.workspace).replaced) == 2
    assert (sources(course.chapter)[0], course.page.read_text()) == ("# Corrected", "new")
    assert not (course.workspace / BACKUPS).exists()


@pytest.mark.parametrize("how", ["edited", "run", "damaged"])
def test_copy_leaves_work_alone_and_names_it_only_if_there_is_a_newer_version(course, how, capsys):
    mine = read(course.chapter)
    mine.cells[1].update({"source": "x = 2"} if how == "edited" else {"execution_count": 1})
    course.chapter.write_text("{" if how == "damaged" else nbformat.writes(mine))
    course.page.write_text("my notes")
    before = contents(course.workspace)
    assert len(renew(course.workspace).outdated) == (how == "damaged")

    course.release(["# Corrected", *FIRST[1:]])
    assert cli.main(["copy", str(course.workspace)]) == 0
    printed = capsys.readouterr().out
    assert all(words in printed for words in ("00_welcome", "page.md", "onnx-course update"))
    assert contents(course.workspace) == before


@pytest.mark.parametrize("ids", [None, "abcdefg"], ids=["ids kept", "ids changed"])
def test_update_carries_answers_edits_and_notes_to_their_places(course, ids):
    course.work({3: ANSWER, 4: "mine = 'my model'"}, add={2: "note on x", 3: "note on f"})
    before, new_stub = course.chapter.read_bytes(), f"# a better hint\n{STUB}"
    newer = ["# Title", "x = 1", "The new words about x", new_stub, *FIRST[4:], "More"]
    course.release(newer, ids=ids)

    changes = course.update()
    assert sources(course.chapter) == [
        *newer[:3],
        *("note on x", ANSWER, "note on f", "mine = 'my model'", "## Recap", "More"),
    ]
    (update,) = changes.updated[WELCOME]
    assert not update.remarks and (course.workspace / update.backup).read_bytes() == before


def test_update_keeps_or_names_what_the_course_has_changed_too(course, capsys):
    course.work({1: "x = 99", 3: ANSWER}, add={2: "my note"})
    course.page.write_text("my page")
    course.release(["# Title", "x = 1.0", "Something else entirely", "## Recap"], ids="01a5")
    assert cli.main(["update", str(course.workspace)]) == 0
    printed = capsys.readouterr().out
    for words in ("'x = 99'", "not a notebook", BACKUPS, "reload"):
        assert words in printed
    kept = ["x = 99", "x = 1.0", "Something else entirely", "## Recap", LOST, "my note", ANSWER]
    assert sources(course.chapter)[1:] == kept
    assert b"my page" in contents(course.workspace / BACKUPS).values()


def test_a_note_at_the_end_of_a_corrected_text_becomes_a_cell(course):
    course.work({2: f"{FIRST[2]} (ask about this)"})
    course.release([*FIRST[:2], "The new words about x", *FIRST[3:]])
    course.update()
    assert sources(course.chapter)[2:5] == ["The new words about x", "(ask about this)", STUB]


def test_the_courses_order_wins_and_own_cells_follow_the_cell_above(course):
    course.work({3: ANSWER}, add={1: "note on x", 3: "note on f"})
    mine = read(course.chapter)
    mine.cells.insert(0, mine.cells.pop())  # the recap is dragged to the top
    del mine.cells[4]
    nbformat.write(mine, course.chapter)
    course.release([FIRST[place] for place in (0, 2, 3, 4, 1, 5)], ids="023415")
    course.update()
    moved = [FIRST[2], ANSWER, "note on f", FIRST[4], FIRST[1], "note on x"]
    assert sources(course.chapter) == [FIRST[0], *moved, FIRST[5]]


def test_cells_without_a_place_stay_at_the_end_under_one_heading(course):
    course.work(add={1: "note on x", 2: "note on the words"})
    course.release([*FIRST[:2], *FIRST[3:]], ids="01345")
    course.update()
    course.release([FIRST[0], *FIRST[3:], "More"], ids="0345a")
    course.update()
    assert sources(course.chapter)[-5:] == [
        "## Recap",
        "More",
        LOST,
        "note on x",
        "note on the words",
    ]


def add_code(course, place, code):
    mine = read(course.chapter)
    mine.cells.insert(place, new_code_cell(code))
    nbformat.write(mine, course.chapter)


@pytest.mark.parametrize(
    "newer", ["y = 1", "x = 1\nown = 0", "x = 1\ndel x"], ids=["dropped", "taken", "deleted"]
)
def test_an_answer_that_would_lack_a_name_stays_in_the_earlier_notebook(course, newer, capsys):
    course.work({3: STUB.replace("cu.todo()", "x + own")})
    add_code(course, 1, "own = 2")
    before = course.chapter.read_bytes()
    course.release([FIRST[0], newer, *FIRST[2:]])
    assert cli.main(["update", str(course.workspace)]) == 0

    assert sources(course.chapter) == [FIRST[0], "own = 2", newer, *FIRST[2:]]
    (earlier,) = course.chapter.parent.glob("*before-update*")
    assert earlier.read_bytes() == before and earlier.name in capsys.readouterr().out


@pytest.mark.parametrize("code", ["x = 'mine'", "del x", "print = None"])
def test_a_cell_that_would_break_a_new_cell_of_the_course_is_left_out(course, code):
    add_code(course, 2, code)
    course.release([*FIRST, "print(x + 1)"])
    (update,) = course.update().updated[WELCOME]
    assert sources(course.chapter) == [*FIRST, "print(x + 1)"] and repr(code) in update.remarks[0]


def test_an_edited_setting_reaches_a_new_cell_of_the_course(course):
    course.work({4: "mine = 'my model'"})
    course.release([*FIRST, "print(mine)"])
    (update,) = course.update().updated[WELCOME]
    assert "mine = 'my model'" in sources(course.chapter) and not update.remarks


def test_a_second_update_changes_nothing_even_if_only_the_stub_was_new(course):
    course.work({3: ANSWER})
    course.release([*FIRST[:3], f"# a better hint\n{STUB}", *FIRST[4:]])
    assert course.update().updated
    after = contents(course.workspace)
    assert not renew(course.workspace).outdated and not course.update().updated
    assert contents(course.workspace) == after


def test_two_updates_in_a_row_keep_both_backups_and_one_copy_of_each_note(course):
    course.work({3: ANSWER}, add={0: "my note"})
    for title in ("# Second", "# Third"):
        course.release([title, *FIRST[1:]])
        course.update()
    assert sources(course.chapter) == ["# Third", "my note", *FIRST[1:3], ANSWER, *FIRST[4:]]
    assert len(contents(course.workspace / BACKUPS)) == 2


@pytest.mark.parametrize("manifest", [None, "", "[1]", '{"files": 3}'])
def test_a_lost_or_damaged_manifest_costs_no_work(course, manifest):
    course.work({3: ANSWER})
    (course.workspace / MANIFEST).unlink()
    if manifest is not None:
        (course.workspace / MANIFEST).write_text(manifest)
    course.release(["# Corrected", *FIRST[1:]])
    course.update()
    assert sources(course.chapter) == ["# Corrected", *FIRST[1:3], ANSWER, *FIRST[4:]]


def test_refuses_a_newer_format_and_a_folder_that_is_no_workspace(course, tmp_path, capsys):
    (course.workspace / MANIFEST).write_text(json.dumps({"format": 99}))
    assert cli.main(["update", str(course.workspace)]) == 1
    assert cli.main(["update", str(tmp_path / "typo")]) == 1
    errors = capsys.readouterr().err
    assert "newer course" in errors and "typo is not a workspace" in errors
    assert not (tmp_path / "typo").exists()


@pytest.mark.parametrize("step", ["_examine", "carry_over", "_keep"])
@pytest.mark.parametrize("has_work", [True, False])
def test_a_save_during_the_update_is_merged_too(course, monkeypatch, step, has_work):
    course.work({3: ANSWER} if has_work or step != "_examine" else {})
    course.release([*FIRST, "A new ending"])
    usual, notes = getattr(workspace, step), ["saved meanwhile"]

    def then_save(*arguments):
        found = usual(*arguments)
        if notes and (step != "_examine" or arguments[0] == course.chapter):
            course.work(add={0: notes.pop()})
        return found

    monkeypatch.setattr(workspace, step, then_save)
    (update,) = course.update().updated[WELCOME]
    assert {"saved meanwhile", "A new ending"} <= {*sources(course.chapter)}
    assert "saved meanwhile" in sources(course.workspace / update.backup)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not replace an open file")
def test_a_save_that_is_under_way_when_the_file_is_replaced_reaches_the_backup(course):
    course.work({3: ANSWER})
    course.release([*FIRST, "A new ending"])
    with course.chapter.open("ab") as editor:
        (update,) = course.update().updated[WELCOME]
        editor.write(b"late")
    assert (course.workspace / update.backup).read_bytes().endswith(b"late")


# Ends the process, with no clean-up, just before its Nth change on the disk.
KILLED_UPDATE = """
import itertools, os, pathlib, sys
from course_utils.classroom import commands, course_files

course_files.COURSE, folder = map(pathlib.Path, sys.argv[1:3])
steps = itertools.count()

def kill(event, arguments):
    changes = event in ("os.rename", "os.link", "os.mkdir", "os.remove") or (
        event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    )
    if changes and str(folder) in str(arguments[0]) and next(steps) == int(sys.argv[3]):
        if event == "open" and arguments[2] & os.O_TRUNC:
            pathlib.Path(arguments[0]).write_text("half")
        os._exit(9)

sys.addaudithook(kill)
commands.update(str(folder))
"""


def test_an_update_that_is_killed_at_any_step_loses_nothing(course, tmp_path, capfd):
    course.work({1: "x = 99", 3: ANSWER}, add={0: "my note"})
    add_code(course, 1, "print = None")  # it is left out, so the earlier notebook stays
    mine = course.chapter.read_bytes()
    course.release(["# Title", "x = 1.0", *FIRST[2:], "print(x)"])
    for step in itertools.count():
        copy = shutil.copytree(course.workspace, tmp_path / str(step))
        command = [sys.executable, "-c", KILLED_UPDATE, course.root, copy, str(step)]
        status = subprocess.call(command)
        assert status in (0, 9) and mine in contents(copy).values()
        assert ANSWER in sources(copy / WELCOME)
        assert cli.main(["update", str(copy)]) == 0
        printed = capfd.readouterr().out
        assert "'x = 99'" in printed and str(copy / BACKUPS) in printed
        assert sources(copy / WELCOME) == [
            "# Title",
            "my note",
            "x = 99",
            "x = 1.0",
            FIRST[2],
            ANSWER,
            *FIRST[4:],
            "print(x)",
        ]
        assert [one.read_bytes() for one in copy.glob("notebooks/*before-update*")] == [mine]
        assert mine in contents(copy / BACKUPS).values()
        assert (copy / "docs/page.md").read_text() == "new"
        if status == 0:
            break
    assert step > 12


@pytest.fixture
def format_1(tmp_path):
    """What `onnx-course copy` made in the first release, without the photos and weights."""
    zipfile.ZipFile(ROOT / "tests" / "format_1_workspace.zip").extractall(tmp_path / "old")
    return tmp_path / "old"


def test_an_untouched_workspace_in_format_1_becomes_a_fresh_one(format_1, tmp_path):
    assert not renew(format_1).outdated
    renew(tmp_path / "fresh")
    for path in CHAPTERS:
        assert sources(format_1 / "notebooks" / path.name) == sources(
            tmp_path / "fresh/notebooks" / path.name
        )
    assert contents(format_1 / "docs") == contents(tmp_path / "fresh" / "docs")


def solve(path):
    """Answer every exercise with a note below. Each second verdict is only in scratch/progress."""
    mine, work = read(path), []
    for place in reversed(range(len(mine.cells))):
        if "exercise" in tags(cell := mine.cells[place]):
            name = exercise_name(cell)
            cell.source = solution_code(mine.cells[place + 1])
            if len(work) % 2:
                (path.parent / "scratch/progress" / name).write_text("passed")
            else:
                cell.outputs = [new_output("stream", text=f"✅ {name}: passed\n")]
            mine.cells.insert(place + 1, new_markdown_cell(f"My note on {name}"))
            work.append([cell.source, f"My note on {name}"])
    nbformat.write(mine, path)
    return work


def test_a_workspace_in_format_1_comes_through_whole_from_a_wheel(format_1, unpacked_wheel):
    (format_1 / "notebooks/scratch/progress").mkdir(parents=True)
    work = {path: solve(path) for path in format_1.glob("notebooks/*.ipynb")}
    (format_1 / "notebooks/mine.py").write_text("my own file")
    before, ticks = contents(format_1), cu.progress(format_1).rows
    assert sum(row["exercises"].count("✅") for row in ticks) == sum(map(len, work.values())) == 44

    def update():
        command = [sys.executable, "-m", "course_utils", "update", format_1]
        return subprocess.check_output(command, cwd=unpacked_wheel, text=True)

    assert not re.search("Could not carry|both changed|is not in the new", update())
    for path, pieces in work.items():
        now, newest = sources(path), course_files.fresh(path.relative_to(format_1)).notebook.cells
        assert all(piece in map(list, itertools.pairwise(now)) for piece in pieces)
        assert len(now) == len(newest) + len(pieces)
        assert all(cell.source in now for cell in newest if "exercise" not in tags(cell))
        nbformat.validate(read(path))
    after = contents(format_1)
    assert {text for name, text in before.items() if name.parts[0] == "notebooks"} <= {
        *after.values()
    }
    assert cu.progress(format_1).rows == ticks
    assert "0 files added, 0 renewed" in update() and contents(format_1) == after
