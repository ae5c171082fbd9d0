"""The last chapter's template, filled in with a file, where the chapter itself uses a module."""

from chapters import CHAPTERS, code_cells, read
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

A_LEARNERS_CHOICE = """
import onnx

subject = "my model 模型.onnx"
other_inputs = {"b": np.ones((3, 4), np.float32), "a": np.eye(3, 4, dtype=np.float32)}
atol = 1e-5
text = '''<ir_version: 10, opset_import: ["": 20]>
    g (float[N, 4] a, float[N, 4] b) => (float[N, 4] y) { y = Sub(a, b) }'''
onnx.save(onnx.parser.parse_model(text), subject)
"""


def test_the_template_takes_a_file_and_inputs_in_any_order(tmp_path):
    notebook = read(CHAPTERS[12])
    imports, *cells = code_cells(notebook)
    choice = next(n for n, cell in enumerate(cells) if cell.source.startswith("subject ="))
    notebook.cells = [imports, new_code_cell(A_LEARNERS_CHOICE), *cells[choice + 1 :]]
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    (report,) = tmp_path.rglob("report.txt")
    lines = report.read_text(encoding="utf-8").splitlines()
    assert lines[0] == "Deployment report for my model 模型.onnx"
    (comparison,) = [line for line in lines if line.startswith("output 0, OpenVINO and ONNX")]
    assert "agree within atol=1e-05" in comparison
    assert report.with_name("my model 模型.xml").is_file()
