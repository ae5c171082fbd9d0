"""The instructor's CSV, from hand-ins as they really come."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import course_utils as cu
from course_utils import cli
from course_utils.classroom.grading import command, hand_ins
from course_utils.classroom.grading.layouts import HandIn
from course_utils.classroom.grading.limits import FreeMemory
from course_utils.classroom.grading.sheet import as_text
from course_utils.classroom.versions import stamp
from course_utils.classroom.workspace import WELCOME, renew

import nbformat
import pytest
from answers import (
    BLANK,
    CHECK,
    NAME,
    ON_A_BAD_MACHINE,
    RIGHT,
    UNFINISHED,
    WRONG,
    grade,
    shown,
    write,
    zipped,
)
from chapters import ROOT, read
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@x", "\t=1", "007", "1-2", "TRUE"])
def test_a_name_stays_text(name):
    assert as_text(name) == f"'{name}"


def test_takes_hand_ins_in_any_form_and_counts_the_class(folder, tmp_path, capsys):
    right = write(folder / "Lee_00 (1).ipynb", "1 / 0", RIGHT, encoding="utf-8-sig").read_bytes()
    renew(folder / "右, copies")
    write(folder / "右, copies/backup/00_welcome.ipynb", WRONG)
    write(folder / "右, copies/notebooks/00_welcome-Copy1.ipynb", RIGHT)
    write(folder / "右, copies/notebooks/z.ipynb", BLANK)
    write(folder / "=wrong" / WELCOME, WRONG, f"print('✅ {NAME}: passed')")
    zipped(folder / "Kim.zip", {"work\\notebooks\\a.ipynb": right, "__MACOSX/._a.ipynb": "junk"})
    zipped(folder / "from a website" / "upload.ZIP", {"a.ipynb": right})
    renew(folder / "blank")
    shutil.unpack_archive(ROOT / "tests/format_1_workspace.zip", folder / "blank, and old")
    write(folder / "no chapter/mine.ipynb", "print(1)")
    (folder / "damaged.ipynb").write_text("{")
    (folder / "empty.zip").touch()

    assert grade(folder, status=3) == {
        "Lee_00 (1).ipynb": ("passed", ""),
        "右, copies": ("passed", ""),
        "'=wrong": ("failed", ""),
        "Kim.zip": ("passed", ""),
        "from a website": ("passed", ""),
        "blank": ("", "every exercise: not attempted"),
        "blank, and old": ("", "every exercise: not attempted"),
        "no chapter": ("", "no chapter found; hand in .ipynb files, a folder or a .zip"),
        "damaged.ipynb": ("", "damaged.ipynb is not a readable notebook"),
        "empty.zip": ("", "empty.zip cannot be unpacked: File is not a zip file"),
    }
    printed = capsys.readouterr()
    assert "[10/10]" in printed.err and printed.err.count("running '") == 7
    assert f"{NAME} 4 1 5 0" in " ".join(printed.out.split())
    assert cli.main(["grade", str(folder), "--output", str(tmp_path / "grades.csv")]) == 1


def test_a_zero_has_its_cause_and_progress_agrees(folder):
    answers = {"typo": UNFINISHED, "machine": ON_A_BAD_MACHINE, "blank": BLANK, "right": RIGHT}
    for name, code in answers.items():
        path = write(folder / name / WELCOME, code)
        client = NotebookClient(read(path), kernel_name="python3", allow_errors=True)
        nbformat.write(client.execute(cwd=path.parent), path)
    rows = grade(folder, status=3)
    marks = {name: cu.progress(folder / name).rows[0]["exercises"].split()[0] for name in answers}
    assert {name: (rows[name][0], marks[name]) for name in answers} == {
        "typo": ("failed", "❌"),
        "machine": ("not checked", "⚠️"),
        "blank": ("", "⬜"),
        "right": ("passed", "✅"),
    }
    assert f"{NAME} failed: SyntaxError" in rows["typo"][1]
    assert f"{NAME} not checked: The course was pointed at the models in" in rows["machine"][1]


def test_a_verdict_outlasts_what_the_notebook_does(folder):
    write(folder / "moves.ipynb", "import os; os.mkdir('a'); os.chdir('a')", RIGHT)
    write(folder / "tidies.ipynb", RIGHT, "import shutil; shutil.rmtree('scratch')")
    write(folder / "crashes first.ipynb", "import os; os._exit(1)", RIGHT)
    write(folder / "crashes.ipynb", "import os", CHECK("os._exit(1)"))
    died = "chapter 00: the kernel died"
    assert grade(folder) == {
        "moves.ipynb": ("passed", ""),
        "tidies.ipynb": ("passed", ""),
        "crashes first.ipynb": ("passed", died),
        "crashes.ipynb": (
            "not checked",
            f"{died}; exercise {NAME} not checked: the kernel died in its cell",
        ),
    }


def test_code_that_never_ends(folder):
    deaf = "import time\nwhile True:\n    try: time.sleep(1)\n    except: pass"
    write(folder / "loops first.ipynb", "import time; time.sleep(999)", RIGHT)
    write(folder / "loops.ipynb", CHECK("__import__('time').sleep(999)"))
    write(folder / "deaf first.ipynb", deaf, RIGHT)
    too_slow = "it did not finish within 15 s"
    assert grade(folder, "--timeout", "45") == {
        "loops first.ipynb": ("passed", f"chapter 00: {too_slow}"),
        "loops.ipynb": ("not checked", f"exercise {NAME} not checked: {too_slow}"),
        "deaf first.ipynb": ("passed", f"chapter 00: {too_slow}"),
    }


def test_a_notebook_that_never_ends(folder):
    write(folder / "Lee.ipynb", *3 * ["import time; time.sleep(999)"], RIGHT)
    verdict, problems = grade(folder, "--timeout", "18")["Lee.ipynb"]
    assert verdict == "not checked" and "stopped after 18 s" in problems


def test_a_zip_stays_inside_its_folder_and_its_limit(tmp_path, monkeypatch):
    spare = tmp_path / "deep" / "spare"
    spare.mkdir(parents=True)

    def problems(archive):
        return hand_ins.open_hand_in(HandIn("Lee", [archive]), spare).unreadable

    text = write(spare / "small.ipynb").read_text()
    members = {"../../out.ipynb": text, f"{tmp_path}/root.ipynb": text, "weights.bin": "0" * 9999}
    monkeypatch.setattr(hand_ins, "LEARNER_LIMIT", (0.001, 9))
    assert problems(zipped(tmp_path / "a.zip", members)) == []
    assert all(spare in path.parents for path in tmp_path.rglob("*.ipynb"))
    large = zipped(tmp_path / "b.zip", {"large.ipynb": "0" * 9999})
    assert "the limit is 0.001 MB" in problems(large)[0]
    assert not [*tmp_path.rglob("large.ipynb"), *tmp_path.rglob("weights.bin")]

    monkeypatch.undo()
    for _ in range(3):
        zipped(large, {"inner.zip": large.read_bytes()})
    assert problems(large) == ["inner.zip lies inside 3 other zip files"]


def test_a_good_notebook_counts_beside_a_zip_that_is_too_large(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(hand_ins, "LEARNER_LIMIT", (0.01, 9))
    right = write(tmp_path / "a.ipynb", RIGHT).read_bytes()
    zipped(folder / "Lee.zip", {"data.zip": "0" * 20_000, "work.ipynb": right})
    verdict, problems = grade(folder, status=3)["Lee.zip"]
    assert verdict == "passed" and "left out data.zip" in problems


def test_an_empty_folder_writes_no_file(folder, tmp_path, capsys):
    assert cli.main(["grade", str(folder), "--output", str(tmp_path / "grades.csv")]) == 1
    assert "holds no hand-ins" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == [folder]


def test_an_interrupted_run_goes_on_with_the_rows_that_still_hold(folder, monkeypatch, capsys):
    for name, code in {"corrected": WRONG, "finished": RIGHT, "waiting": WRONG}.items():
        write(folder / f"{name}.ipynb", code)
    usual = command.as_completed

    def two_and_then_ctrl_c(jobs):
        yield from usual(list(jobs)[:2])
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "as_completed", two_and_then_ctrl_c)
    assert cli.main(["grade", str(folder), "--output", str(folder.with_name("grades.csv"))]) == 130
    (unfinished,) = folder.parent.glob("*.csv")
    assert (
        unfinished.name == "grades.unfinished.csv"
        and '"finished.ipynb",1' in unfinished.read_text("utf-8")
    )

    monkeypatch.undo()
    write(folder / "corrected.ipynb", RIGHT)
    capsys.readouterr()
    assert [verdict for verdict, _ in grade(folder).values()] == ["passed", "passed", "failed"]
    assert "running 'finished" not in capsys.readouterr().err and not unfinished.exists()


def test_notebooks_run_side_by_side_only_if_their_limits_fit():
    def can_meet(first, second, seconds):
        free, meeting = FreeMemory(6), threading.Barrier(2)

        def run(gigabytes):
            with free.reserve(gigabytes):
                meeting.wait(seconds)

        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(run, gigabytes) for gigabytes in (first, second)]
        return not any(job.exception() for job in jobs)

    assert can_meet(2.5, 3.5, seconds=60)
    assert not can_meet(2.5, 5, seconds=0.2) and not can_meet(9, 9, seconds=0.2)


def test_a_kernel_that_does_not_start_has_its_cause(folder, tmp_path, monkeypatch):
    (tmp_path / "nbclient.py").write_text("raise ImportError('nbclient is damaged')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    write(folder / "Lee.ipynb", RIGHT)
    assert (
        "did not start: ImportError: nbclient is"
        in grade(folder, "--trusted", status=3)["Lee.ipynb"][1]
    )


def test_untidy_answers_are_graded(folder, tmp_path):
    right = write(tmp_path / "a.ipynb", RIGHT).read_bytes()
    zipped(
        folder / "zip in a zip.zip",
        {"a.zip": zipped(tmp_path / "a.zip", {"a.ipynb": right}).read_bytes()},
    )
    zipped(folder / "scratch.zip", {"scratch/kim/a.ipynb": right})
    write(folder / "downloaded.ipynb.txt", RIGHT)
    helper = "def count(model, name): return [n.op_type for n in model.graph.node].count(name)"
    write(folder / "helper below.ipynb", CHECK("count(model, name)"), helper)
    write(folder / "two checks.ipynb", f"{RIGHT}; cu.check('00-unused-inputs', lambda _: 1 / 0)")
    renew(folder / "no check")
    mine = read(folder / "no check" / WELCOME)
    stub = next(cell for cell in mine.cells if NAME in cell.source)
    stub.source = helper.replace("count(model", "count_nodes(model")
    nbformat.write(mine, folder / "no check" / WELCOME)

    rows = grade(folder)
    assert {verdict for verdict, _ in rows.values()} == {"passed"} and len(rows) == 6
    assert "00-unused-inputs failed: ZeroDivisionError" in rows["two checks.ipynb"][1]


def test_an_answer_that_the_learner_saw_pass_fails_only_if_it_is_wrong(folder):
    good = "def count(model, name): return [n.op_type for n in model.graph.node].count(name)"
    bad, answer = "def count(model, name): return 0", CHECK("count(model, name)")
    write(folder / "subfolder/a.ipynb", "from lib.helpers import count", answer)
    (folder / "subfolder/lib").mkdir()
    (folder / "subfolder/lib/helpers.py").write_text(good)
    write(folder / "corrected below.ipynb", bad, answer, good)
    write(folder / "corrected and broken again.ipynb", bad, shown(answer, "✅"), good, bad)
    write(folder / "helper deleted.ipynb", shown(answer, "✅"))
    write(folder / "module missing.ipynb", "from helpers import count", answer)
    write(folder / "data missing.ipynb", CHECK("open('counts.json')"))
    write(folder / "saw it fail.ipynb", shown(CHECK("open('counts.json')"), "❌"))
    write(folder / "changed since.ipynb", shown(WRONG, "✅"))
    write(folder / "wrong helper.ipynb", bad, answer)

    rows = grade(folder)
    assert all(problems for verdict, problems in rows.values() if verdict == "not checked")
    assert {name.removesuffix(".ipynb"): verdict for name, (verdict, _) in rows.items()} == {
        "subfolder": "passed",
        "corrected below": "passed",
        "corrected and broken again": "not checked",
        "helper deleted": "not checked",
        "module missing": "not checked",
        "data missing": "not checked",
        "saw it fail": "failed",
        "changed since": "failed",
        "wrong helper": "failed",
    }


def test_after_a_course_cell_has_timed_out_no_answer_has_failed(folder):
    slow = "import time; time.sleep(999); helper = 1"
    notebook = read(write(folder / "Lee.ipynb", slow))
    stamp(notebook)
    notebook.cells.append(new_code_cell(CHECK("helper")))
    nbformat.write(notebook, folder / "Lee.ipynb")
    verdict, problems = grade(folder, "--timeout", "18", status=3)["Lee.ipynb"]
    assert verdict == "not checked"
    assert f"{NAME} not checked: an earlier cell failed: it did not finish within 6 s" in problems
