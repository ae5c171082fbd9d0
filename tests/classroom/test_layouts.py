"""One row for each learner, from the downloads of course sites."""

import shutil

from course_utils import cli
from course_utils.classroom.grading.hand_ins import open_hand_in
from course_utils.classroom.grading.layouts import find_hand_ins
from course_utils.libraries import SetupError

import pytest
from answers import RIGHT, WRONG, grade, write, zipped

SUBMITTERS = """\
---
submission_101:
  :submitters:
  - :name: Kim
    :sid: '007'
    :email: kim@example.org
  - :name: Kim
    :email: kim2@example.org
  :created_at: 2026-01-01 10:00:00.000000000 Z
submission_102:
  :submitters:
  - :name: 李
    :email: li@example.org
"""
# Each file of a download, and the learners who get it
DOWNLOADS = {
    "Canvas": {
        "leekim_11_501_00_welcome.ipynb": ["leekim_11"],
        "leekim_11_502_01_proto_anatomy-1.ipynb": ["leekim_11"],
        "leekim_LATE_12_503_00_welcome.ipynb": ["leekim_12"],
        "de_la_cruz_13_504_2026_12_essay.pdf": ["de_la_cruz_13"],
        "müller_14_text.html": ["müller_14"],
        "mu\u0308ller_15_505_00_welcome.ipynb": ["mu\u0308ller_15"],
        "शर्मा_16_506_00_welcome.ipynb": ["शर्मा_16"],
        "o'neill-roy_17_507_00_welcome.ipynb": ["o'neill-roy_17"],
    },
    "Canvas, anonymous": {
        "anon_Ab3dE_501_00_welcome.ipynb": ["anon_Ab3dE"],
        "LATE_anon_12345_502_00_welcome.ipynb": ["anon_12345"],
    },
    "Moodle": {
        "Kim Lee_21_assignsubmission_file/00_welcome.ipynb": ["Kim Lee_21"],
        "Kim Lee_21_assignsubmission_onlinetext/onlinetext.html": ["Kim Lee_21"],
        "Kim Lee_22_assignsubmission_file_/more/00_welcome.ipynb": ["Kim Lee_22"],
    },
    "Moodle, without folders": {
        "Kim Lee_21_assignsubmission_file_00_welcome.ipynb": ["Kim Lee_21"],
        "Kim Lee_21_assignsubmission_file_01_proto.ipynb": ["Kim Lee_21"],
        "Participant_23_assignsubmission_file_00_welcome.ipynb": ["Participant_23"],
    },
    "Gradescope": {
        "assignment_9_export/submission_metadata.yml": [],
        "assignment_9_export/submission_101/a.ipynb": [
            "Kim <kim@example.org>",
            "Kim <kim2@example.org>",
        ],
        "assignment_9_export/submission_102/b.ipynb": ["李 <li@example.org>"],
    },
}


@pytest.mark.parametrize("site", DOWNLOADS)
@pytest.mark.parametrize("form", ["zip", "zip in a folder", "unpacked", "unpacked in a folder"])
def test_a_download_has_a_row_for_each_learner(site, form, tmp_path):
    contents = {name: SUBMITTERS if name.endswith(".yml") else name for name in DOWNLOADS[site]}
    place = zipped(tmp_path / "packed" / "submissions.zip", contents)
    if "unpacked" in form:
        shutil.unpack_archive(place, place := tmp_path / "unpacked" / "submissions")
    found = find_hand_ins(place.parent if "in a folder" in form else place, tmp_path)

    owners = {name: [] for name in contents}
    for hand_in in found:
        for part in hand_in.parts:
            for file in filter(lambda path: path.is_file(), [part, *part.rglob("*")]):
                owners[file.read_text(encoding="utf-8")].append(hand_in.learner)
    assert owners == DOWNLOADS[site]


@pytest.mark.parametrize("odd", ["notes.txt", "solution.ipynb", "kim_1_5_a (1).ipynb", "x/y.zip"])
@pytest.mark.parametrize("enclosing", ["", "submissions/"])
def test_one_odd_file_does_not_turn_a_class_into_one_learner(odd, enclosing, folder, tmp_path):
    names = ["kim_1_5_a.ipynb", "lee_2_6_a.ipynb", "roy_3_7_a.ipynb", odd]
    zipped(folder / "class.zip", {"read me.txt": ""} | {enclosing + name: "" for name in names})
    assert {"lee_2", "roy_3"} < {one.learner for one in find_hand_ins(folder, tmp_path)}


def test_photos_whose_names_look_like_canvas_do_not_split_a_learner(folder, tmp_path):
    names = ["a.ipynb", "IMG_20260101_101500_1.jpg", "IMG_20260102_101501_1.jpg"]
    zipped(folder / "Kim.zip", dict.fromkeys(names, ""))
    assert [one.learner for one in find_hand_ins(folder, tmp_path)] == ["Kim.zip"]


def test_names_that_only_look_like_canvas_are_not_merged(folder, tmp_path):
    names = ["task_1_2_kim.ipynb", "task_1_2_lee.ipynb"]
    for name in names:
        write(folder / name, RIGHT)
    assert [one.learner for one in find_hand_ins(folder, tmp_path)] == names


def test_a_zip_of_numbered_chapters_is_one_learner(folder, tmp_path):
    zipped(folder / "Kim.zip", {"00_1_first try.ipynb": "", "01_2_second.ipynb": ""})
    assert [one.learner for one in find_hand_ins(folder, tmp_path)] == ["Kim.zip"]


def test_a_learners_module_gets_its_name_back(folder, tmp_path):
    for learner in ("kim_11_50", "lee_12_60"):
        write(folder / f"{learner}1_00.ipynb", RIGHT)
        (folder / f"{learner}2_my_tools.py").write_text("the first try")
        (folder / f"{learner}10_my_tools-1.py").write_text(learner)
    (found,) = open_hand_in(find_hand_ins(folder, tmp_path)[0], tmp_path).notebooks
    assert {name: file.read_text() for name, file in found.modules.items()} == {
        "my_tools.py": "kim_11_50"
    }


def test_damaged_names_are_refused(folder, tmp_path):
    (folder / "submission_metadata.yml").write_text("submission_1: [")
    with pytest.raises(SetupError, match="Cannot read the learners' names"):
        find_hand_ins(folder, tmp_path)


def test_grades_a_packed_download_and_speaks_up_for_an_unknown_layout(folder, tmp_path, capsys):
    right, wrong = (write(tmp_path / "a.ipynb", code).read_bytes() for code in (RIGHT, WRONG))
    zipped(folder / "canvas.zip", {"kim_1_5_a.ipynb": right, "lee_2_6_a.ipynb": wrong})
    zipped(folder / "other.zip", {"Kim/a.ipynb": right, "Lee/a.ipynb": right})
    rows = grade(folder)
    assert (rows["kim_1"], rows["lee_2"]) == (("passed", ""), ("failed", ""))
    for text in (rows["other.zip"][1], capsys.readouterr().err):
        assert "2 notebooks count (other.zip/Kim/a.ipynb" in text and "different learners" in text
    assert cli.main(["grade", str(tmp_path / "a.ipynb")]) == 1
