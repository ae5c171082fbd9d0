"""Build the chapters, with their stored outputs, and the docs into a static site with search.

Its front page holds the detector of chapter 17, which runs in the visitor's browser.
"""

import argparse
import re
import shlex
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from course_utils import quiet
from course_utils.classroom.course_files import course_files
from course_utils.exercises.chapter_code import definitions
from course_utils.libraries import SetupError
from course_utils.paths import COURSE

import nbformat
from error_index import write_error_index
from sphinx.cmd.build import build_main
from stored_outputs import picture_html

WEB = Path(__file__).with_name("web")
SCRIPTS = ["error_matching.js", "error_search.js", "drawer.js"]
DEMO = '<iframe class="demo" src="{}try/index.html" title="A digit detector to try"></iframe>'
FIRST_TO_TRY = f"""
**Try it first.** This is a PyTorch model, exported to ONNX, and running in this page.
[Chapter 17](notebooks/17_outside_python.ipynb) builds it.

{DEMO.format("")}
"""
CONFIGURATION = f"""
project = html_title = "From PyTorch through ONNX to OpenVINO"
extensions = ["myst_nb"]
nb_execution_mode = "off"
myst_heading_anchors = 4
html_theme = "sphinx_book_theme"
html_theme_options = {{
    "use_download_button": False,
    "footer_content_items": [],
    "show_prev_next": False,  # each chapter ends with its own links
    "navbar_persistent": [],  # the sidebar has a search box already
}}
html_copy_source = False
html_static_path = ["site.css", *{SCRIPTS}]
html_css_files = ["site.css"]
html_js_files = ["known_errors.js", *{SCRIPTS}]
"""


def for_the_site(path: Path) -> None:
    """myst-nb would use a figure's file name as its alt text. Ours is in its text form."""
    notebook = nbformat.read(path, as_version=4)
    for data in (o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", [])):
        if picture := picture_html(data):
            alt = data["text/plain"]
            data.clear()
            data.update({"text/plain": alt, "text/html": picture})
    for cell in notebook.cells:
        if cell.source.startswith("cu.open_page("):  # the page itself, in place of its button
            cell.outputs[0].data["text/html"] = DEMO.format("../")
    nbformat.write(notebook, path)


def write_demo(target: Path) -> None:
    chapter: Any = definitions("17_outside_python")
    with TemporaryDirectory() as folder, quiet():
        chapter.make_folder("web", target, chapter.save_detector(Path(folder, "model.onnx")))
    chapter.add_runtime(target)


def contents(caption: str, pattern: str) -> str:
    return f"\n```{{toctree}}\n:hidden:\n:glob:\n:caption: {caption}\n\n{pattern}\n```\n"


def chapters_in_order(readme: str) -> str:
    """The sidebar follows the README's two tables."""
    core, electives = (
        "\n".join(re.findall(r"^\| \[\d\d .*?\]\((.*?)\.ipynb\)", part, re.MULTILINE))
        for part in readme.split("| The electives")
    )
    return contents("The core", core) + contents("Electives", electives)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", help="the folder to write the site to")
    out = parser.parse_args().out
    with TemporaryDirectory() as folder:
        source = Path(folder, "source")
        for name in course_files():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(COURSE / name, source / name)
            if name.suffix == ".ipynb":
                for_the_site(source / name)
        readme = (COURSE / "README.md").read_text(encoding="utf-8")
        title, promise, rest = readme.split("\n\n", 2)
        front = "\n\n".join([title, promise, FIRST_TO_TRY, rest])
        front += chapters_in_order(readme) + contents("Look up", "docs/*\nCHANGELOG")
        shutil.copy(COURSE / "CHANGELOG.md", source)
        (source / "index.md").write_text(front, encoding="utf-8")
        (source / "conf.py").write_text(CONFIGURATION)
        for file in ("site.css", *SCRIPTS):
            shutil.copy(WEB / file, source)
        built = Path(folder, "html")  # myst-nb litters the folder above its output
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", str(Path(folder, "trees"))]
        if status := build_main([*options, str(source), str(built)]):
            return status
        write_error_index(built)
        write_demo(built / "try")
        shutil.copytree(built, out, dirs_exist_ok=True)
    print(f"Serve it with: python -m http.server --bind 127.0.0.1 --directory {shlex.quote(out)}")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except SetupError as error:
        sys.exit(str(error))
