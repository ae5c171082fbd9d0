"""Build the chapters, with their stored outputs, and the docs into a static site with search."""

import argparse
import html
import shutil
import sys
from base64 import b64encode
from pathlib import Path
from tempfile import TemporaryDirectory

from course_utils.paths import COURSE
from course_utils.workspace import course_files

import nbformat
from sphinx.cmd.build import build_main

CONFIGURATION = """
project = html_title = "From PyTorch through ONNX to OpenVINO"
extensions = ["myst_nb"]
nb_execution_mode = "off"
myst_heading_anchors = 3
html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "footer_content_items": [],
    "show_prev_next": False,  # each chapter ends with its own links
    "navbar_persistent": [],  # the sidebar has a search box already
}
html_copy_source = False
html_static_path = ["course.css"]
html_css_files = ["course.css"]
"""

# The theme's column is narrower than a line of our code, and it leaves output tables unstyled.
STYLE = """
.bd-main .bd-content .bd-article-container .bd-article { padding-inline: 0.25rem; }
.cell pre, .cell_output table { font-size: 0.75rem; }
.cell pre { white-space: pre-wrap; overflow-wrap: anywhere; }
.cell_output th, .cell_output td { padding-right: 1em; }
.cell_output tbody tr { vertical-align: top; }
"""


def with_alt_text(path: Path) -> None:
    """myst-nb would use a figure's file name as its alt text. Ours is in its text form."""
    notebook = nbformat.read(path, as_version=4)
    for data in (o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", [])):
        for kind in [kind for kind in data if kind.startswith("image/")]:
            content = data.pop(kind)
            content = b64encode(content.encode()).decode() if "svg" in kind else content
            alt = html.escape(data["text/plain"])
            data["text/html"] = f'<img src="data:{kind};base64,{content}" alt="{alt}">'
    nbformat.write(notebook, path)


def contents(caption: str, pattern: str) -> str:
    return f"\n```{{toctree}}\n:hidden:\n:glob:\n:caption: {caption}\n\n{pattern}\n```\n"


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
                with_alt_text(source / name)
        front = (COURSE / "README.md").read_text(encoding="utf-8")
        front += contents("Chapters", "notebooks/*") + contents("Look up", "docs/*")
        (source / "index.md").write_text(front, encoding="utf-8")
        (source / "conf.py").write_text(CONFIGURATION)
        (source / "course.css").write_text(STYLE)
        built = Path(folder, "html")  # myst-nb litters the folder above its output
        options = ["--quiet", "--fail-on-warning", "--doctree-dir", str(Path(folder, "trees"))]
        if status := build_main([*options, str(source), str(built)]):
            return status
        shutil.copytree(built, out, dirs_exist_ok=True)
    print(f"Open {Path(out, 'index.html')}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
