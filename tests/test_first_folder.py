"""A hand-round folder without the optional models still serves the chapters that use them."""

from course_utils.grading import SHORT_BENCHMARKS
from course_utils.models import DOWNLOADS, FOLDER_VARIABLE

import pytest
from chapters import CHAPTERS, code_cells, output_text, read
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

NUMBERS = {number for model in DOWNLOADS.values() if model.optional for number in model.chapters}


@pytest.mark.parametrize(
    "path", [path for path in CHAPTERS if path.name[:2] in NUMBERS], ids=lambda path: path.stem
)
def test_runs_and_says_what_is_missing(path, first_folder_of_models, tmp_path, monkeypatch):
    monkeypatch.setenv(FOLDER_VARIABLE, str(first_folder_of_models))
    notebook = read(path)
    notebook.cells.insert(0, new_code_cell(SHORT_BENCHMARKS))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    printed = "".join(output_text(cell) for cell in code_cells(notebook))
    assert "mobilenetv4_small" in printed
    assert "`onnx-course prepare` fetches" in printed
