"""Which course cell did each of a learner's cells begin as, and which is that cell now?

Ids usually tell. But pasting makes new ids, some editors drop them, and the course may change them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypeVar

from nbformat import NotebookNode

from ..notebook_files import exercises_in
from ..versions import Version, cell_hash

SIMILAR = 0.6  # the share of words that a reworded cell has in common with its earlier self
Key = TypeVar("Key")


@dataclass
class Pair:
    theirs: NotebookNode
    began_as: str | None = None  # the id of a cell in the version that was handed out
    original: str | None = None  # that cell's hash
    new: NotebookNode | None = None

    @property
    def is_edited(self) -> bool:
        """True also for a cell that the learner has added."""
        return cell_hash(self.theirs) != self.original

    @property
    def takes_the_place(self) -> bool:
        """Can their cell stand for the new one? If both have changed, only an answer can."""
        if self.new is None:
            return False
        is_the_same = cell_hash(self.new) in (self.original, cell_hash(self.theirs))
        return is_the_same or _is_stub(self.new) or not self.is_edited

    @property
    def is_outdated(self) -> bool:
        """Is it an edit of a cell that the course has since changed or removed?"""
        return bool(self.original or self.new) and self.is_edited and not self.takes_the_place


def _claim(
    pairs: Iterable[Pair], free: dict[str, Key], fits: Callable[[Pair, str, Key], object]
) -> Iterable[tuple[Pair, str, Key]]:
    """Give each pair the first free entry that fits it. No entry is given twice."""
    for pair in pairs:
        if key := next((key for key, value in free.items() if fits(pair, key, value)), None):
            yield pair, key, free.pop(key)


def _find_originals(pairs: list[Pair], base: Version) -> None:
    free = dict(base.cells)
    hashes = {id(pair): cell_hash(pair.theirs) for pair in pairs}
    for fits in (
        lambda pair, key, _: pair.theirs.get("id") == key,
        lambda pair, _, original: hashes[id(pair)] == original,
    ):
        for pair, key, original in _claim([p for p in pairs if not p.began_as], free, fits):
            pair.began_as, pair.original = key, original


def _same_exercise(one: NotebookNode, other: NotebookNode) -> bool:
    names = [exercises_in(cell.source)[:1] for cell in (one, other) if cell.cell_type == "code"]
    return len(names) == 2 and names[0] == names[1] != []


def _is_stub(cell: NotebookNode) -> bool:
    return "exercise" in cell.metadata.get("tags", [])


def _is_similar(one: NotebookNode, other: NotebookNode) -> bool:
    words = SequenceMatcher(None, one.source.split(), other.source.split(), autojunk=False)
    is_candidate = one.cell_type == other.cell_type and not _is_stub(other)
    return is_candidate and words.quick_ratio() >= SIMILAR and words.ratio() >= SIMILAR


def _find_new_cells(pairs: list[Pair], base: Version, new: list[NotebookNode]) -> None:
    free = {cell.id: cell for cell in new}
    hashes = {cell.id: cell_hash(cell) for cell in new}
    course_first = sorted(pairs, key=lambda pair: pair.began_as is None)
    for fits in (
        lambda pair, key, _: pair.began_as == key,
        lambda pair, key, _: hashes[key] in (pair.original, cell_hash(pair.theirs)),
        lambda pair, _, cell: _same_exercise(pair.theirs, cell),
        lambda pair, _, cell: _is_similar(pair.theirs, cell),
    ):
        for pair, key, cell in _claim([p for p in course_first if not p.new], free, fits):
            pair.new = cell
            pair.original = pair.original or base.cells.get(key)


def pair_cells(theirs: list[NotebookNode], base: Version, new: list[NotebookNode]) -> list[Pair]:
    pairs = [Pair(cell) for cell in theirs]
    _find_originals(pairs, base)
    _find_new_cells(pairs, base, new)
    return pairs
