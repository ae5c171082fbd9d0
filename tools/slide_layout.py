"""Put a chapter's blocks on slides, in their order.

Each place between two blocks has a cost, and so has a slide that is too empty or too full. For
each section, we choose the cuts with the lowest sum.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from nbformat import NotebookNode
from slide_blocks import Block, blocks_of

ROOM = 610  # under a slide's title
MOST = 1.17 * ROOM  # web/slides.js makes this fit, with smaller letters that can still be read
NEARLY_EMPTY = 150

# What a cut costs.
FREE, SMALL, MEDIUM, LARGE, HUGE, LAST_RESORT, NEVER = 0, 2, 6, 14, 30, 300, 10_000


@dataclass(frozen=True)
class Slide:
    title: str
    blocks: list[Block]


def _cut_in_a_code_cell(before: list[Block], after: Block) -> int:
    last = before[-1]
    if last.picture is not None or after.picture is not None:
        return SMALL  # the code that draws a picture is not shown
    if after.kind == "output":
        return NEVER if last.kind == "code" else 2 * LAST_RESORT
    if any(block.may_print and block.cell == after.cell for block in before):
        return LAST_RESORT
    return MEDIUM if after.html.startswith("\n") else LARGE  # best at an empty line


def _cut_cost(before: list[Block], after: Block) -> int:
    last = before[-1]
    if after.kind in ("code", "output") and last.cell == after.cell:
        return _cut_in_a_code_cell(before, after)
    if last.kind == "question":
        return NEVER
    if last.frame is after.frame:
        return LARGE if after.html.startswith(("\n", "<tr")) else HUGE
    if last.html.endswith(":</p>") or after.html.startswith(("<ul", "<ol")):
        return HUGE  # the sentence announces what follows
    if last.kind == "output" and after.kind == "text":  # it explains the output
        return MEDIUM if last.picture is None else HUGE
    if after.picture is not None:
        return LARGE
    if after.kind == "question":
        return FREE
    if after.kind in ("answer", "prediction"):
        return MEDIUM
    return 2 * SMALL if last.cell == after.cell else SMALL


def _slide_cost(blocks: list[Block]) -> float:
    frames = {block.frame for block in blocks}
    height = sum(block.height for block in blocks) + sum(frame.height for frame in frames)
    if height > ROOM:
        return SMALL + (height - ROOM) / 8 + (NEVER * height / MOST if height > MOST else 0)
    return SMALL + MEDIUM * (1 - height / ROOM) ** 2 + (HUGE if height < NEARLY_EMPTY else 0)


def _repeated_code(before: list[Block], first: Block) -> list[Block]:
    """If an output goes on over several slides, each shows the statements that printed it."""
    if first.kind != "output" or first.picture is not None:
        return []
    code = [block for block in before if (block.kind, block.cell) == ("code", first.cell)]
    return list(dropwhile(lambda block: not block.may_print, code)) or code[-1:]


def _best_cuts(blocks: list[Block]) -> list[list[Block]]:
    cut_costs = [FREE, *(_cut_cost(blocks[:at], blocks[at]) for at in range(1, len(blocks)))]
    repeated = [_repeated_code(blocks[:at], block) for at, block in enumerate(blocks)]
    best: list[tuple[float, list[int]]] = [(0, [0])]  # for the first n blocks: the cost, the cuts
    for end in range(1, len(blocks) + 1):
        cost, cuts = min(
            (cost + cut_costs[start] + _slide_cost(repeated[start] + blocks[start:end]), cuts)
            for start, (cost, cuts) in enumerate(best)
        )
        best.append((cost, [*cuts, end]))
    return [repeated[start] + blocks[start:end] for start, end in pairwise(best[-1][1])]


def _runs(section: list[Block]) -> Iterator[list[Block]]:
    """A prediction ends its slide. So does a widget: the text after it is about other states."""
    start = 0
    for end, (last, after) in enumerate(pairwise(section), start=1):
        if last.kind == "prediction" or (last.is_widget and last.cell != after.cell):
            yield section[start:end]
            start = end
    yield section[start:]


def _section(title: str, blocks: list[Block]) -> Iterator[Slide]:
    """If a section opens with a prediction, its title, which may hold the answer, waits."""
    opening = next((block.kind for block in blocks if block.kind != "text"), None)
    for place, run in enumerate(_runs(blocks)):
        is_withheld = place == 0 and opening == "prediction"
        for part in _best_cuts(run):
            yield Slide("What do you expect?" if is_withheld else title, part)


def slides_of(notebook: NotebookNode) -> list[Slide]:
    blocks = blocks_of(notebook)
    starts = [place for place, block in enumerate(blocks) if block.kind == "title"]
    return [
        slide
        for start, end in pairwise([*starts, len(blocks)])
        for slide in _section(blocks[start].html, blocks[start + 1 : end])
    ]
