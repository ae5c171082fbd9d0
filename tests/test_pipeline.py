"""The deployment script, labelled folders, and the headline benchmark's contract."""

import json
import subprocess
import sys

import course_utils as cu
from course_utils.classify import decode

import numpy as np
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


def test_the_benchmark_reports_both_pipelines(folder):
    command = [sys.executable, ROOT / "tools" / "pipeline_benchmark.py", folder, "--rounds", "1"]
    result = json.loads(subprocess.check_output([*command, "--json"]))
    assert result["ceiling_images_per_s"] > 0
    for side in ("baseline", "tuned"):
        assert result[side]["images_per_s"] > 0
        assert result[side]["top1"] >= 5 / 8
