"""The course's files, as a learner gets them."""

from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from ..paths import COURSE
from . import versions
from .links import for_jupyterlab
from .notebook_files import notebook_bytes, read_notebook

EXAMPLES = ("verify/examples/*.py", "verify/examples/whisper/*.py", "verify/examples/*/speech.wav")
# Other files in these folders, such as slides with the outputs in them, are not handed out.
FILES = ("notebooks/*.ipynb", "assets/**/*", "docs/*.md", *EXAMPLES)


def course_files() -> list[Path]:
    """The files that make up the course, relative to its root."""
    found = (path for pattern in FILES for path in sorted(COURSE.glob(pattern)))
    relative = (path.relative_to(COURSE) for path in found if path.is_file())
    return [
        path
        for path in relative
        if not any(
            part.startswith(".") or part in ("scratch", "__pycache__") for part in path.parts
        )
    ]


@dataclass(frozen=True)
class Fresh:
    content: bytes
    version: versions.Version
    notebook: NotebookNode | None = None


def fresh(name: Path) -> Fresh:
    """Links are in JupyterLab's form. A chapter has no outputs, and a stamp of its version."""
    source = COURSE / name
    if name.suffix == ".ipynb":
        notebook = read_notebook(source)
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.update(outputs=[], execution_count=None)
            else:
                cell.source = for_jupyterlab(cell.source, source)
        versions.stamp(notebook)
        return Fresh(notebook_bytes(notebook), versions.notebook_version(notebook), notebook)
    content = source.read_bytes()
    if name.suffix == ".md":
        content = for_jupyterlab(content.decode(), source).encode()
    return Fresh(content, versions.file_version(content))
