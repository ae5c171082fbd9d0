"""A chapter's cells with the tag `reused`, as shipped, for the benchmarks and the clinic."""

import ast
import builtins
import symtable
from collections.abc import Iterator
from types import ModuleType

import nbformat

from ..paths import COURSE

TAG = "reused"
_DEFINITIONS = (
    *(ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign),
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef),
)


def _globals_read(scope: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in scope.get_symbols() if s.is_global() and s.is_referenced())
    for inner in scope.get_children():
        yield from _globals_read(inner)


def definitions(chapter: str) -> ModuleType:
    """Run those cells, whole, as one module. They may only define things, and need no other."""
    cells = nbformat.read(COURSE / "notebooks" / f"{chapter}.ipynb", as_version=4).cells
    source = "\n".join(cell.source for cell in cells if TAG in cell.metadata.get("tags", []))
    for statement in ast.parse(source).body:
        if not isinstance(statement, _DEFINITIONS):
            code = ast.unparse(statement)
            raise ValueError(f"{chapter}: a `{TAG}` cell may only define things, but has: {code}")
    scope = symtable.symtable(source, chapter, "exec")
    known = {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_local()}
    if missing := sorted(set(_globals_read(scope)) - known - vars(builtins).keys()):
        raise ValueError(f"{chapter}: the `{TAG}` cells use {missing}, which none of them defines.")
    module = ModuleType(chapter)
    exec(compile(source, chapter, "exec"), vars(module))
    return module
