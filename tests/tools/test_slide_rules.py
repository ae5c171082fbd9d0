"""What every deck must keep to, read from its HTML. tests/browser/test_slides.py looks at sizes."""

import ast
import re
from functools import cache
from itertools import combinations

import pytest
from bs4 import BeautifulSoup
from chapters import CHAPTERS, code_cells, read, tags
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from slide_code import code_to_teach
from slide_layout import slides_of
from slide_steps import slide_html

each_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)


def slides(notebook):
    page = BeautifulSoup("".join(map(slide_html, slides_of(notebook))), "html.parser")
    return page.select("section")


@cache
def chapter_and_slides(path):
    return (notebook := read(path)), slides(notebook)


def parts(slide):
    return slide.select(".body > div")


def step(part):
    return int(part.get("data-fragment-index", 0))


def statements(code):
    tree = ast.parse(re.sub(r"\n+", "\n", code))  # a slide has fewer empty lines, also in a string
    return [ast.unparse(statement) for statement in tree.body]


@each_chapter
def test_code_is_cut_only_between_whole_statements(path):
    notebook, deck = chapter_and_slides(path)
    listings = [listing for slide in deck for listing in slide.select("pre.code")]
    assert listings
    for listing in listings:
        cell = notebook.cells[int(listing.parent["data-cell"])]
        sources = [("python", cell.source)]
        if cell.cell_type == "markdown":
            sources = re.findall(r"^```(\w*)\n(.*?)\n```", cell.source, re.DOTALL | re.MULTILINE)
        if listing.text not in [source for _, source in sources]:
            whole = [one for kind, code in sources if kind == "python" for one in statements(code)]
            assert set(statements(listing.text)) <= set(whole), listing.text


@each_chapter
def test_an_output_stands_with_the_code_that_printed_it(path):
    notebook, deck = chapter_and_slides(path)
    outputs = [part for slide in deck for part in slide.select("div.output:has(> pre, > table)")]
    assert outputs
    everything = [one for cell in code_cells(notebook) for one in statements(cell.source)]
    helpers = [one[4 : one.index("(")] for one in everything if re.match(r"(?s)def .*print", one)]
    prints = re.compile(rf"^ *({'|'.join(['print', *helpers])})\(", re.MULTILINE)
    for output in outputs:
        cell = notebook.cells[int(output["data-cell"])]
        code = [] if "hide-input" in tags(cell) else statements(code_to_teach(cell.source))
        printing = [
            one for one in code if prints.search(one) and not re.match("def |class |@", one)
        ]
        above = output.find_previous_sibling(
            class_="code", attrs={"data-cell": output["data-cell"]}
        )
        assert {*printing, *code[-1:]} <= set(statements(above.text) if above else []), cell.source


@each_chapter
def test_nothing_shows_before_the_output_or_the_answer_above_it(path):
    _, deck = chapter_and_slides(path)
    cells = [int(part["data-cell"]) for slide in deck for part in parts(slide)]
    assert cells == sorted(cells)
    for slide in deck:
        for above, below in combinations(parts(slide), 2):
            kinds = {above["class"][0], below["class"][0]}
            if len(kinds) == 2 and kinds & {"output", "answer"}:
                assert step(above) < step(below), slide.text
        assert not slide.select(".prediction + div"), slide.text


@each_chapter
def test_a_deck_has_every_picture_and_no_plotting_code_or_talk_of_controls(path):
    notebook, deck = chapter_and_slides(path)
    shown = [c for c in code_cells(notebook) if c.metadata.slideshow.slide_type != "skip"]
    data = [output.get("data", {}) for cell in shown for output in cell.outputs]
    pictures = [one for one in data if re.search("image/|<img ", f"{[*one]}{one.get('text/html')}")]
    assert sum(len(slide.select(".output img")) for slide in deck) >= len(pictures)
    code = "\n".join(part.text for slide in deck for part in slide.select("div.code"))
    assert not re.search(r"\bplt\.|^import course_utils", code, re.MULTILINE)
    text = " ".join(slide.text for slide in deck)
    assert not re.search(r"Press the button|Try it\.|[Ss]lider|\bwidget", text)


def test_a_widget_shows_its_stored_state_apart_from_the_text_on_other_states():
    state = {"text/html": '<img src="data:," alt="At 0.5">', "text/plain": "At 0.5"}
    cells = [
        new_markdown_cell("## Title\n\nA scene. The slider starts here.\n\n**Try it.** Choose 0."),
        new_code_cell("cu.explore(view)", outputs=[new_output("display_data", state)]),
        new_markdown_cell("At 0, a digit is lost."),
    ]
    shown = [[part.text for part in parts(slide)] for slide in slides(new_notebook(cells=cells))]
    assert shown == [["A scene.", "At 0.5"], ["At 0, a digit is lost."]]


def test_hints_in_cells_of_their_own_come_one_by_one_like_those_of_a_solution():
    hints = [f"<details><summary>Hint {n}</summary>\n\nLook at {n}.\n\n</details>" for n in (1, 2)]

    def steps(*sources):
        cells = [new_markdown_cell(source, metadata={"tags": ["hint"]}) for source in sources]
        (slide,) = slides(new_notebook(cells=[new_markdown_cell("## Exercise"), *cells]))
        return [(step(part), part.text) for part in parts(slide)]

    wanted = list(enumerate(["Hint 1", "Look at 1.", "Hint 2", "Look at 2."]))
    assert steps(*hints) == steps("\n".join(hints)) == wanted


def test_only_imports_plotting_and_chores_are_left_out():
    source = (
        "import a\n\n@b\ndef c():\n    plt.plot()\nx = y.sum(axis=1)  # why\naxis.set(x)\nprint(x)"
    )
    source += "\naxes[0].set(x)\nplot_times(x)\ndraw_anchors(x)\ndel x\nnncf.set_log_level(0)"
    assert code_to_teach(source).strip() == "x = y.sum(axis=1)  # why\nprint(x)"
