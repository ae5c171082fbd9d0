"""Reading the chapters, for the tests that examine them."""

import re
from pathlib import Path

import nbformat

ROOT = Path(__file__).resolve().parents[1]
CHAPTERS = sorted((ROOT / "notebooks").glob("*.ipynb"))

README = (ROOT / "README.md").read_text(encoding="utf-8")
IN_ORDER = [ROOT / name for name in re.findall(r"(?m)^\| \[\d\d .*?\]\((.*?)\)", README)]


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


def solution_below(cells, place):
    return next(cell for cell in cells[place:] if "solution" in tags(cell))


def anchor(title):
    return re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-")
