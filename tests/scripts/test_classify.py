"""The deployment script, labelled folders, and the headline benchmark's contract."""

import os
import platform
import shutil
import subprocess
import sys

import course_utils as cu
from course_utils.classify import SETTINGS, classify, decode

import numpy as np
import onnx
import openvino as ov
import pytest
from chapters import ROOT
from PIL import Image


@pytest.fixture
def folder(tmp_path):
    """The cat as cameras and editors save it, and one cup of coffee."""
    cat, exif = cu.load_photo("cat"), Image.Exif()
    exif[0x0112] = 6
    cat.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "rotated.jpg", exif=exif)
    cat.convert("CMYK").save(tmp_path / "cmyk.jpg")
    cat.convert("RGBA").save(tmp_path / "透明 1.png")
    cat.convert("L").save(tmp_path / "grey.jpg")
    cat.resize((235, 235)).save(tmp_path / "exact.png")
    cat.resize((2000, 1300)).save(tmp_path / "large.jpg")
    Image.fromarray(np.asarray(cat.convert("L"), np.uint16) << 8).save(tmp_path / "deep.png")
    cu.load_photo("coffee").save(tmp_path / "coffee.png")
    return tmp_path


def test_the_script_sees_what_torchvision_sees(folder):
    for file in folder.iterdir():
        usual = 255 * (cu.photo_batch(file).transpose(0, 2, 3, 1) * cu.STD + cu.MEAN)
        assert np.abs(decode(file) - usual).mean() < 2, file.name


@pytest.mark.parametrize("batch", [1, 3, 8, 20])
def test_the_script_keeps_the_order_whatever_the_batch(tmp_path, batch):
    files = [tmp_path / f"{grey}.png" for grey in range(1, 200)]
    for file in files:
        Image.new("L", (8, 8), int(file.stem)).save(file)
    pixels = ov.opset13.parameter([batch, 8, 8, 3], np.uint8)
    mean_colour = ov.opset13.reduce_mean(ov.opset13.convert(pixels, "f32"), [1, 2])
    compiled = ov.compile_model(ov.Model(mean_colour, [pixels]), "CPU", SETTINGS)
    assert classify(compiled, files)[:, 0].round().tolist() == list(range(1, 200))


def classifier(*shape):
    pixels = ov.opset13.parameter([1, 8, 8, 3], np.uint8)
    scores = ov.opset13.reshape(ov.opset13.convert(pixels, "f32"), np.array(shape), False)
    return ov.compile_model(ov.Model(scores, [pixels]), "CPU", SETTINGS)


def test_takes_scores_from_a_convolution_and_names_any_other_output(folder):
    assert classify(classifier(1, 192, 1, 1), [folder / "grey.jpg"] * 2).shape == (2, 192)
    with pytest.raises(RuntimeError, match=r"gives \[1,3,8,8\].*a score for each class"):
        classify(classifier(1, 3, 8, 8), [folder / "grey.jpg"])


@pytest.mark.filterwarnings("error")
def test_reads_200_megapixels_and_refuses_far_more(tmp_path, monkeypatch):
    Image.new("L", (16320, 12240), 100).save(tmp_path / "phone.jpg")
    assert np.unique(decode(tmp_path / "phone.jpg")).tolist() == [100]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(OSError, match="million pixels. Save a smaller copy"):
        decode(tmp_path / "phone.jpg")


both_readers = pytest.mark.parametrize("read", [cu.load_photo, lambda path: decode(path, 8)[0]])


@both_readers
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_a_black_drawing_on_a_transparent_ground(tmp_path, read, mode):
    drawing = Image.new("RGBA", (32, 32))
    drawing.paste("black", (0, 0, 16, 32))
    drawing.convert(mode).save(tmp_path / "drawing.png")
    pixels = np.asarray(read(tmp_path / "drawing.png"))
    assert (pixels[0, 0].tolist(), pixels[0, -1].tolist()) == ([0] * 3, [255] * 3)


@both_readers
@pytest.mark.parametrize(("kind", "suffix"), [("<u2", "pgm"), ("<u2", "tif"), (">u2", "tif")])
def test_16_bit_grey_is_scaled(tmp_path, read, kind, suffix):
    Image.fromarray(np.full((8, 8), 100 << 8, kind)).save(path := tmp_path / f"deep.{suffix}")
    assert np.unique(read(path)).tolist() == [100]


@both_readers
def test_12_bits_in_a_16_bit_file_are_named(tmp_path, read):
    Image.fromarray(np.full((8, 8), 4000, np.uint16)).save(tmp_path / "scan.png")
    with pytest.raises((OSError, ValueError), match="only 12 of its 16 bits"):
        read(tmp_path / "scan.png")


@both_readers
def test_what_cannot_be_read_rightly_is_refused_by_name(tmp_path, read):
    for kind in ("float32", "int32"):
        Image.fromarray(np.ones((8, 8), kind)).save(tmp_path / f"{kind}.tif")
        with pytest.raises(OSError, match=f"{kind}.tif.* floats or 32-bit integers"):
            read(tmp_path / f"{kind}.tif")
    (tmp_path / "phone.jpg").write_bytes(b"\0\0\0\x18ftypheic" + bytes(99))
    with pytest.raises(OSError, match="phone.jpg.* HEIC.* Save it as JPEG"):
        read(tmp_path / "phone.jpg")


def run_script(folder, shape, kind, *photos):
    pixels = ov.opset13.parameter(shape, kind)
    mean_colour = ov.opset13.reduce_mean(ov.opset13.convert(pixels, "f32"), [1, 2])
    ov.save_model(ov.Model(mean_colour, [pixels]), folder / "m.xml")
    shutil.copy(ROOT / "course_utils" / "classify.py", folder)
    command = [sys.executable, "classify.py", "m.xml", *photos]
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return subprocess.run(command, cwd=folder, env=western, capture_output=True, encoding="utf-8")


def test_one_broken_photo_does_not_cost_the_others_results(tmp_path):
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "蓝.png")
    Image.new("RGB", (8, 8), "green").save(tmp_path / "green.png")
    (tmp_path / "坏.jpg").write_text("no photo")
    done = run_script(tmp_path, [2, 8, 8, 3], np.uint8, "蓝.png", "坏.jpg", "green.png")
    assert (done.stdout.splitlines(), done.returncode) == (["2 蓝.png", "1 green.png"], 1)
    assert done.stderr.startswith("Cannot read 坏.jpg")
    with pytest.raises(OSError, match="坏.jpg"):
        classify(ov.compile_model(tmp_path / "m.xml", "CPU"), [tmp_path / "坏.jpg"])


@pytest.mark.parametrize(
    ("shape", "kind"),
    [([1, 3, 8, 8], np.float32), ([-1, 8, 8, 3], np.uint8), ([1, 3, 8, 8], np.uint8)],
)
def test_the_script_says_what_model_it_needs(tmp_path, shape, kind):
    done = run_script(tmp_path, shape, kind, "any.jpg")
    assert done.returncode == 1 and "this script gives uint8 [batch, side, side, 3]" in done.stderr


@pytest.mark.skipif(
    platform.machine() not in ("x86_64", "AMD64"), reason="the limit is for x86 CPUs"
)
def test_a_model_that_overflows_on_this_cpu_gives_way_to_the_float_one(tmp_path):
    """For white, class 1 has the larger sum, but it overflows without VNNI."""
    graph = """<ir_version: 10, opset_import: ["" : 20]>
        g (uint8[1, 1, 1, 3] x) => (float[1, 2] y)
        <float one = {1}, uint8 zero = {0},
            int8[2, 6, 1, 1] w = {100, 0, 100, 0, 0, 0, 127, 127, 0, 0, 0, 0}> {
        first = Transpose<perm = [0, 3, 1, 2]>(x)
        colours = Cast<to = 1>(first)
        floats = Concat<axis = 1>(colours, colours)
        q = QuantizeLinear(floats, one, zero)
        pixels = DequantizeLinear(q, one, zero)
        weights = DequantizeLinear(w, one)
        sums = Conv(%s, weights)
        y = Flatten(sums)
    }"""
    white, exact = np.full((1, 1, 1, 3), 255, np.uint8), [[200 * 255, 254 * 255]]
    for name, source in {"m": "pixels", "m_float": "floats"}.items():
        model = ov.Core().read_model(onnx.parser.parse_model(graph % source).SerializeToString())
        ov.save_model(model, tmp_path / f"{name}.xml", compress_to_fp16=False)
        np.savez(tmp_path / f"{name}.test.npz", pixels=white, logits=exact)
    Image.new("RGB", (8, 8), "white").save(tmp_path / "white.png")

    def run():
        command = [sys.executable, ROOT / "course_utils" / "classify.py", "m.xml", "white.png"]
        limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
        done = subprocess.run(command, cwd=tmp_path, env=limited, capture_output=True, text=True)
        return done.stdout[:1], done.stderr

    label, said = run()
    assert label == "1" and "Using m_float.xml" in said
    (tmp_path / "m_float.test.npz").write_bytes(b"PK")
    label, said = run()
    assert not label and "m_float.test.npz is damaged" in said
    (tmp_path / "m_float.xml").unlink()
    label, said = run()
    assert not label and "not safe here" in said
    (tmp_path / "m.test.npz").unlink()
    label, said = run()
    assert label == "0" and said.startswith("Not examined")


FIRST_CALLS_AT_ONCE = """
import sys, threading
from course_utils import classify as script
import numpy as np, openvino as ov

pixels = ov.opset13.parameter([1, 8, 8, 3], np.uint8)
colour = ov.opset13.reduce_mean(ov.opset13.convert(pixels, "f32"), [1, 2])
compiled = ov.compile_model(ov.Model(colour, [pixels]), "CPU", script.SETTINGS)
together = threading.Barrier(2)

def decode(file, side):
    together.wait()
    return np.full((1, side, side, 3), file, np.uint8)

script.decode = decode
sys.setswitchinterval(1e-6)
print(script.classify(compiled, [1, 2])[:, 0])
"""


def test_the_script_does_not_hang_when_its_threads_make_the_first_calls_at_once():
    command = [sys.executable, "-c", FIRST_CALLS_AT_ONCE]
    assert subprocess.check_output(command, text=True, timeout=120).strip() == "[1. 2.]"
