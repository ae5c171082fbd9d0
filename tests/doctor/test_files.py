"""Files that are not whole models, links, and the limits."""

import io
import os
import pickle
import shutil
from contextlib import closing
from urllib.request import urlopen

import onnx_verify
from course_utils.exercises.checks._models import noise, parse
from course_utils.showing.viewer import serve_netron

import onnx
import onnxruntime as ort
import openvino as ov
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from patients import faults, save, why_incomplete

GRAPH = "g (float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }"
WHOLE = parse(GRAPH, w=noise(64, 64)).SerializeToString()
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def checkpoint(**options):
    torch.save({"w": torch.ones(2)}, content := io.BytesIO(), **options)
    return content.getvalue()


IMPOSTORS = [
    ("empty", b""),
    ("LFS", POINTER.encode()),
    ("LFS", POINTER.replace("\n", "\r\n").encode("utf-16")),
    ("web page", "\n<!DOCTYPE html><html>".encode("utf-8-sig")),
    ("protobuf text", str(parse(GRAPH)).encode()),
    ("text syntax", onnx.printer.to_text(parse(GRAPH)).encode()),
    ("checkpoint", checkpoint()),
    ("checkpoint", checkpoint(_use_new_zipfile_serialization=False)),
    ("pickle", pickle.dumps({"a": 1})),
    ("safetensors", safetensors.numpy.save({"w": noise(2)})),
    ("not an ONNX model", b"Entry not found"),
]


@pytest.mark.parametrize(("kind", "content"), IMPOSTORS, ids=[kind for kind, _ in IMPOSTORS])
def test_names_what_the_file_is_instead(tmp_path, kind, content):
    (tmp_path / "model.onnx").write_bytes(content)
    assert kind in faults(tmp_path / "model.onnx")


@given(length=st.integers(1, len(WHOLE) - 1))
def test_a_model_cut_anywhere_is_cut_short(tmp_path_factory, length):
    (path := tmp_path_factory.mktemp("cut") / "model.onnx").write_bytes(WHOLE[:length])
    assert "cut short" in faults(path)


def test_a_side_file_that_is_whole_short_a_pointer_or_missing(tmp_path):
    path, data = tmp_path / "模型 1.onnx", tmp_path / "权重.data"
    onnx.save(onnx.load_from_string(WHOLE), path, save_as_external_data=True, location=data.name)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert onnx_verify.examine(path).findings == []
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    data.write_bytes(before[data][:-4])
    assert "权重.data is cut short" in faults(path)
    data.write_text(POINTER)
    assert "LFS" in faults(path)
    data.unlink()
    assert "权重.data is missing" in faults(path)


needs_links = pytest.mark.skipif(os.name == "nt", reason="Windows lets few users make links")


@pytest.mark.parametrize("way", ["parent", "absolute", pytest.param("link", marks=needs_links)])
def test_reads_no_weights_outside_the_folder(tmp_path, way):
    (folder := tmp_path / "model").mkdir()
    (outside := tmp_path / "w.data").write_bytes(noise(64, 64).tobytes())
    if way == "link":
        (folder / "link.data").symlink_to(outside)
    location = {"parent": "../w.data", "absolute": str(outside), "link": "link.data"}[way]
    model = onnx.load_from_string(WHOLE)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert "outside the model's folder" in faults(folder / "model.onnx")
    with pytest.raises(ValueError, match="is not beside"):
        serve_netron(folder / "model.onnx")


def linked_like_a_download_cache(tmp_path):
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    model = onnx.load_from_string(WHOLE)
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.data")
    for name, blob in (("m.onnx", "0a"), ("m.data", "1b")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / blob))
    return snapshot / "m.onnx"


@needs_links
def test_links_are_tried_as_given_and_the_fix_works(tmp_path):
    path = linked_like_a_download_cache(tmp_path)
    report = onnx_verify.examine(path)
    (fault,) = report.faults
    assert "onnx.load and OpenVINO cannot read" in fault.message and "symbolic" in fault.message
    assert "OpenVINO loads it" not in report.passed and report.compared
    plain = shutil.copytree(path.parent, tmp_path / "plain")
    assert onnx_verify.examine(plain / "m.onnx").findings == []


@needs_links
def test_a_linked_folder_of_weights_is_tried_as_given(tmp_path):
    (tmp_path / "weights").mkdir()
    path, model = tmp_path / "m.onnx", onnx.load_from_string(WHOLE)
    onnx.save(model, path, save_as_external_data=True, location="weights/w.data")
    assert onnx_verify.examine(path)
    (tmp_path / "weights").symlink_to((tmp_path / "weights").rename(tmp_path / "real"))
    assert faults(path).startswith("weights: onnx.load cannot read")


@needs_links
def test_netron_gets_the_weights_behind_links(tmp_path):
    with closing(serve_netron(linked_like_a_download_cache(tmp_path))) as view:
        served = urlopen(f"{view.url}model.onnx").read()
    weights = onnx.load_from_string(served).graph.initializer[0]
    assert (onnx.numpy_helper.to_array(weights) == noise(64, 64)).all()


def test_a_real_file_in_ort_format(tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.ort")
    ort.InferenceSession(WHOLE, options)
    assert "ORT format" in faults(tmp_path / "model.ort")


def test_an_ir_and_its_bin(tmp_path):
    read, xml, x = ov.Core().read_model(WHOLE), tmp_path / "m.xml", noise(1, 64)
    ov.save_model(read, xml)
    ov.save_model(read, tmp_path / "wide.xml", compress_to_fp16=False)
    report = onnx_verify.examine(xml, {"x": x}, [x @ noise(64, 64)])
    assert report and "float16" in report.findings[0].message
    assert "expected output" in faults(xml, {"x": x}, [x])
    assert onnx_verify.examine(xml, {"x": x}).verdict == "incomplete"
    (tmp_path / "wide.bin").replace(tmp_path / "m.bin")
    assert "does not fit" in faults(xml)
    assert "wide.bin is missing" in faults(tmp_path / "wide.xml")
    xml.write_bytes(xml.read_bytes()[:200])
    assert "cut short" in faults(xml)


def nested(depth):
    inner = "y0 = Neg(x)"
    for level in range(depth):
        then = f"t () => (float[1] y{level}) {{ {inner} }}"
        other = f"e () => (float[1] z{level}) {{ z{level} = Abs(x) }}"
        inner = f"y{level + 1} = If(c) <then_branch = {then}, else_branch = {other}>"
    return f"(bool c, float[1] x) => (float[1] y{depth}) {{ {inner} }}"


def test_refuses_what_is_beyond_the_limits(tmp_path):
    huge = "(float[25000, 1000, 1000] x) => (float[25000, 1000, 1000] y) { y = Relu(x) }"
    assert "100,000,000,000 bytes of input" in why_incomplete(save(tmp_path, huge))
    assert "20 levels of nesting" in why_incomplete(save(tmp_path, nested(20)))
    steps = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(50_000))
    chain = f"(float t0) => (float t50000) {{ {steps} }}"
    assert "50,000 nodes" in why_incomplete(save(tmp_path, chain))
    assert onnx_verify.examine(save(tmp_path, nested(3))).verdict == "no fault"


def test_counts_nodes_as_if_functions_were_inlined(tmp_path):
    model = parse("g (float x) => (float y) { y = f.F30(x) }")
    for level in range(1, 31):
        body = f"{{ a = f.F{level - 1}(x) y = f.F{level - 1}(a) }}"
        model.functions.append(
            onnx.parser.parse_function(f'<domain: "f"> F{level} (x) => (y) {body}')
        )
    assert "1,073,741,824 nodes" in why_incomplete(save(tmp_path, model))
