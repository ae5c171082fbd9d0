"""Run a chapter once, in a learner's workspace, and test four things in that one kernel.

1. Each cell as shipped, under nbval.
2. Each exercise: first plausible wrong answers, then the solution. The wrong answers are in
   wrong_answers/NN.toml. Each is the solution with one piece of text replaced, and a phrase that
   the check's feedback must then hold.
3. The chapter has written nothing outside its scratch folder. And no file there stays mapped into
   memory after a cell, unless it came from `cu.new_file`: Windows could not run that cell again.
4. If it uses optional models: its cells from there on, with a folder of models that lacks them.
"""

import os
import shutil
import tempfile
import tomllib
from functools import partial
from pathlib import Path

from course_utils.classroom.versions import MANIFEST
from course_utils.classroom.workspace import renew
from course_utils.loading.models import DOWNLOADS, FOLDER_VARIABLE, model_folder

import pytest
from chapters import ROOT, code_cells, exercise_name, solution_code, tags
from cores import cores_for
from names import Names
from nbval.kernel import CURRENT_ENV_KERNEL_NAME, RunningKernel
from nbval.plugin import IPyNbFile
from startup.shortcuts import IN_A_KERNEL

NOTE_MAPPED_FILES = """
def _note_mapped_files():
    from pathlib import Path
    import course_utils as cu

    renewed, mapped, new_file, maps = set(), set(), cu.new_file, Path("/proc/self/maps")
    cu.new_file = lambda path: renewed.add(path.name.partition(".")[0]) or new_file(path)

    def note(_):
        lines = maps.read_text(errors="replace").splitlines() if maps.exists() else []
        ours = [line for line in lines if "/scratch/" in line and "/scratch/checks/" not in line]
        mapped.update(line.rpartition("/")[2] for line in ours)  # a check never reuses a folder

    get_ipython().events.register("post_run_cell", note)
    return lambda: sorted(name for name in mapped if name.partition(".")[0] not in renewed)

_locked_files = _note_mapped_files()
"""


def make_first_folder_of_models(folder):
    """A hand-round folder in format 1: these three models, and no manifest."""
    for name in ("resnet18", "minilm", "detr"):
        shutil.copytree(model_folder(name), folder / DOWNLOADS[name].repository)
    return folder


def wrong_answers(chapter):
    file = ROOT / "tests" / "wrong_answers" / f"{chapter.name[:2]}.toml"
    return tomllib.loads(file.read_text(encoding="utf-8"))


class Step(pytest.Item):
    """A test that is a plain call."""

    def __init__(self, *, call, **options):
        super().__init__(**options)
        self.call = call

    def runtest(self):
        self.call()

    def repr_failure(self, excinfo):
        return (
            super().repr_failure(excinfo)
            if excinfo.type is not AssertionError
            else str(excinfo.value)
        )

    def reportinfo(self):
        return self.path, 0, f"{self.path.name}::{self.name}"


class Chapter(IPyNbFile):
    def collect(self):
        yield from super().collect()
        for cell in self.nb.cells:
            if "solution" in tags(cell):
                work = partial(self.work_exercise, cell)
                yield Step.from_parent(self, name=f"Exercise {exercise_name(cell)}", call=work)
        yield Step.from_parent(self, name="Files", call=self.look_for_stray_files)
        if any("has_compiler" in cell.source for cell in code_cells(self.nb)):
            yield Step.from_parent(self, name="All ports ran", call=self.require_all_ports)
        if any("cu.has_model(" in cell.source for cell in code_cells(self.nb)):
            run = self.run_without_optional_models
            yield Step.from_parent(self, name="Without the optional models", call=run)

    def setup(self):
        self.workspace = Path(tempfile.mkdtemp(), "my course 课程")
        self.handed_out = {*renew(self.workspace).added, Path(MANIFEST)}
        with cores_for(self.path.name):
            folder = str(self.workspace / "notebooks")
            self.kernel = RunningKernel(CURRENT_ENV_KERNEL_NAME, cwd=folder)
        self.setup_sanitize_files()
        self.printed_by(IN_A_KERNEL + NOTE_MAPPED_FILES)

    def teardown(self):
        super().teardown()
        shutil.rmtree(self.workspace.parent, ignore_errors=True)

    def printed_by(self, code):
        parts = []

        def keep(message):
            parts.append(message["content"].get("text", ""))

        reply = self.kernel.kc.execute_interactive(
            code, output_hook=keep, allow_stdin=False, timeout=600
        )["content"]
        assert reply["status"] == "ok", f"{code}\nraised {reply['ename']}: {reply['evalue']}"
        return "".join(parts)

    def work_exercise(self, cell):
        name, solution = exercise_name(cell), solution_code(cell)
        answers = []
        for right, wrong, phrase in wrong_answers(self.path)[name]:
            assert right in solution, f"{name}: the solution no longer holds {right!r}"
            answers.append((solution.replace(right, wrong), f"❌ {name}", phrase))
        answers.append((solution, f"✅ {name}", "passed"))

        self.printed_by("_short_timer.close()")
        surprises = []
        for code, verdict, phrase in answers:
            feedback = self.printed_by(code)
            words = " ".join(feedback.split())
            if verdict not in words or phrase not in words:
                surprises.append(f"{code}\nshould give {verdict} … {phrase}, but gave\n{feedback}")
        assert not surprises, "\n\n".join(surprises)

    def look_for_stray_files(self):
        found = (file for file in self.workspace.rglob("*") if file.is_file())
        names = {file.relative_to(self.workspace) for file in found}
        changed = {name for name in names if "scratch" not in name.parts} ^ self.handed_out
        assert not changed, f"Written or deleted outside scratch: {sorted(changed)}"
        locked = self.printed_by("print(*_locked_files(), end='')")
        assert not locked, f"Mapped after a cell, and not from cu.new_file: {locked}"

    def require_all_ports(self):
        """The chapter goes on without a compiler or a browser. That must not pass as a test."""
        if missing := self.printed_by("print(*{'C++', 'browser'} - {*examined}, end='')"):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Not examined: {missing}")

    def run_without_optional_models(self):
        sources = [cell.source for cell in code_cells(self.nb)]
        signs = ["cu.has_model(", *(name for name, one in DOWNLOADS.items() if one.optional)]
        first = next(n for n, source in enumerate(sources) if any(s in source for s in signs))
        earlier, later = (
            Names("\n".join(part)).sets for part in (sources[:first], sources[first:])
        )
        folder = make_first_folder_of_models(self.workspace.parent / "models")
        self.printed_by(f"for _ in {later - earlier}: globals().pop(_, None)")
        self.printed_by(f"import os; os.environ[{FOLDER_VARIABLE!r}] = {str(folder)!r}")
        printed = "".join(map(self.printed_by, [IN_A_KERNEL, *sources[first:]]))
        assert "Not examined" in printed and "`onnx-course prepare` fetches" in printed, printed
