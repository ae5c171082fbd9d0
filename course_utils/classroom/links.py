"""Rewrite links to sections for JupyterLab, when a file is handed out.

The sources use GitHub's anchors, such as `#one-photo`, which the site knows too. JupyterLab finds
a chapter's section by the id of its cell, and a page's section by its exact title: `#One-photo`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from markdown_it import MarkdownIt

from .notebook_files import read_notebook

_LINK = re.compile(r"(?<=\]\()(?P<file>[\w./-]*)#(?P<anchor>[\w-]+)(?=\))")
_KEPT = ",/:;?@&=+$"  # JupyterLab reads an anchor with decodeURI, which does not restore these


def _titles(text: str) -> Iterator[str]:
    """The headings, as a reader sees them."""
    tokens = MarkdownIt().parse(text)
    for opening, inline in zip(tokens, tokens[1:], strict=False):
        if opening.type == "heading_open":
            yield "".join(part.content for part in inline.children or [])


def github_anchor(title: str) -> str:
    return re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-")


@lru_cache(maxsize=64)
def _anchors(file: Path, _changed: int) -> dict[str, str]:
    """JupyterLab's anchor for each of GitHub's. Of equal titles, both mean the first."""
    if file.suffix == ".ipynb":
        cells = [cell for cell in read_notebook(file).cells if cell.cell_type == "markdown"]
        pairs = [(title, f"cell-id={cell.id}") for cell in cells for title in _titles(cell.source)]
    else:
        titles = _titles(file.read_text(encoding="utf-8"))
        pairs = [(title, quote(title.replace(" ", "-"), safe=_KEPT)) for title in titles]
    return {github_anchor(title): anchor for title, anchor in reversed(pairs)}


def for_jupyterlab(text: str, source: Path) -> str:
    """`text` is Markdown from the course's file `source`."""

    def rewritten(link: re.Match[str]) -> str:
        target = (source.parent / (link["file"] or source.name)).resolve()
        anchors = _anchors(target, target.stat().st_mtime_ns) if target.is_file() else {}
        return f"{link['file']}#{anchors.get(link['anchor'], link['anchor'])}"

    return _LINK.sub(rewritten, text)
