"""Run chapters from top to bottom and store their outputs. Reports each one's time and memory.

python tools/refresh_outputs.py          every chapter
python tools/refresh_outputs.py 03 07    those whose names start so
"""

import argparse
import os
import sys
import sysconfig
import threading
import time
from pathlib import Path

from course_utils.loading.models import models_used_in, prepare_models
from onnx_verify.common.processes import family, resident_bytes

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"


def watch_memory(samples: list[float], stop: threading.Event) -> None:
    """Note the resident memory of the kernel and all that it starts, ten times a second."""
    while not stop.wait(0.1):
        samples.append(resident_bytes(family()[:-1]))


def mark_slides(notebook: nbformat.NotebookNode) -> None:
    """For Jupyter's own slide shows. A cell that its author has marked "skip" stays so."""
    for cell in notebook.cells:
        if cell.metadata.get("slideshow") == {"slide_type": "skip"}:
            continue
        kind = "slide" if cell.source.startswith("#") else "subslide"
        if cell.cell_type == "code" or {"hint", "solution"} & {*cell.metadata.get("tags", [])}:
            kind = "fragment"
        cell.metadata["slideshow"] = {"slide_type": kind}


def shorten_commands(notebook: nbformat.NotebookNode) -> None:
    """A command is printed with this machine's full paths, which must not be stored."""
    folders = (sysconfig.get_path("scripts"), sysconfig.get_path("purelib"), NOTEBOOKS)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    for output in outputs:
        if output.get("name") == "stdout":
            for folder in folders:
                output.text = output.text.replace(f"{folder}{os.sep}", "")


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook,
        resources={"metadata": {"path": str(path.parent)}},
        coalesce_streams=True,
        record_timing=False,
        store_widget_state=False,
    )
    memory, stop = [0.0], threading.Event()
    threading.Thread(target=watch_memory, args=(memory, stop), daemon=True).start()
    start = time.perf_counter()
    try:
        client.execute()
    finally:
        stop.set()
    seconds = time.perf_counter() - start

    # A stored widget has no kernel behind it, so only its text form is kept.
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    shorten_commands(notebook)
    mark_slides(notebook)
    nbformat.write(notebook, path)
    print(f"{path.stem}: {seconds:.0f} s, {max(memory) / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("chapters", nargs="*", default=[""])
    paths = []
    for start in parser.parse_args().chapters:
        matches = sorted(NOTEBOOKS.glob(f"{Path(start).stem}*.ipynb"))
        paths += matches or parser.error(f"no chapter's name starts with {start!r}")

    # Under pytest the kernel leaves native libraries' stderr alone. Do the same, or nbval differs.
    os.environ["PYTEST_CURRENT_TEST"] = "refresh_outputs"
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    # So that no progress bar is stored.
    prepare_models(models_used_in(path.name[:2] for path in paths))
    for path in paths:
        try:
            refresh(path)
        except CellExecutionError as error:
            sys.exit(f"{error}\n{path.name} failed, and was left as it was.")


if __name__ == "__main__":
    main()
