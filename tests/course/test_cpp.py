"""Chapter 17's C++ program, off the chapter's path."""

import os
import subprocess

import course_utils as cu

import numpy as np
import onnx
import pytest
from chapters import ROOT, code_cells, read
from cores import run_on_one_core
from openvino.utils import get_cmake_path
from PIL import Image


@pytest.fixture(scope="module")
def cpp(chapter_17, web_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cpp") / "my port 程序"
    chapter_17.make_folder("cpp", folder, web_folder / "model.onnx")
    options = ["-S", folder, "-B", folder / "build", f"-DOpenVINO_DIR={get_cmake_path()}"]
    if not (configured := cu.attempt(cu.run_command, "cmake", *options)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(configured.error))
    cu.run_command("cmake", "--build", folder / "build", "--config", "Release")
    return folder


def detect(cpp, *arguments):
    done = subprocess.run([cpp / "build/detect", *arguments], cwd=cpp, capture_output=True)
    return done.returncode, (done.stdout + done.stderr).decode(errors="replace")


@pytest.mark.parametrize("size", [(1, 1), (1, 500), (45, 20), (2000, 900), (333, 1001)], ids=str)
def test_gives_pytorchs_boxes_at_any_size(cpp, chapter_17, size):
    pixels = chapter_17.picture_with_digits(*np.multiply(size, 4).tolist(), seed=5)[0]
    pixels = np.array(Image.fromarray(pixels).resize(size))
    pixels[0, 0] = 10, 32, 35  # a line break, a space and #, which belong to the header elsewhere
    header = f"P6\n# as GIMP saves it\n{size[0]} {size[1]}\n255\n"
    (cpp / "mine.ppm").write_bytes(header.encode() + pixels.tobytes())
    status, printed = detect(cpp, "model.onnx", "mine.ppm")
    assert status == 0, printed
    found, right = np.array(printed.split(), float).reshape(-1, 6), chapter_17.in_pytorch(pixels)
    assert len(right) >= 3 or min(size) == 1
    assert cu.compare(found, right, atol=0.05)


def test_keeps_the_second_look_when_the_first_finds_nothing(cpp, chapter_17):
    photo = np.array(Image.open(cu.paths.ASSETS / "digits_on_paper.jpg"))
    from_afar = np.pad(photo, ((0, 0), (1300, 1300), (0, 0)), "edge")
    assert not len(chapter_17.look(cu.load_detector(for_page=True), from_afar, 128))
    Image.fromarray(from_afar).save(cpp / "far.ppm")
    found = np.array(detect(cpp, "model.onnx", "far.ppm")[1].split(), float).reshape(-1, 6)
    assert sorted(found[:, 5]) == [2, 5, 8]


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        (b"", "not a binary PPM"),
        (b"P3 1 1 255 0 0 0", "not a binary PPM"),
        (b"P6 -4 4 255 ", "no valid size"),
        (b"P6 4 #", "no valid size"),
        (b"P6 99999999999999999999 1 255 ", "no valid size"),
        (b"P6 4294967296 4294967296 255 ", "more than 25000000 pixels"),
        (b"P6 1 1 65535 abcdef", "8 bits"),
        (b"P6 2 2 255 abc", "cut short"),
    ],
)
def test_names_what_is_wrong_with_a_picture(cpp, content, phrase):
    (cpp / "bad.ppm").write_bytes(content)
    status, printed = detect(cpp, "model.onnx", "bad.ppm")
    assert (status, "bad.ppm" in printed, phrase in printed) == (1, True, True), printed


def test_names_what_is_wrong_with_a_call_or_a_model(cpp):
    model, picture = onnx.load(cpp / "model.onnx"), "reference/wide.ppm"
    (cpp / "half.onnx").write_bytes(model.SerializeToString()[:9999])
    model.ClearField("metadata_props")
    onnx.save(model, cpp / "bare.onnx")
    for arguments, wanted, phrase in [
        ([], 2, "Usage"),
        (["none.onnx", picture], 1, "Cannot open none.onnx"),
        (["model.onnx", "none.ppm"], 1, "Cannot open none.ppm"),
        (["half.onnx", picture], 1, "cannot run half.onnx"),
        (["bare.onnx", picture], 1, "metadata lacks min_score"),
    ]:
        status, printed = detect(cpp, *arguments)
        assert (status, phrase in printed) == (wanted, True), printed


@pytest.mark.parametrize("has_stub", [False, True], ids=["no file", "the stub of a Mac"])
def test_without_a_compiler_the_chapter_gives_the_command_and_goes_on(
    cpp, chapter_17, tmp_path, monkeypatch, capsys, has_stub
):
    cells = code_cells(read(ROOT / "notebooks" / "17_outside_python.ipynb"))
    names = vars(chapter_17) | {"folder": tmp_path, "cpp": cpp, "from_python": {}}
    monkeypatch.setenv("CXX", str(compiler := tmp_path / "c++"))
    if has_stub:
        note = "xcode-select: note: No developer tools were found, requesting install."
        compiler.write_text(f"#!/bin/sh\necho '{note}' >&2\nexit 1")
        compiler.chmod(0o700)
    for cell in cells:
        if "has_compiler" in cell.source:
            exec(cell.source, names)
    printed = capsys.readouterr().out
    assert "Not examined: C++" in printed and "install" in printed
    assert list(names["ports"]) == ["Python"]


def test_a_model_that_fails_on_one_core_does_not_pass_for_a_picture_without_digits(cpp):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20]>
        g (uint8[H, W, 3] image, float min_score) => (float[N, 6] detections)
        <int64[2] rows = {-1, 6}>
        { x = Cast<to=1>(image)  y = Mul(x, min_score)  detections = Reshape(y, rows) }""")
    onnx.helper.set_model_props(model, {"min_score": "0.5", "max_pixels": "100"})
    onnx.save(model, cpp / "failing.onnx")
    (cpp / "dot.ppm").write_bytes(b"P6 1 1 255 abc")
    status, printed = run_on_one_core(cpp / "build/detect", "failing.onnx", "dot.ppm", cwd=cpp)
    assert (status, "cannot run failing.onnx" in printed) == (1, True), printed
