"""Is this file a model at all, and if not, what is it? Nothing here runs or unpickles."""

import re
from pathlib import Path
from xml.etree import ElementTree

import onnx
from google.protobuf.message import DecodeError

from ...common.findings import Finding, Stop
from ...common.lessons import CONVERSION, FILE_BYTES, GOOD_EXPORT, RECORDS
from ..limits import MAX_NESTING, MAX_NODES, require_within

_EXPORT_IT = "Build the module in PyTorch, load these weights, and call torch.onnx.export."
_FETCH_IT = "Copy or download the file again, and compare its size with the original's."
_SIGNATURES = [  # how a file starts, what that makes it, and what to do
    (rb"\Z", "empty", _FETCH_IT),
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull` to get the real file."),
    (
        rb"(?i)\s*<(!doctype html|html|head|body)",
        "a web page",
        "Download the raw file, not its page.",
    ),
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch checkpoint, from torch.save", _EXPORT_IT),
    (rb"\x80[\x02-\x05][\x8a\x95c}\](]", "a pickle, such as an old PyTorch checkpoint", _EXPORT_IT),
    (rb'.{4}\0{4}\{"', "a safetensors checkpoint, which holds weights only", _EXPORT_IT),
    (rb"PK\x03\x04|\x1f\x8b\x08|.{257}ustar", "an archive (zip, gzip or tar)", "Unpack it first."),
    (
        rb".{4}ORTM",
        "in ORT format (a .ort file)",
        "Only ONNX Runtime reads it, and its name should end in .ort. For OpenVINO and for the "
        "doctor, use the .onnx file that it was made from.",
    ),
    (rb"[pf]trt", "a TensorRT engine", "Use the .onnx file that it was built from."),
    (rb"\x89HDF|.{4}TFL3|GGUF", "a Keras, TensorFlow Lite or GGUF model", "Convert it to ONNX."),
    (
        rb"\s*(#[^\n]*\s*)?(ir_version\s*:|producer_name\s*:|graph\s*\{)",
        "protobuf text",
        'Read it with onnx.load(path, format="textproto"), and save it as .onnx.',
    ),
    (rb"\s*<\s*ir_version", "ONNX's text syntax", "Use onnx.parser.parse_model, then onnx.save."),
    (rb'\s*\{\s*"', "JSON text", 'If it is a model, read it with onnx.load(path, format="json").'),
    (rb"\s*<(\?xml|net )", "XML", "If it is OpenVINO IR, let its name end in .xml."),
]


def _start(path: Path) -> bytes:
    """The first bytes, without the marks that a Windows editor or shell puts into text."""
    with path.open("rb") as file:
        start = file.read(1024)
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return start.decode("utf-16", "replace").encode()
    return start.removeprefix(b"\xef\xbb\xbf")


def refuse_other_kinds(path: Path, role: str, *, allow: str = "") -> None:
    start = _start(path)
    for pattern, kind, fix in _SIGNATURES:
        if kind != allow and re.match(pattern, start, re.DOTALL):
            raise Stop(
                Finding("fault", path.name, f"The file is {kind}, not {role}.", fix, GOOD_EXPORT)
            )


def read_onnx(path: Path) -> onnx.ModelProto:
    """The model, without the weights that it keeps in other files."""
    refuse_other_kinds(path, "a binary ONNX model")
    if (size := path.stat().st_size) > onnx.checker.MAXIMUM_PROTOBUF:
        message = f"The file has {size:,} bytes, and the limit for one ONNX file is 2 GiB."
        raise Stop(
            Finding("fault", path.name, message, "Export with external_data=True.", GOOD_EXPORT)
        )
    message, fix = "The file is not an ONNX model: it holds no graph.", "Check which file it is."
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if model.HasField("graph") and model.opset_import:
            return model
    except DecodeError as error:
        if re.search("depth|recursion", str(error), re.IGNORECASE):
            message = f"Its subgraphs are nested too deeply to read; the limit is {MAX_NESTING}."
            raise Stop(Finding("fault", path.name, message, "Flatten them.", RECORDS)) from error
    if _start(path).startswith(b"\x08"):  # the tag of ir_version
        message = "The file starts like an ONNX model, but is cut short (truncated) or damaged."
        fix = _FETCH_IT
    raise Stop(Finding("fault", path.name, message, fix, FILE_BYTES))


def read_ir(path: Path) -> ElementTree.Element:
    """The XML of an OpenVINO IR."""
    refuse_other_kinds(path, "an OpenVINO IR", allow="XML")
    try:
        net = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        message = f"The XML is cut short (truncated) or damaged: {error}."
        raise Stop(Finding("fault", path.name, message, _FETCH_IT, CONVERSION)) from error
    if net.tag != "net":
        message = "The file is XML, but not an OpenVINO IR."
        raise Stop(Finding("fault", path.name, message, "Check which file it is.", CONVERSION))
    require_within(path.name, "nodes", len(net.findall(".//layer")), 4 * MAX_NODES)
    depth = 0
    layers = net.findall("layers/layer")
    while layers := [inner for layer in layers for inner in layer.findall("*/layers/layer")]:
        depth += 1
    require_within(path.name, "levels of nesting", depth, MAX_NESTING)
    return net
