"""Notebooks as learners leave them, for the tests of progress and grading."""

import csv
import zipfile

from course_utils import cli

import nbformat
import psutil
from nbformat.v4 import new_code_cell, new_notebook, new_output

NAME = "00-count-nodes"
CHECK = "import course_utils as cu; cu.check('00-count-nodes', lambda model, name: {})".format
RIGHT, WRONG = CHECK("sum(node.op_type == name for node in model.graph.node)"), CHECK(0)
BLANK, UNFINISHED = CHECK("cu.todo()"), CHECK("1 +")
ON_A_BAD_MACHINE = CHECK("cu.load_resnet18()").replace(
    "import course", "import os; os.environ['ONNX_COURSE_MODELS'] = 'nowhere'\nimport course"
)


def shown(code, mark):
    return new_code_cell(code, outputs=[new_output("stream", text=f"{mark} {NAME}: words\n")])


def write(path, *cells, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    path.write_text(nbformat.writes(new_notebook(cells=cells)), encoding=encoding)
    return path


def zipped(path, members):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def grade(folder, *options, status=0):
    """Each learner's verdict and problems. Grading must leave no file and no process behind."""
    output = folder.with_name("grades.csv")
    before = sorted(folder.rglob("*")), psutil.Process().children(recursive=True)
    assert cli.main(["grade", str(folder), "--output", str(output), *options]) == status
    assert (sorted(folder.rglob("*")), psutil.Process().children(recursive=True)) == before
    with output.open(encoding="utf-8-sig", newline="") as file:
        return {row["learner"]: (row[NAME], row["problems"]) for row in csv.DictReader(file)}
