"""Are the weights all there, and within the runtimes' reach?"""

import math
import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import onnx
from onnx.external_data_helper import set_external_data, uses_external_data

from ...common.child import Reply
from ...common.findings import Finding, Stop
from ...common.graphs import side_file, stored_tensors
from ...common.lessons import CONVERSION, LOST_WEIGHTS, SIDE_FILE
from ...common.runtimes import ORT, OV
from ..patient import Patient
from .files import refuse_other_kinds

_KEEP_BESIDE = (
    "Keep the file that was exported with the model beside it. Or export again with "
    "external_data=False."
)
_LARGE = 2**16  # bytes
_ALIGNMENT = 64  # bytes


def _weights_file(model: Path, name: str, needed: int, fix: str) -> Path:
    """A side file that is in the model's folder and long enough."""

    def refuse(problem: str) -> Stop:
        return Stop(
            Finding("fault", name, f"The weights file {name} {problem}.", fix, LOST_WEIGHTS)
        )

    if not name or "\0" in name:
        raise refuse("has no usable name")
    if (path := side_file(model, name)) is None:
        raise refuse("is outside the model's folder, so it was not read")
    if not path.is_file():
        raise refuse("is missing")
    if (size := path.stat().st_size) < needed:
        refuse_other_kinds(path, "the model's weights")
        raise refuse(f"is cut short, or another model's: it has {size:,} of {needed:,} bytes")
    return path


def _does_not_fit(path: Path, needed: int) -> str:
    size = path.stat().st_size
    return f"The weights file does not fit: it has {size:,} bytes, and the model uses {needed:,}."


def _least_bytes(tensor: onnx.TensorProto) -> int:
    name = onnx.TensorProto.DataType.Name(tensor.data_type)
    bits = re.search(r"\d+", name)
    return math.prod(tensor.dims) * (int(bits[0]) if bits else 32 if name == "FLOAT" else 8) // 8


def side_files(model: onnx.ModelProto) -> dict[str, int]:
    """The name of each weights file, and how many of its bytes the model uses."""
    ends: dict[str, int] = {}
    for tensor in filter(uses_external_data, stored_tensors(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        name = entries.get("location", "")
        numbers = [entries.get(k) for k in ("offset", "length")]
        if not all(number is None or number.isdecimal() for number in numbers):
            message = f"Its offset and length in the weights file {name} are {numbers}."
            raise Stop(Finding("fault", tensor.name, message, "Export the model again.", SIDE_FILE))
        end = int(numbers[0] or 0) + int(numbers[1] or _least_bytes(tensor))
        ends[name] = max(ends.get(name, 0), end)
    return ends


def check_side_files(path: Path, needed: dict[str, int]) -> list[Finding]:
    findings = []
    for name, used in needed.items():
        source = _weights_file(path, name, used, _KEEP_BESIDE)
        if source.stat().st_size > used + _LARGE or source.stat().st_size >= 1.5 * used > 0:
            refuse_other_kinds(source, "the model's weights")
            message = f"{_does_not_fit(source, used)} That is harmless only if models share it."
            findings.append(Finding("note", name, message, _KEEP_BESIDE, LOST_WEIGHTS))
    return findings


def check_bin(path: Path, net: ElementTree.Element) -> None:
    """Stop unless the .bin beside an IR is the one that belongs to it."""
    fix = "An IR is two files. Keep the .xml and the .bin of one save_model call together."
    stored = net.findall(".//layer[@type='Const']/data")
    try:
        needed = max((int(d.get("offset", 0)) + int(d.get("size", 0)) for d in stored), default=0)
    except ValueError as error:
        message = f"The XML is damaged: {error}."
        raise Stop(Finding("fault", path.name, message, "Convert it again.", CONVERSION)) from error
    if needed:
        weights = _weights_file(path, path.with_suffix(".bin").name, needed, fix)
        if weights.stat().st_size >= needed + _ALIGNMENT:  # less may be padding
            refuse_other_kinds(weights, "the model's weights")
            message = _does_not_fit(weights, needed)
            raise Stop(Finding("fault", weights.name, message, fix, CONVERSION))


def move_weights(model: onnx.ModelProto, path: Path, folder: Path) -> None:
    """Put all large weights into files in `folder`, and point the model at those files.

    The graph is then small, so it can be kept in memory and edited while a runtime has the weights.
    """
    copies = {name: f"weights{number}" for number, name in enumerate(side_files(model))}
    for name, copy in copies.items():
        shutil.copyfile(path.parent / os.path.normpath(name), folder / copy)

    with (folder / "weights").open("wb") as file:
        for tensor in stored_tensors(model):
            if uses_external_data(tensor):
                for entry in tensor.external_data:
                    if entry.key == "location":
                        entry.value = copies[entry.value]
            elif tensor.HasField("raw_data") and _least_bytes(tensor) >= _LARGE:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                offset = file.tell()
                length = file.write(tensor.raw_data)
                set_external_data(tensor, "weights", offset, length)
                tensor.ClearField("raw_data")


def _links_on_the_way(path: Path, name: str) -> list[str]:
    """The weights file if it is a link, and any linked folder between it and the model."""
    name = os.path.normpath(name)
    parts = [Path(name), *Path(name).parents[:-1]]
    links = [part.as_posix() for part in parts if (path.parent / part).is_symlink()]
    return links or ([name] if (path.parent / name).stat().st_nlink > 1 else [])


def check_links(patient: Patient, path: Path, names: list[str]) -> list[Finding]:
    """All other examinations use a copy. Where there are links, try the path as it was given."""
    links = dict.fromkeys(link for name in names for link in _links_on_the_way(path, name))
    if not (links or (names and path.is_symlink())):
        return []

    def refuses_only_the_original(read: Callable[[Path], Reply]) -> bool:
        reply = read(path.absolute())
        return not (reply or reply.reached_limit) and bool(read(patient.path))

    readers = {"onnx.load": partial(patient.runner.ask, "read")}
    readers |= {runtime: partial(patient.runner.run, runtime, feed=None) for runtime in (ORT, OV)}
    refusing = [who for who, read in readers.items() if refuses_only_the_original(read)]
    if not refusing:
        return []
    patient.loads_only_as_copy = {ORT, OV}.intersection(refusing)
    where = ", ".join(links) or path.name
    message = (
        f"{' and '.join(refusing)} cannot read the model at this path, because {where} is a "
        "symbolic link or a hard link, as in the Hugging Face cache. The doctor examined a copy."
    )
    fix = (
        "Copy the model and its weights into one folder as plain files (shutil.copytree follows "
        "links), or download them with local_dir=..."
    )
    return [Finding("fault", where, message, fix, LOST_WEIGHTS)]
