"""One order of the chapters, and entrances that work."""

import itertools
import re

from course_utils.classroom.grading.run import SHORT_BENCHMARKS

import pytest
from chapters import CHAPTERS, IN_ORDER, README, ROOT, anchor, code_cells, read
from cores import cores_for
from names import Names, needs
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

NAMES = [path.name for path in IN_ORDER]
CORE = README.partition("| The electives")[0].count("\n| [")
WELCOME = "\n".join(cell.source for cell in read(CHAPTERS[0]).cells)


def test_the_readme_lists_each_chapter_once():
    assert sorted(IN_ORDER) == CHAPTERS
    assert [name[:2] for name in NAMES[CORE - 2 : CORE + 1]] == ["12", "15", "05"]


def test_the_welcome_has_the_same_order_and_the_same_core():
    rows = re.findall(r"(?m)^\| (?:\[\d\d .*?\]\((.*?)\)|The electives)", WELCOME)
    assert rows == [*NAMES[:CORE], "", *NAMES[CORE:]]


def test_the_agenda_has_the_same_order():
    page = (ROOT / "docs" / "instructors.md").read_text(encoding="utf-8")
    days = " ".join(re.findall(r"(?m)^\| Day \d(.*)", page))
    assert re.findall(r"\d\d", days) == [name[:2] for name in NAMES]


def test_next_follows_that_order_and_says_when_it_leaves_the_core():
    for place, (one, other) in enumerate(itertools.pairwise(IN_ORDER), start=1):
        words, target = re.search(r"(Next.*?): \[.*?\]\((.*?)\)", footer(one)).groups()
        assert (target, "elective" in words) == (other.name, place >= CORE)
        assert re.match(r"Previous: \[.*?\]\((.*?)\)", footer(other))[1] == one.name


def footer(path):
    return read(path).cells[-1].source.splitlines()[-1]


def test_each_stop_of_the_short_route_leads_to_the_next():
    steps = re.findall(r"(?m)^\| \d \| \[.*?\]\((.*?)\)", WELCOME)
    assert len(steps) == 4
    for one, other in itertools.pairwise(steps):
        cells = read(ROOT / "notebooks" / one).cells
        (stop,) = [cell.source for cell in cells if "Are you on the short route?" in cell.source]
        assert f"]({other})" in stop


def entrances():
    """The sections that the README, a table of the welcome or a chapter's opening links to."""
    texts = {"": README + "\n".join(re.findall(r"(?m)^\|.*", WELCOME))}
    texts |= {path.name: read(path).cells[0].source for path in CHAPTERS}
    for own_name, text in texts.items():
        for name, section in re.findall(r"\]\((?:notebooks/)?(\w+\.ipynb)?#(.*?)\)", text):
            if name or own_name:
                yield name or own_name, section


def first_cell_and_section(name, section):
    notebook, level = read(ROOT / "notebooks" / name), None
    sources = [code_cells(notebook)[0].source]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            sources += [cell.source] if level else []
        elif heading := re.match(r"(##+) (.*)", cell.source):
            if level and len(heading[1]) <= level:
                break
            if anchor(heading[2]) == section:
                level = len(heading[1])
    assert len(sources) > 1
    return sources


each_entrance = pytest.mark.parametrize(("name", "section"), sorted({*entrances()}))


@each_entrance
def test_an_entrance_needs_no_name_but_those_of_the_first_cell(name, section):
    known = set()
    for source in first_cell_and_section(name, section):
        assert needs(source) <= known, source
        known |= Names(source).sets


@pytest.mark.rerun
@each_entrance
def test_an_entrance_runs_after_the_first_cell_alone(name, section, tmp_path):
    sources = [SHORT_BENCHMARKS, *first_cell_and_section(name, section)]
    notebook = new_notebook(cells=[*map(new_code_cell, sources)])
    with cores_for(name):
        NotebookClient(notebook, kernel_name="python3").execute(cwd=tmp_path)
