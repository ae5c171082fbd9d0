"""Does each cell of a merged chapter still find the names that it needs?"""

from typing import NamedTuple

from nbformat import NotebookNode

from ...exercises.names import READ, SET, steps
from .pairing import Pair


class Use(NamedTuple):
    cell: str  # its id
    name: str


class Definition(NamedTuple):
    cell: str = ""
    code: str = ""  # of the statement. Empty if the name was never set, or has been deleted.


def _definitions(cells: list[NotebookNode]) -> dict[Use, Definition]:
    """Where each name comes from that a cell takes from above."""
    known: dict[str, Definition] = {}
    found: dict[Use, Definition] = {}
    for cell in cells:
        for action, name, code in steps(cell.source) if cell.cell_type == "code" else ():
            last = known.get(name, Definition())
            if action != SET and last.cell != cell.id:
                found[Use(cell.id, name)] = last
            if action != READ:
                known[name] = Definition(cell.id, code if action == SET else "")
    return found


def first_misfit(
    pairs: list[Pair], new: list[NotebookNode], merged: list[NotebookNode]
) -> Use | None:
    """A learner's cell that lacks a name in `merged`, or takes one from a cell of the course."""
    edited = {pair.theirs.id: pair for pair in pairs if pair.is_edited}
    own = {cell.id for cell in merged if cell.id in edited and cell is edited[cell.id].theirs}
    outdated = {cell for cell, pair in edited.items() if pair.is_outdated}
    before, intended = _definitions([pair.theirs for pair in pairs]), _definitions(new)
    for use, now in _definitions(merged).items():
        if use.cell in own:
            old = before[use]
            # The course may define its names anew, but its older code may not work with that.
            is_fixed = old.cell in edited.keys() - outdated or (
                use.cell in outdated and not old.code.startswith(("import ", "from "))
            )
            if old.code and old.code != now.code and (is_fixed or not now.code):
                return use
        elif now.cell != intended[use].cell and (use not in before or now.cell != before[use].cell):
            return Use(now.cell if now.cell in own else intended[use].cell, use.name)
    return None
