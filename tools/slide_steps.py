"""Write a slide as HTML, and decide what each press of a key shows."""

import html
from collections.abc import Iterator
from itertools import groupby

from slide_blocks import Block
from slide_layout import Slide

_REVEALED = ("output", "answer")


def _elements(slide: Slide) -> Iterator[tuple[Block, str]]:
    """Each listing, table, paragraph or picture, with its first block."""
    has_prose = any(block.html.startswith(("<p>", "<ul>", "<ol")) for block in slide.blocks)
    for frame, group in groupby(slide.blocks, lambda block: block.frame):
        first, *rest = group
        content = "".join(block.html for block in (first, *rest)).strip("\n")
        if first.picture is not None and (first.is_widget or not has_prose):
            content += f'<p class="caption">{html.escape(first.picture)}</p>'
        yield first, frame.start + content + frame.end


def slide_html(slide: Slide) -> str:
    """An output or an answer waits for a key, and what follows it waits for the next key."""
    parts, step, last = [], 0, slide.blocks[0]
    for block, content in _elements(slide):
        step += block.kind != last.kind and (block.kind in _REVEALED or last.kind in _REVEALED)
        classes = f"{block.kind} fragment" if step else block.kind
        index = f' data-fragment-index="{step}"' if step else ""
        parts.append(f'<div class="{classes}" data-cell="{block.cell}"{index}>{content}</div>')
        last = block
    return f'<section><h2>{slide.title}</h2><div class="body">{"".join(parts)}</div></section>'
