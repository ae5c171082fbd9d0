"""Any cell can be run twice, and again after later cells, with the same result."""

import configparser
import difflib
import re

from course_utils.classroom.grading.run import SHORT_BENCHMARKS
from course_utils.loading.models import models_used_in, prepare_models

import pytest
from chapters import (
    CHAPTERS,
    ROOT,
    code_cells,
    output_text,
    read,
    solution_below,
    solution_code,
    tags,
)
from cores import cores_for
from names import Names, reused, taken_by
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

each_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
MASKS = configparser.ConfigParser(interpolation=None)
MASKS.read(ROOT / "tests" / "nbval_masks.cfg")


@each_chapter
def test_a_name_that_a_later_cell_needs_is_set_in_one_cell_only(path):
    cells = read(path).cells
    shipped = [cell.source if cell.cell_type == "code" else "" for cell in cells]
    assert reused(shipped) == {}
    solved = [
        solution_code(solution_below(cells, n)) if "exercise" in tags(cell) else shipped[n]
        for n, cell in enumerate(cells)
    ]
    assert reused(solved) == {}


@each_chapter
def test_a_solution_needs_nothing_from_the_cells_below_it(path):
    cells = read(path).cells
    for place, cell in enumerate(cells):
        if "solution" in tags(cell):
            needed = taken_by(solution_code(cell))  # a cell below may also hide a builtin
            below = [Names(c.source) for c in cells[place:] if c.cell_type == "code"]
            assert not any(needed & later.sets for later in below), cell.source


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["x = 1", "print(x)", "x = 2"], {"x"}),
        (["x = 1", "x = x + 1"], {"x"}),
        (["x = 1", "del x"], {"x"}),
        (["x = 1\ndef f(): return x", "for x in 'ab': f()"], {"x"}),
        (["x = 1; print(x)", "x = 2; print([x for _ in 'ab'])", "[x for x in 'ab']"], set()),
    ],
)
def test_finds_a_reused_name(cells, names):
    assert reused(cells).keys() == names


def result(cell):
    """What a cell showed. Of timings and drawings, only errors and warnings are compared."""
    trouble = [o for o in cell.outputs if o.output_type == "error" or o.get("name") == "stderr"]
    text = "" if "nbval-ignore-output" in tags(cell) else output_text(cell)
    for mask in map(MASKS.__getitem__, MASKS.sections()):
        text = re.sub(mask["regex"], mask["replace"], text)
    return text.splitlines() + [o.get("text") or f"{o.ename}: {o.evalue}" for o in trouble]


def surprises(cells, folder):
    """Run forwards with each cell twice, and then backwards. Yields each result that changed."""
    client = NotebookClient(
        new_notebook(cells=[new_code_cell()]),
        kernel_name="python3",
        allow_errors=True,
        resources={"metadata": {"path": folder}},
    )
    forwards = [(cell, when) for cell in cells for when in ("first", "twice")]
    first = {}
    with client.setup_kernel():
        client.execute_cell(new_code_cell(SHORT_BENCHMARKS), 0)
        for cell, when in forwards + [(cell, "backwards") for cell in reversed(cells)]:
            ran = client.execute_cell(new_code_cell(cell.source, metadata=cell.metadata), 0)
            before = first.setdefault(cell.id, result(ran))
            failed = any(output.output_type == "error" for output in ran.outputs)
            if failed or result(ran) != before:
                changes = "\n".join(difflib.ndiff(before, result(ran)))
                yield f"Run {when}:\n{cell.source}\n\n{changes}"


def test_notices_a_cell_that_depends_on_its_history(tmp_path):
    sources = ["a, b = [], [1]", "print(b)", "a.append(1); print(a)", "b.clear()"]
    found = [text.splitlines()[:2] for text in surprises([*map(new_code_cell, sources)], tmp_path)]
    assert found == [
        ["Run twice:", sources[2]],
        ["Run backwards:", sources[2]],
        ["Run backwards:", sources[1]],
    ]


@pytest.mark.rerun
@each_chapter
def test_every_cell_gives_the_same_result_again(path, tmp_path):
    prepare_models(models_used_in([path.name[:2]]))
    with cores_for(path.name):
        found = list(surprises(code_cells(read(path)), tmp_path))
    assert not found, "\n\n\n".join(found)
