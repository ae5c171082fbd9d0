"""Reading the chapters, for the tests that examine them."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
CHAPTERS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def read(path):
    return nbformat.read(path, as_version=4)


def tags(cell):
    return set(cell.metadata.get("tags", []))


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def output_text(cell):
    return "".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)


def exercise_name(cell):
    return re.search(r'cu\.check\(\s*"([^"]+)"', cell.source)[1]


def solution_code(cell):
    return re.search(r"```python\n(.*?)\n```", cell.source, re.DOTALL)[1]
