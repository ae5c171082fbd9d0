"""What every chapter and page must look like. Nothing is executed here."""

import re
from collections import defaultdict
from urllib.parse import unquote, urlsplit

from course_utils.classroom.course_files import course_files
from course_utils.classroom.workspace import renew
from course_utils.exercises.checking import all_exercises
from course_utils.loading.models import DOWNLOADS

import nbformat
import pytest
from chapter_run import wrong_answers
from chapters import CHAPTERS, ROOT, anchor, code_cells, exercise_name, output_text, read, tags
from known_errors import error_entries, provoked_messages, stands_in
from markdown_it import MarkdownIt

each_chapter = pytest.mark.parametrize("path", CHAPTERS, ids=lambda path: path.stem)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
REASONS = {"timing", "drawing", "versions"}
LOCAL_PATH = re.compile(r"(?<![\w.:/])/(home|Users|root|tmp|work|opt|var|usr|mnt)/|\b[A-Z]:\\")


def prose(path):
    if path.suffix == ".md":
        return path.read_text(encoding="utf-8")
    return "\n\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")


def inline_tokens(path):
    blocks = MarkdownIt().enable("table").parse(prose(path))
    return [token for block in blocks for token in block.children or []]


def anchors(path):
    return set(map(anchor, re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    renew(folder := tmp_path_factory.mktemp("workspace"))
    return folder


def test_there_are_chapters():
    assert CHAPTERS[0].name == "00_welcome.ipynb"


@each_chapter
def test_was_run_once_from_top_to_bottom(path):
    notebook = read(path)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))  # nbval skips a cell without a count


@each_chapter
def test_outputs_are_clean(path):
    for cell in code_cells(read(path)):
        assert not LOCAL_PATH.search(output_text(cell)), cell.source
        assert len(output_text(cell).splitlines()) <= 40, cell.source
        for output in cell.outputs:
            assert output.output_type != "error", cell.source
            assert output.get("name") != "stderr", cell.source
            for kind in ("text/html", "image/svg+xml", "text/markdown"):
                assert not LOCAL_PATH.search(output.get("data", {}).get(kind, "")), cell.source


@each_chapter
def test_two_thirds_of_the_text_outputs_are_compared(path):
    def is_text(output):
        return output.output_type == "stream" or not any("image" in kind for kind in output.data)

    cells = code_cells(read(path))
    for cell in cells:
        assert ("nbval-ignore-output" in tags(cell)) == bool(tags(cell) & REASONS), cell.source
        assert tags(cell) <= {"nbval-ignore-output", "exercise", "reused", "hide-input", *REASONS}
        is_folded = cell.metadata.get("jupyter", {}).get("source_hidden", False)
        assert ("hide-input" in tags(cell)) == is_folded, cell.source
        assert cell.source.startswith("# ") or not is_folded  # JupyterLab shows its first line
        assert "NBVAL_" not in cell.source
    with_text = [cell for cell in cells if any(map(is_text, cell.outputs))]
    compared = [cell for cell in with_text if "nbval-ignore-output" not in tags(cell)]
    assert 3 * len(compared) >= 2 * len(with_text)


@each_chapter
def test_opens_with_a_promise_and_closes_with_a_recap(path):
    cells = read(path).cells
    assert cells[0].source.startswith(f"# {path.name[:2]} · ")
    assert "**After this chapter you can**" in cells[0].source
    assert "**Time:**" in cells[0].source
    assert all("slideshow" in cell.metadata for cell in cells)
    assert "## Recap" in cells[-1].source


@each_chapter
def test_ends_with_questions_something_to_change_and_sources(path):
    ending = read(path).cells[-2].source
    assert ending.startswith("## Check your understanding")
    assert ending.count("<summary>") in (3, 4)
    assert "**Change and explain.**" in ending
    assert "](https://" in ending.partition("**Sources:**")[2]


@each_chapter
def test_switches_telemetry_off_first_and_installs_nothing(path):
    code = "\n".join(cell.source for cell in code_cells(read(path)))
    assert re.search(r"import (course_utils|onnxruntime|openvino|nncf)", code)[1] == "course_utils"
    assert not re.search(r"^\s*[!%]|pip install", code, re.MULTILINE)


@each_chapter
def test_declares_the_models_that_it_loads(path):
    code = "\n".join(cell.source for cell in code_cells(read(path)))
    for name, download in DOWNLOADS.items():
        loads = f"load_{name}(" in code or f'"{name}"' in code
        assert loads == (path.name[:2] in download.chapters), name


@each_chapter
def test_each_exercise_has_a_check_a_hint_and_a_solution(path):
    cells, hint_cells, names = [], defaultdict(str), []
    for cell in read(path).cells:
        if "hint" in tags(cell):  # the clinic's hints have a cell each, under their exercise
            assert cell.source.count("<details>") == 1 and "exercise" in tags(cells[-1])
            hint_cells[cells[-1].id] += cell.source
        else:
            cells.append(cell)
    for cell, below in zip(cells, cells[1:], strict=False):
        assert ("exercise" in tags(cell)) == ("solution" in tags(below))
        if "exercise" in tags(cell):
            names.append(exercise_name(cell))
            assert output_text(cell) == f"⬜ {names[-1]}: not attempted yet\n"
            assert exercise_name(below) == names[-1]
            *hints, last = re.findall("<summary>(.*)</summary>", hint_cells[cell.id] + below.source)
            assert {hint.split()[0] for hint in hints} == {"Hint"} and last == "Solution"
    assert names
    assert sorted(names) == sorted(name for name in all_exercises() if name[:2] == path.name[:2])
    assert sorted(names) == sorted(name for name, slips in wrong_answers(path).items() if slips)


@pytest.mark.parametrize("path", CHAPTERS + PAGES, ids=lambda path: path.stem)
def test_links_and_pictures_lead_somewhere_also_in_a_workspace(path):
    copied = {ROOT / name for name in course_files()}
    for token in inline_tokens(path):
        assert token.type != "image" or token.content, "a picture needs alt text"
        link = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "")
        if link.scheme or not link.geturl():
            continue
        target = (path.parent / unquote(link.path)).resolve() if link.path else path
        assert target in copied if path in copied else target.exists(), link.geturl()
        assert not link.fragment or link.fragment in anchors(target), link.geturl()


@pytest.mark.parametrize("path", CHAPTERS + PAGES[2:], ids=lambda path: path.stem)
def test_in_a_workspace_each_link_has_the_anchor_that_jupyterlab_knows(path, workspace):
    copies = inline_tokens(workspace / path.relative_to(ROOT))
    for token, copied in zip(inline_tokens(path), copies, strict=True):
        link = urlsplit(token.attrs.get("href", ""))
        if link.scheme or not link.fragment:
            continue
        target = path.parent / link.path if link.path else path
        found = unquote(urlsplit(copied.attrs["href"]).fragment)
        if target.suffix == ".ipynb":
            (cell,) = [cell for cell in read(target).cells if found == f"cell-id={cell.id}"]
            first_line = cell.source.partition("\n")[0]  # JupyterLab scrolls to the cell's top
            assert anchor(first_line.lstrip("# ")) == link.fragment, link.geturl()
        else:
            titles = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            (title,) = [title for title in titles if anchor(title) == link.fragment]
            assert found == title.replace("`", "").replace(" ", "-"), link.geturl()


def test_each_error_in_the_docs_really_happens_in_the_section_it_names():
    taught = [entry for entry in error_entries() if entry.is_taught]
    assert len(taught) > 30
    for entry in taught:
        heading, printed = "", ""
        for cell in read(ROOT / entry.chapter).cells:
            if cell.cell_type == "markdown":
                heading = [heading, *re.findall(r"^#+ (.*)", cell.source, re.MULTILINE)][-1]
            elif anchor(heading) == entry.section:
                printed += output_text(cell)
        assert stands_in(entry.phrases[0], printed), entry.phrases[0]


@each_chapter
def test_each_failure_that_a_chapter_provokes_has_an_entry(path):
    exact = [entry for entry in error_entries() if not entry.has_many_causes]
    phrases = [phrase for entry in exact for phrase in entry.phrases]
    for message in provoked_messages(path):
        assert any(stands_in(phrase, message) for phrase in phrases), message


def test_each_term_of_the_glossary_is_linked_from_the_chapter_that_defines_it():
    entries = prose(ROOT / "docs" / "glossary.md").split("\n### ")[1:]
    assert len(entries) > 60
    for entry in entries:
        term, chapter = entry.partition("\n")[0], re.search(r"\.\./(notebooks/[^)]+)", entry)[1]
        assert f"glossary.md#{anchor(term)})" in prose(ROOT / chapter), term


def test_no_file_of_the_course_is_over_a_megabyte():
    assert [name for name in course_files() if (ROOT / name).stat().st_size > 1e6] == []
