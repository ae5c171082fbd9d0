"""A cell can write its model again, while the model of its last run is still alive."""

from pathlib import Path

import course_utils as cu

import numpy as np
import openvino as ov
import openvino.opset13 as ops


def write_and_compile(file, value):
    x = ops.parameter([9999], np.float32)
    model = ov.Model([ops.add(x, value * np.arange(9999, dtype=np.float32))], [x])
    ov.save_model(model, file, compress_to_fp16=False)
    return ov.compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def test_the_running_model_keeps_its_weights(tmp_path):
    models = [write_and_compile(cu.new_file(tmp_path / "m.xml"), value) for value in (1, 2)]
    assert [model(np.zeros(9999, np.float32))[0][1] for model in models] == [1, 2]


def test_a_locked_file_is_left_whole_and_its_name_goes_into_a_new_folder(tmp_path, monkeypatch):
    locked, unlink = [tmp_path / "m.onnx.data", tmp_path / "2" / "m.onnx.data"], Path.unlink

    def as_on_windows(path, **options):
        if path in locked:
            raise PermissionError(path)
        unlink(path, **options)

    (tmp_path / "m.onnx").touch()
    monkeypatch.setattr(Path, "unlink", as_on_windows)
    assert cu.new_file(tmp_path / "m.onnx") == tmp_path / "3" / "m.onnx"
    assert (tmp_path / "m.onnx").exists() and (tmp_path / "3").is_dir()


def test_a_file_that_windows_would_delete_only_later_is_not_used_again(tmp_path, monkeypatch):
    in_use, usual = tmp_path / "m.bin", Path.open
    in_use.touch()

    def as_on_windows(path, *arguments):
        if path == in_use:
            raise PermissionError(path)
        return usual(path, *arguments)

    monkeypatch.setattr(Path, "open", as_on_windows)
    assert cu.new_file(tmp_path / "m.xml") == tmp_path / "2" / "m.xml"
    assert not list((tmp_path / "2").iterdir())
