"""The deployment script, labelled folders, and the headline benchmark's contract."""

import json
import os
import platform
import subprocess
import sys

import course_utils as cu
from course_utils.classify import SETTINGS, classify, decode
from course_utils.models import FOLDER_VARIABLE

import numpy as np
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
    rows = [f"{file.name},285" for file in sorted(tmp_path.iterdir())] + ["coffee.png,967"]
    cu.load_photo("coffee").save(tmp_path / "coffee.png")
    (tmp_path / "labels.csv").write_text("\n".join(["file,label", *rows]), encoding="utf-8")
    return tmp_path


def test_the_script_sees_what_torchvision_sees(folder):
    for file in cu.labelled_photos(folder)[0]:
        usual = 255 * (cu.photo_batch(file).transpose(0, 2, 3, 1) * cu.STD + cu.MEAN)
        assert np.abs(decode(file) - usual).mean() < 2, file.name


@pytest.mark.parametrize(
    "content",
    [
        "file,label\ncoffee.png,967".encode("utf-8-sig"),
        b"Label;File;Note\r\n967;coffee.png;caf\xe9\r\n;;\r\n",
        b'\n file , label\n\n"coffee.png", 967 \n',
        b"file\tlabel\rcoffee.png\t967\r",
        b",file,label\n0,coffee.png,967.0\n",
        b"file,label\ncoffee.png,9.67E+02\n",
    ],
)
def test_labels_as_spreadsheets_save_them(folder, content):
    (folder / "labels.csv").write_bytes(content)
    assert cu.labelled_photos(folder) == ([folder / "coffee.png"], [967])


@pytest.mark.parametrize("label", ["-1", "1000", "2.5", "nan", "inf", ""])
def test_a_label_that_is_no_class_is_refused(folder, label):
    (folder / "labels.csv").write_text(f"file,label\ncoffee.png,{label}")
    with pytest.raises(ValueError, match=f"line 2: the label '{label}' is not a class number"):
        cu.labelled_photos(folder)


def test_every_bad_row_is_named(folder):
    (folder / "cut.jpg").write_bytes((folder / "large.jpg").read_bytes()[:9000])
    (folder / "labels.csv").write_text("file,label\ngrey.jpg,cat\ngone.jpg,1\ncut.jpg,1\ngrey.jpg")
    expected = "(?s)line 2: the label 'cat'.*3: there is no.*4: .*cut.jpg cannot be read.*line 5"
    with pytest.raises(ValueError, match=expected):
        cu.labelled_photos(folder)


@pytest.mark.parametrize("batch", [1, 3, 8, 20])
def test_the_script_keeps_the_order_whatever_the_batch(tmp_path, batch):
    files = [tmp_path / f"{grey}.png" for grey in range(1, 200)]
    for file in files:
        Image.new("L", (8, 8), int(file.stem)).save(file)
    pixels = ov.opset13.parameter([batch, 8, 8, 3], np.uint8)
    mean_colour = ov.opset13.reduce_mean(ov.opset13.convert(pixels, "f32"), [1, 2])
    compiled = ov.compile_model(ov.Model(mean_colour, [pixels]), "CPU", SETTINGS)
    assert classify(compiled, files)[:, 0].round().tolist() == list(range(1, 200))


@pytest.mark.skipif("x86" not in platform.machine(), reason="the limit is for x86 CPUs")
def test_int8_is_not_exact_with_avx2_alone():
    command = [sys.executable, "-c", "import course_utils as cu; print(cu.int8_is_exact())"]
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output(command, env=limited, text=True) == "False\n"


def run_benchmark(folder, *flags, **variables):
    command = [sys.executable, ROOT / "tools" / "pipeline_benchmark.py", folder, "--rounds", "1"]
    output = subprocess.check_output([*command, "--json", *flags], env=os.environ | variables)
    return json.loads(output)


def test_the_benchmark_reports_every_pipeline(folder):
    result = run_benchmark(folder, "--peers")
    assert result["ceiling_images_per_s"] > 0
    assert result["chosen_in_onnxruntime_f32"]["top1"] == result["chosen_in_pytorch"]["top1"]
    for side in ("baseline", "tuned", "chosen", "chosen_in_pytorch"):
        assert result[side]["images_per_s"] > 0
        assert result[side]["top1"] >= 5 / 8, side


def test_the_benchmark_runs_without_the_optional_models(folder, first_folder_of_models):
    result = run_benchmark(folder, **{FOLDER_VARIABLE: str(first_folder_of_models)})
    assert result["tuned"]["top1"] >= 5 / 8
    assert "chosen" not in result
