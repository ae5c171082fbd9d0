"""An update breaks no chapter and loses no work, in real workspaces of every release."""

import builtins
import copy
import itertools
import json
import zipfile
from functools import cache
from pathlib import Path
from random import Random
from types import SimpleNamespace

from course_utils.classroom.carry_over import LOST, carry_over
from course_utils.classroom.course_files import fresh
from course_utils.classroom.notebook_files import exercises_in, notebook_bytes, read_notebook
from course_utils.classroom.versions import MANIFEST, Version, origin, released_versions
from course_utils.classroom.workspace import renew

import nbformat
import pytest
from answers import grade
from chapters import ROOT, solution_below, solution_code, tags
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from names import Names
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell
from startup.shortcuts import IN_A_KERNEL

MINE = "# mine"
RELEASES = sorted((ROOT / "tests").glob("format_*_workspace*.zip"))
CHAPTERS = [
    (release, name)
    for release in RELEASES
    for name in zipfile.ZipFile(release).namelist()
    if name.endswith(".ipynb")
]


@cache
def handed_out(release, name):
    old = nbformat.reads(zipfile.ZipFile(release).read(name).decode(), 4)
    return old, fresh(Path(name)).notebook


def base_of(theirs, release, name):
    """As `update` finds it."""
    known, archive = released_versions().get(name, []), zipfile.ZipFile(release)
    manifest = json.loads(archive.read(MANIFEST)) if MANIFEST in archive.namelist() else {}
    if cells := manifest.get("cells", {}).get(name):
        known = [Version(manifest["files"][name], cells), *known]
    return origin(theirs, known)


names_in = cache(Names)


def names_set_by(source):
    return names_in(source).sets


def lacking(notebook):
    """The names that a cell would not find when the notebook runs from the top."""
    known, missed = set(vars(builtins)), set()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            missed |= names_in(cell.source).takes - known
            known |= names_set_by(cell.source)
    return missed


def with_moved_sections(chapter, random):
    """A later release. Of ten moves, it makes those that leave each cell its names."""
    for _ in range(10):
        moved = copy.copy(chapter)
        starts = [n for n, cell in enumerate(chapter.cells) if cell.source.startswith("## ")]
        sections = [chapter.cells[a:b] for a, b in itertools.pairwise([*starts, None])]
        section = sections.pop(random.randrange(len(sections)))
        sections.insert(random.randint(0, len(sections)), section)
        moved.cells = [*chapter.cells[: starts[0]], *itertools.chain(*sections)]
        chapter = moved if lacking(moved) <= lacking(chapter) else chapter
    return chapter


def passed(notebook):
    """Run the learner's lines. Of the course's lines, only the names that they set count."""
    results = set()
    namespace = {}

    def check(name, answer):
        results.update([name] if callable(answer) and answer() == name else [])

    for cell in notebook.cells:
        if cell.cell_type == "code":
            course, _, own = cell.source.partition(MINE)
            namespace |= dict.fromkeys(names_set_by(course), "the course's")
            namespace["cu"] = SimpleNamespace(check=check)
            try:
                exec(MINE + own, namespace)
            except (NameError, TypeError):
                continue
    return results


class Learner:
    """Each method is one thing that people do to a notebook."""

    def __init__(self, notebook, random):
        self.notebook, self.cells, self.random = notebook, notebook.cells, random
        self.count = 0

    def word(self):
        self.count += 1
        return f"own_{self.count}_word"

    def any_cell(self, kind=None, before=None):
        cells = [c for c in self.cells[:before] if kind in (None, c.cell_type)]
        return self.random.choice([cell for cell in cells if "_word" not in cell.source] or [None])

    def solve(self):
        stubs = [
            n for n, c in enumerate(self.cells) if "exercise" in tags(c) and MINE not in c.source
        ]
        if not stubs:
            return
        place = self.random.choice(stubs)
        stub, helper = self.cells[place], self.word()
        name = exercises_in(stub.source)[0]
        function = stub.source.rpartition(f'"{name}", ')[2].partition(")")[0]
        above = [c.source for c in self.cells[:place] if c.cell_type == "code" and not tags(c)]
        used = self.random.choice(sorted(names_set_by("\n".join(above))) or ["cu"])
        answer = f"{MINE} {self.word()}\ndef {function}(): return ({used}, {helper})[1]\n"
        answer += f"cu.check('{name}', {function})"
        definition = f"{MINE}\n{helper} = '{name}'"

        if self.random.random() < 0.5:
            stub.source = answer
        else:  # in a pasted copy, or in a new cell
            pasted = new_code_cell(answer, metadata=self.random.choice([{}, {**stub.metadata}]))
            place = self.random.choice([place, place + 1, len(self.cells)])
            self.cells.insert(place, pasted)
            if self.random.random() < 0.3:
                self.cells.remove(stub)
                place = self.cells.index(pasted)
        host = self.any_cell("code", before=place)
        if host and self.random.random() < 0.3:
            host.source += f"\n{definition}"
        else:
            spot = self.random.choice([place, place, place + 1, self.random.randint(0, place)])
            self.cells.insert(spot, new_code_cell(definition))

    def drag(self):
        cell = self.cells.pop(self.random.randrange(len(self.cells)))
        self.cells.insert(self.random.randint(0, len(self.cells)), cell)

    def delete(self):
        self.cells.remove(self.any_cell())

    def paste(self):
        twin = copy.deepcopy(self.any_cell())
        twin.id = self.random.choice([twin.id, f"pasted-{self.random.getrandbits(32)}"])
        self.cells.insert(self.random.randint(0, len(self.cells)), twin)

    def add_a_note(self):
        self.cells.insert(self.random.randint(0, len(self.cells)), new_markdown_cell(self.word()))

    def comment(self):
        self.any_cell("code").source += f"\n# {self.word()}"

    def look_at_a_value(self):
        place = self.random.randrange(len(self.cells))
        above = [c.source for c in self.cells[:place] if c.cell_type == "code" and not tags(c)]
        name = self.random.choice(sorted({*itertools.chain(*map(names_set_by, above))}) or ["id"])
        self.cells.insert(place, new_code_cell(f"type({name})  # {self.word()}"))

    def type_into_a_text(self):
        cell = self.any_cell("markdown")
        spot = self.random.choice([len(cell.source), self.random.randrange(len(cell.source))])
        cell.source = f"{cell.source[:spot]} {self.word()} {cell.source[spot:]}"


def own_words(notebook):
    words = (word for cell in notebook.cells for word in cell.source.split())
    return [word for word in words if word.startswith("own_") and word.endswith("_word")]


HARMLESS = ["add_a_note", "type_into_a_text", "comment", "look_at_a_value"]
HABITS = ["solve", "solve", "drag", "delete", "paste", *HARMLESS]


@settings(max_examples=120)
@given(
    st.sampled_from(CHAPTERS),
    st.lists(st.sampled_from(HABITS), max_size=12),
    st.sets(st.sampled_from(["ids", "metadata"])),
    st.integers(0, 2**32).map(Random),
)
def test_the_courses_order_wins_and_nothing_is_broken_or_lost(
    tmp_path_factory, chapter, habits, lost, random
):
    old, new = handed_out(*chapter)
    new = with_moved_sections(new, random)
    learner = Learner(copy.deepcopy(old), random)
    for habit in ["solve", *habits]:
        getattr(learner, habit)()
    saved = json.loads(json.dumps(learner.notebook))
    for part in [saved, *saved["cells"]]:
        part.update({"metadata": {}} if "metadata" in lost else {})
        part.pop("id" if "ids" in lost else "", None)
    (file := tmp_path_factory.mktemp("untidy") / "mine.ipynb").write_text(json.dumps(saved))
    theirs = read_notebook(file)

    result = carry_over(theirs, base_of(theirs, *chapter), new)
    merged, order = result.notebook, [cell.id for cell in new.cells]

    assert [cell.id for cell in merged.cells if cell.id in order] == order
    assert len({cell.id for cell in merged.cells}) == len(merged.cells)
    assert lacking(merged) <= lacking(theirs) | lacking(new)
    known = {cell.source for cell in (*theirs.cells, *new.cells)}
    assert all(cell.source in known for cell in merged.cells if cell.cell_type == "code")
    if result.is_whole:  # otherwise their notebook stays beside it
        assert passed(theirs) <= passed(merged)
        assert {*own_words(merged)} == {*own_words(theirs)}
    corrected = {cell.source for cell in new.cells if "exercise" not in tags(cell)}
    corrected -= {cell.source for cell in old.cells}
    assert corrected <= {cell.source for cell in merged.cells}
    nbformat.validate(nbformat.reads(notebook_bytes(merged).decode(), 4))


@pytest.mark.parametrize(
    ("release", "name"),
    list(zip(RELEASES, ["02_operators_and_opsets", *2 * ["01_proto_anatomy"]], strict=True)),
    ids=lambda part: Path(part).stem,
)
@settings(max_examples=2, phases=[Phase.generate])
@given(st.integers(0, 2**32).map(Random))
def test_a_merged_chapter_really_runs(tmp_path_factory, release, name, random):
    old, new = handed_out(release, name := f"notebooks/{name}.ipynb")
    learner = Learner(with_solutions(old), random)
    for habit in 8 * HARMLESS:
        getattr(learner, habit)()
    merged = carry_over(learner.notebook, base_of(learner.notebook, release, name), new).notebook

    merged.cells.insert(0, new_code_cell(IN_A_KERNEL))
    NotebookClient(merged, kernel_name="python3").execute(cwd=tmp_path_factory.mktemp("merged"))
    printed = json.dumps([cell.get("outputs") for cell in merged.cells], ensure_ascii=False)
    assert "✅" in printed and "not right yet" not in printed


def with_solutions(chapter):
    solved = copy.deepcopy(chapter)
    for place, cell in enumerate(solved.cells):
        if "exercise" in tags(cell):
            cell.source = solution_code(solution_below(solved.cells, place))
    return solved


@pytest.mark.parametrize(("release", "name"), CHAPTERS, ids=lambda part: Path(part).stem)
def test_answers_and_notes_go_with_their_sections(release, name):
    old, new = handed_out(release, name)
    new, theirs = with_moved_sections(new, Random(0)), with_solutions(old)
    for place, cell in reversed(list(enumerate(theirs.cells))):
        theirs.cells.insert(place + 1, new_markdown_cell(f"under {cell.id}"))
    result = carry_over(theirs, base_of(theirs, release, name), new)

    cells = list(itertools.takewhile(lambda cell: cell.source != LOST, result.notebook.cells))
    below = {cell.id: other.source for cell, other in itertools.pairwise(cells)}
    kept = {cell.id for cell in old.cells} & {cell.id for cell in new.cells}
    assert kept and all(below[one] == f"under {one}" for one in kept)
    answers = {cell.source for cell in theirs.cells if "exercise" in tags(cell)}
    in_place = {cell.source for cell in cells if "exercise" in tags(cell)}
    assert answers <= in_place and result.is_whole, result.remarks


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_a_real_answer_in_a_pasted_copy_keeps_its_grade(release, folder):
    workspace = folder / "Lee"
    zipfile.ZipFile(release).extractall(workspace)
    chapter = workspace / "notebooks/00_welcome.ipynb"
    mine = read_notebook(chapter)
    place = next(n for n, cell in enumerate(mine.cells) if "00-count-nodes" in cell.source)
    answer = solution_code(mine.cells[place + 1]).replace("return", "return same(0) +")
    pasted = new_code_cell(answer, metadata=mine.cells[place].metadata)
    mine.cells[place + 1 : place + 1] = [new_code_cell("def same(x): return x"), pasted]
    mine.metadata.update(kernelspec={"name": "mine", "display_name": "Mine"}, widgets={"a": {}})
    nbformat.write(mine, chapter)

    assert renew(workspace, carry_work=True).updated
    assert grade(folder) == {"Lee": ("passed", "")}
    metadata = read_notebook(chapter).metadata
    assert (metadata.kernelspec.name, metadata.widgets) == ("mine", {"a": {}})
