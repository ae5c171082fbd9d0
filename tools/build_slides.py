"""Make a reveal.js deck of each chapter, with its stored outputs. Each deck is one HTML file.

The first build fetches reveal.js. Presenting needs only a browser.
"""

import argparse
import html
import sys
from pathlib import Path
from string import Template

from course_utils.loading.npm import package_files
from course_utils.paths import COURSE

import nbformat
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter
from slide_layout import slides_of
from slide_steps import slide_html

REVEAL = "reveal.js@6.0.2"
WEB = Path(__file__).with_name("web")
NOTEBOOKS = COURSE / "notebooks"
PAGE = Template("""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>$title</title>
<!-- reveal.js:
$licence -->
<style>$styles</style>
</head>
<body>
<div class="reveal"><div class="slides">
$slides
</div></div>
<script>$reveal</script>
<script>$script</script>
</body>
</html>
""")
INDEX = Template("""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>The course's slides</title>
<body style="font: 1.2rem/1.6 system-ui, sans-serif; max-width: 50rem; margin: 2rem auto">
<h1>The course's slides</h1>
<p>The space bar goes on, and ← goes back. F is full screen, and G jumps to a slide's number.</p>
<ul>$decks</ul>
</body>
</html>
""")


def fetch_reveal() -> dict[str, str]:
    """The three files that we need from the package. After the first time, npm's cache has it."""
    files = package_files(REVEAL, ["dist/reveal.js", "dist/reveal.css", "LICENSE"])
    return {name: content.decode() for name, content in files.items()}


def title_of(notebook: NotebookNode) -> str:
    return html.escape(notebook.cells[0].source.partition("\n")[0].lstrip("# "))


def deck(notebook: NotebookNode, reveal: dict[str, str]) -> str:
    styles = (
        reveal["reveal.css"],
        HtmlFormatter().get_style_defs("pre.code"),
        (WEB / "slides.css").read_text(encoding="utf-8"),
    )
    return PAGE.substitute(
        title=title_of(notebook),
        licence=reveal["LICENSE"],
        styles="\n".join(styles),
        slides="\n".join(map(slide_html, slides_of(notebook))),
        reveal=reveal["reveal.js"],
        script=(WEB / "slides.js").read_text(encoding="utf-8"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", metavar="OUT", type=Path, help="the folder to write the decks to")
    out = parser.parse_args().out
    try:
        out.mkdir(parents=True, exist_ok=True)
        reveal, links = fetch_reveal(), []
        for path in sorted(NOTEBOOKS.glob("*.ipynb")):
            notebook = nbformat.read(path, as_version=4)
            (out / f"{path.stem}.html").write_text(deck(notebook, reveal), encoding="utf-8")
            links.append(f'<li><a href="{path.stem}.html">{title_of(notebook)}</a></li>')
        (out / "index.html").write_text(INDEX.substitute(decks="".join(links)), encoding="utf-8")
    except OSError as error:
        sys.exit(f"The slides could not be written: {error}")
    print(f"Open {out / 'index.html'}")


if __name__ == "__main__":
    main()
