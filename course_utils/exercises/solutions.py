"""The solutions that are folded into the chapters, and the calls that check them."""

import ast
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import nbformat

from ..paths import COURSE
from .names import DELETE, SET, names


@dataclass(frozen=True)
class Solution:
    function: str  # the name that the chapter gives to `cu.check`
    code: str  # all that stands before that call, after those of the chapter's imports that it uses

    def define(self, known: Mapping[str, Any]) -> Any:
        """The solved function, which sees a copy of these global names."""
        namespace = dict(known)
        exec(self.code, namespace)
        return namespace[self.function]


def _imports(cells: list[nbformat.NotebookNode]) -> dict[str, str]:
    """For each name that the chapter imports, the statement."""
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    return {
        (alias.asname or alias.name).partition(".")[0]: ast.unparse(statement)
        for statement in ast.parse(code).body
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for alias in statement.names
    }


def _cells(chapter: str) -> list[nbformat.NotebookNode]:
    (file,) = (COURSE / "notebooks").glob(f"{chapter}_*.ipynb")
    return nbformat.read(file, as_version=4).cells


def names_above(exercise: str) -> set[str]:
    """The names that the chapter has set when it reaches this exercise."""
    code = [cell for cell in _cells(exercise[:2]) if cell.cell_type == "code"]
    above = itertools.takewhile(lambda cell: f'"{exercise}"' not in cell.source, code)
    sources = [cell.source for cell in above]
    return names(SET, sources) - names(DELETE, sources)


@cache
def solutions_in(chapter: str) -> dict[str, Solution]:
    """By exercise, for the chapter with this number."""
    cells = _cells(chapter)
    imports, found = _imports(cells), {}
    for cell in cells:
        if "solution" in cell.metadata.get("tags", []):
            code = re.findall(r"```python\n(.*?)\n```", cell.source, re.DOTALL)[0]
            *definitions, check = ast.parse(code).body
            ((exercise, function),) = re.findall(r"cu\.check\('(.+)', (\w+)\)", ast.unparse(check))
            used = [imports[word] for word in {*re.findall(r"\w+", code)} & imports.keys()]
            statements = [*sorted(used), *map(ast.unparse, definitions)]
            found[exercise] = Solution(function, "\n".join(statements))
    return found
