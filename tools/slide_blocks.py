"""Cut a chapter's cells into blocks, and estimate their heights. A block is never cut again.

The sizes are pixels on a slide of 1280 × 720, and belong to web/slides.css.
"""

import html
import math
import mimetypes
import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import unquote, urlsplit

from course_utils.paths import COURSE

from bs4 import BeautifulSoup, Tag
from nbconvert.filters import markdown2html_mistune
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from slide_code import code_to_teach, pieces_of
from stored_outputs import as_html, data_url, picture_html

GAP = 16  # between two elements
PICTURE = 330  # the least height that we plan for a picture
TEXT_LINE, TEXT_LETTERS = 32, 88
CODE_LINE, CODE_LETTERS = 22, 112
_WIDGET = re.compile(r"\b(slider|widget)s?\b")

Kind = Literal["title", "text", "prediction", "question", "answer", "code", "output"]


@dataclass(frozen=True, eq=False)
class Frame:
    """The listing or table around several blocks. Each slide with one of them repeats it."""

    start: str = ""
    end: str = ""
    height: float = GAP


@dataclass(frozen=True)
class Block:
    """A paragraph, a picture, a statement, a row of a table, or a line of an output."""

    kind: Kind
    html: str
    height: float
    frame: Frame
    cell: int = 0
    picture: str | None = None  # if it is a picture, its description
    may_print: bool = False
    is_widget: bool = False


def _lines(text: str, letters: float) -> int:
    return max(math.ceil(len(text) / letters), 1)


def _listing_height(lines: list[str]) -> int:
    return CODE_LINE * sum(_lines(line, CODE_LETTERS) for line in lines)


def _code(kind: Kind, source: str) -> Iterator[Block]:
    code = re.sub(r"\n{3,}", "\n\n", source).strip("\n")
    coloured = highlight(code, PythonLexer(), HtmlFormatter(nowrap=True)).splitlines(keepends=True)
    frame = Frame('<pre class="code">', "</pre>", 2 * GAP)
    for piece in pieces_of(code):
        height = _listing_height(code.splitlines()[piece.lines])
        yield Block(kind, "".join(coloured[piece.lines]), height, frame, may_print=piece.may_print)


def _printed(text: str) -> Iterator[Block]:
    frame = Frame('<pre class="output">', "</pre>", 2 * GAP)
    for line in text.strip("\n").splitlines():
        yield Block("output", html.escape(line) + "\n", _listing_height([line]), frame)


def _table(kind: Kind, table: Tag) -> Iterator[Block]:
    head, *rows = table.select("tr")
    texts = [[cell.text for cell in row.select("th, td")] for row in (head, *rows)]
    widths = [max(map(len, column)) + 3 for column in zip(*texts, strict=True)]
    shrink = min(100 / sum(widths), 1)
    first, *heights = (
        9 + 26 * max(_lines(text, max(shrink * w, 9)) for text, w in zip(row, widths, strict=True))
        for row in texts
    )
    frame = Frame(f"<table>{head}", "</table>", first + GAP)
    for row, height in zip(rows, heights, strict=True):
        yield Block(kind, str(row), height, frame)


def _picture(kind: Kind, image: Tag) -> Block:
    return Block(kind, f"<figure>{image}</figure>", PICTURE, Frame(), picture=str(image["alt"]))


def _paragraph(kind: Kind, element: str) -> Block:
    """A paragraph or a list, given as HTML."""
    parsed = BeautifulSoup(element, "html.parser")
    lines = sum(_lines(part.text, TEXT_LETTERS - 3) for part in parsed.select("li") or [parsed])
    return Block(kind, element, TEXT_LINE * lines, Frame())


def _elements(parent: Tag, kind: Kind) -> Iterator[Block]:
    for element in parent.find_all(recursive=False):
        if re.fullmatch(r"h\d", element.name):
            yield Block("title", element.decode_contents(), 0, Frame())
        elif element.name == "details":
            question = element.select("summary")[0].extract().decode_contents()
            yield _paragraph("question", f"<p><strong>{question}</strong></p>")
            yield from _elements(element, "answer")
        elif element.name == "blockquote":
            yield from _elements(element, kind)
        elif images := element.select("img"):
            yield _picture(kind, images[0])
        elif element.name == "table":
            yield from _table(kind, element)
        elif element.name == "pre" or element.select("pre"):
            yield from _code(kind, element.text)
        elif element.name != "hr":
            is_prediction = "<strong>Predict" in str(element)
            yield _paragraph("prediction" if is_prediction else kind, str(element))


def _without_widgets(source: str) -> str:
    """A slide has no controls. Leave out the invitation to try them, and each sentence on them."""
    source = re.sub(r"^\*\*Try it\.\*\*(.+\n?)+", "", source, flags=re.MULTILINE)
    lines = (re.split(r"(?<=[.?!]) (?=[A-Z])", line) for line in source.splitlines())
    return "\n".join(" ".join(one for one in line if not _WIDGET.search(one)) for line in lines)


def _prose(source: str) -> Tag:
    """Markdown as HTML that stands alone: with its pictures, and with no link to a missing page."""
    page = BeautifulSoup(markdown2html_mistune(source), "html.parser")
    for anchor in page.select("a.anchor-link"):
        anchor.decompose()
    for picture in page.select("img"):
        file = COURSE / "notebooks" / unquote(str(picture["src"]))
        kind = mimetypes.guess_type(file)[0] or "image/png"
        picture["src"] = data_url(kind, b64encode(file.read_bytes()).decode())
    for link in page.select("a[href]"):
        address = urlsplit(str(link["href"]))
        if address.path.endswith(".ipynb") and not address.scheme:
            link["href"] = Path(address.path).with_suffix(".html").name
        elif not address.scheme:
            link.unwrap()
    return page


def _output(output: NotebookNode) -> Iterator[Block]:
    data = output.get("data", {})
    page = BeautifulSoup(picture_html(data) or as_html(output), "html.parser")
    for element in page.select("img, table, pre"):
        if element.name == "img":
            yield _picture("output", element)
        elif element.name == "table":
            yield from _table("output", element)
        else:
            yield from _printed(element.text)


def _cell(cell: NotebookNode) -> Iterator[Block]:
    tags = cell.metadata.get("tags", [])
    if cell.metadata.get("slideshow", {}).get("slide_type") == "skip":
        return
    if cell.cell_type == "markdown":
        yield from _elements(_prose(_without_widgets(cell.source)), "text")
        return
    if "hide-input" not in tags:
        yield from _code("code", code_to_teach(cell.source))
    if "exercise" in tags:
        return
    shown = [block for output in cell.outputs for block in _output(output)]
    if "cu.explore(" in cell.source:
        yield from (replace(block, is_widget=True) for block in shown)
    else:  # text comes next to its code, and a picture next to its explanation
        yield from sorted(shown, key=lambda block: block.picture is not None)


def blocks_of(notebook: NotebookNode) -> list[Block]:
    cells = enumerate(notebook.cells)
    return [replace(block, cell=place) for place, cell in cells for block in _cell(cell)]
