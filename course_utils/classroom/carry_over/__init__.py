"""Merge a learner's notebook with a newer version of its chapter.

1. `pairing` finds out what each of the learner's cells began as, and what the course made of it.
2. `_in_the_courses_order` puts the learner's cells among those of the new chapter.
3. `dependencies` finds the cells that would not work there. They are left out.
"""

import copy
from collections import defaultdict
from dataclasses import dataclass

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell
from nbformat.v4.nbbase import random_cell_id

from ..versions import STAMP, Version, text_hash
from .dependencies import first_misfit
from .pairing import Pair, pair_cells

LOST = "## Your cells whose place in this chapter is gone"
_TOP, _END = "<top>", "<end>"  # two places beside those under the course's cells


@dataclass(frozen=True)
class Merged:
    notebook: NotebookNode
    remarks: list[str]  # what the learner must know
    is_whole: bool  # are all of the learner's cells in it?


def _split_off_note(pair: Pair) -> list[Pair]:
    """A note that was typed after a text which the course has changed becomes a cell of its own."""
    text = pair.theirs.source
    if pair.is_outdated and pair.theirs.cell_type == "markdown":
        for end in range(len(text)):
            if text_hash("markdown", text[:end]) == pair.original:
                pair.theirs.source = text[:end]
                return [pair, Pair(new_markdown_cell(text[end:].strip()))]
    return [pair]


def _in_the_courses_order(
    pairs: list[Pair], new: list[NotebookNode], left_out: set[str]
) -> list[NotebookNode]:
    own: dict[str, NotebookNode] = {}  # by the id of the course's cell, as are the next two
    above: dict[str, list[NotebookNode]] = defaultdict(list)
    under: dict[str, list[NotebookNode]] = defaultdict(list)
    place = _TOP
    for pair in pairs:
        if pair.new or pair.original or pair.theirs.source == LOST:
            place = pair.new.id if pair.new else _END
        if pair.is_edited and pair.theirs.id not in left_out and pair.theirs.source != LOST:
            if pair.takes_the_place:
                own[place] = pair.theirs
            else:
                (above if pair.new else under)[place].append(pair.theirs)
    cells = under[_TOP]
    for cell in new:
        cells += [*above[cell.id], own.get(cell.id, cell), *under[cell.id]]
    return cells + ([new_markdown_cell(LOST), *under[_END]] if under[_END] else [])


def _title(cell: NotebookNode) -> str:
    return repr(cell.source.strip().splitlines()[0][:60])


def carry_over(theirs: NotebookNode, base: Version, new: NotebookNode) -> Merged:
    """`theirs` began as `base`."""
    theirs, merged = copy.deepcopy(theirs), copy.deepcopy(new)
    pairs = pair_cells([cell for cell in theirs.cells if cell.source.strip()], base, new.cells)
    pairs = [part for pair in pairs for part in _split_off_note(pair)]
    for pair in pairs:  # links lead to the ids of the course's cells, so those ids stay
        pair.theirs.id = pair.new.id if pair.new and pair.takes_the_place else random_cell_id()

    left_out: dict[str, str] = {}  # the name at fault, by the id of the cell
    while True:
        cells = _in_the_courses_order(pairs, merged.cells, {*left_out})
        if not (misfit := first_misfit(pairs, new.cells, cells)):
            break
        left_out[misfit.cell] = misfit.name

    remarks = []
    for pair in pairs:
        if name := left_out.get(pair.theirs.id):
            remarks.append(
                f"Your cell that starts {_title(pair.theirs)} is not in the new chapter, "
                f"because `{name}` is missing there, or means something else."
            )
        elif pair.new and not pair.takes_the_place:
            remarks.append(
                f"You and the course have both changed the cell that starts {_title(pair.theirs)}."
                " The new one follows yours. Move your change into it, and delete yours."
            )
    if any(cell.source == LOST for cell in cells):
        remarks.append(f"Some cells are now at the end, under {LOST.lstrip('# ')!r}.")
    merged.cells = cells
    merged.metadata.update({key: value for key, value in theirs.metadata.items() if key != STAMP})
    return Merged(merged, remarks, is_whole=not left_out)
