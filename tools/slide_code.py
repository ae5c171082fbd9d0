"""Which code a slide shows, and where it may be cut."""

import ast
import re
from dataclasses import dataclass

_PLOTS = re.compile(
    r"\b(plt|axis|axes|figure)(\[\d\])?\.\w|\b(cu\.(show|plot|draw|explore)|plot_|draw_)\w*\("
)
_CHORES = re.compile(r"del |transformers\.logging|nncf\.set_log|rich\.|folder = cu\.scratch")
# A line that calls a function and keeps no result, such as print(x) or report(x).
_PRINTS = re.compile(r"^ *(\w+|cu\.\w+)\(|cu\.expect_", re.MULTILINE)
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


@dataclass(frozen=True)
class Piece:
    """Lines that stay together: a statement, with the comments and empty lines above it."""

    lines: slice
    may_print: bool = False


def code_to_teach(source: str) -> str:
    """Without its imports, and without the statements that only plot, tidy up or silence a log."""
    lines: list[str | None] = [*source.splitlines()]
    for statement in ast.parse(source).body:
        is_import = isinstance(statement, ast.Import | ast.ImportFrom)
        code = ast.unparse(statement)
        if is_import or _PLOTS.search(code) or _CHORES.match(code):
            first = min(part.lineno for part in ast.walk(statement) if hasattr(part, "lineno"))
            place = slice(first - 1, statement.end_lineno)
            lines[place] = [None] * len(lines[place])
    return "\n".join(line for line in lines if line is not None)


def _may_print(statement: ast.stmt) -> bool:
    is_definition = isinstance(statement, _DEFINITIONS)
    return not is_definition and bool(_PRINTS.search(ast.unparse(statement)))


def pieces_of(code: str) -> list[Piece]:
    """Python is cut between its outermost statements. Another language is not cut."""
    try:
        statements = ast.parse(code).body
    except SyntaxError:
        statements = []
    if not statements:
        return [Piece(slice(None))] if code else []
    ends = [statement.end_lineno for statement in statements[:-1]]
    places = map(slice, [0, *ends], [*ends, None])
    return list(map(Piece, places, map(_may_print, statements)))
