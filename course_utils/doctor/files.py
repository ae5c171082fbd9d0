"""Examination 1: is this a whole model, with all its weights? Nothing here runs or unpickles."""

import math
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import onnx
from google.protobuf.message import DecodeError

from .limits import MAX_NESTING, MAX_NODES, require_within
from .report import EXPORT, FORMAT, OPENVINO, PITFALLS, Finding, Stop
from .structure import stored_tensors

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


def _refuse_impostor(path: Path, role: str, *, allow: str = "") -> None:
    start = _start(path)
    for pattern, kind, fix in _SIGNATURES:
        if kind != allow and re.match(pattern, start, re.DOTALL):
            raise Stop(Finding("fault", path.name, f"The file is {kind}, not {role}.", fix, EXPORT))


def read_onnx(path: Path) -> onnx.ModelProto:
    """The model, without the weights that it keeps in other files."""
    _refuse_impostor(path, "a binary ONNX model")
    require_within(
        path.name, "bytes in one file", path.stat().st_size, onnx.checker.MAXIMUM_PROTOBUF
    )
    message, fix = "The file is not an ONNX model: it holds no graph.", "Check which file it is."
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if model.HasField("graph") and model.opset_import:
            return model
    except DecodeError as error:
        if re.search("depth|recursion", str(error), re.IGNORECASE):
            message = f"Its subgraphs are nested too deeply to read; the limit is {MAX_NESTING}."
            raise Stop(Finding("fault", path.name, message, "Flatten them.", FORMAT)) from error
    if _start(path).startswith(b"\x08"):  # the tag of ir_version
        message = "The file starts like an ONNX model, but is cut short (truncated) or damaged."
        fix = _FETCH_IT
    raise Stop(Finding("fault", path.name, message, fix, FORMAT))


def _weights_file(model: Path, name: str, needed: int, fix: str) -> Path:
    """A side file that is in the model's folder and long enough."""

    def refuse(problem: str) -> Stop:
        return Stop(Finding("fault", name, f"The weights file {name} {problem}.", fix, EXPORT))

    if not name or "\0" in name:
        raise refuse("has no usable name")
    path = model.parent / name
    # In a download cache, model and weights are both links into one other folder.
    folders = (model.parent.resolve(), model.resolve().parent)
    escapes = Path(name).is_absolute() or ".." in Path(name).parts
    if escapes or not any(path.resolve().is_relative_to(folder) for folder in folders):
        raise refuse("is outside the model's folder, so it was not read")
    if not path.is_file():
        raise refuse("is missing")
    if (size := path.stat().st_size) < needed:
        _refuse_impostor(path, "the model's weights")
        raise refuse(f"is cut short, or another model's: it has {size:,} of {needed:,} bytes")
    return path


def _does_not_fit(path: Path, needed: int) -> str:
    size = path.stat().st_size
    return f"The weights file does not fit: it has {size:,} bytes, and the model uses {needed:,}."


def copy_side_files(model: onnx.ModelProto, path: Path, folder: Path) -> list[Finding]:
    """Copy the external data into `folder` and point the model at the copies."""
    fix = "Keep the file that was exported with the model beside it, or use external_data=False."
    ends: dict[str, int] = {}
    places = []
    for tensor in filter(onnx.external_data_helper.uses_external_data, stored_tensors(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        name, numbers = entries.get("location", ""), [entries.get(k) for k in ("offset", "length")]
        if not all(number is None or number.isdecimal() for number in numbers):
            message = f"Its offset and length in the weights file {name} are {numbers}."
            raise Stop(Finding("fault", tensor.name, message, "Export the model again.", FORMAT))
        end = int(numbers[0] or 0) + int(numbers[1] or _least_bytes(tensor))
        ends[name] = max(ends.get(name, 0), end)
        places += [entry for entry in tensor.external_data if entry.key == "location"]

    findings, copies = [], {name: f"weights{number}" for number, name in enumerate(ends)}
    for name, needed in ends.items():
        source = _weights_file(path, name, needed, fix)
        if source.stat().st_size > needed + 2**16 or source.stat().st_size >= 1.5 * needed > 0:
            _refuse_impostor(source, "the model's weights")
            message = f"{_does_not_fit(source, needed)} That is harmless only if models share it."
            findings.append(Finding("note", name, message, fix, PITFALLS))
        shutil.copyfile(source, folder / copies[name])
    for place in places:
        place.value = copies[place.value]
    return findings


def _least_bytes(tensor: onnx.TensorProto) -> int:
    name = onnx.TensorProto.DataType.Name(tensor.data_type)
    bits = re.search(r"\d+", name)
    return math.prod(tensor.dims) * (int(bits[0]) if bits else 32 if name == "FLOAT" else 8) // 8


def read_ir(path: Path) -> ElementTree.Element:
    """The XML of an OpenVINO IR whose .bin fits it."""
    _refuse_impostor(path, "an OpenVINO IR", allow="XML")
    try:
        net = ElementTree.parse(path).getroot()
        stored = net.findall(".//layer[@type='Const']/data")
        needed = max((int(d.get("offset", 0)) + int(d.get("size", 0)) for d in stored), default=0)
    except (ElementTree.ParseError, ValueError) as error:
        message = f"The XML is cut short (truncated) or damaged: {error}."
        raise Stop(Finding("fault", path.name, message, _FETCH_IT, OPENVINO)) from error
    if net.tag != "net":
        message = "The file is XML, but not an OpenVINO IR."
        raise Stop(Finding("fault", path.name, message, "Check which file it is.", OPENVINO))
    require_within(path.name, "nodes", len(net.findall(".//layer")), 4 * MAX_NODES)
    depth, layers = 0, net.findall("layers/layer")
    while layers := [inner for layer in layers for inner in layer.findall("*/layers/layer")]:
        depth += 1
    require_within(path.name, "levels of nesting", depth, MAX_NESTING)
    if needed:
        fix = "An IR is two files. Keep the .xml and the .bin of one save_model call together."
        weights = _weights_file(path, path.with_suffix(".bin").name, needed, fix)
        if weights.stat().st_size >= needed + 64:  # less may be padding
            _refuse_impostor(weights, "the model's weights")
            raise Stop(
                Finding("fault", weights.name, _does_not_fit(weights, needed), fix, OPENVINO)
            )
    return net
