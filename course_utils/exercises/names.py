"""Which global names the code of a cell reads, sets and deletes."""

import ast
import dis
import re
from collections.abc import Iterable, Iterator
from functools import cache
from types import CodeType
from typing import NamedTuple

READ, SET, DELETE = "LOAD_NAME", "STORE_NAME", "DELETE_NAME"


class Step(NamedTuple):
    action: str
    name: str
    statement: str


def _globals_read(code: CodeType) -> Iterator[str]:
    for one in dis.get_instructions(code):
        if one.opname in (READ, "LOAD_GLOBAL"):
            yield one.argval
        elif isinstance(one.argval, CodeType):
            yield from _globals_read(one.argval)


@cache
def steps(source: str) -> list[Step]:
    """In the order of the cell. What its functions read comes last."""
    from IPython.core.inputtransformer2 import TransformerManager  # turns `%time` into Python

    found, in_functions = [], []
    try:
        for code in map(ast.unparse, ast.parse(TransformerManager().transform_cell(source)).body):
            compiled = compile(code, "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            for one in dis.get_instructions(compiled):
                if one.opname in (READ, SET, DELETE):
                    found.append(Step(one.opname, one.argval, code))
                elif isinstance(one.argval, CodeType):
                    in_functions += [Step(READ, name, code) for name in _globals_read(one.argval)]
    except (SyntaxError, ValueError):  # such a cell has never run
        return []
    return found + in_functions


def names(action: str, sources: Iterable[str]) -> set[str]:
    return {step.name for source in sources for step in steps(source) if step.action == action}


def missing_name(error: str) -> str | None:
    """The name in the message of a NameError."""
    match = re.search(r"name '(\w+)' is not defined", error)
    return match[1] if match else None
