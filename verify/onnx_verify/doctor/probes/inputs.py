"""Read the given arrays, and see whether they fit the model's inputs."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ...common.child import Feed
from ...common.comparison import to_array
from ...common.findings import Finding, WrongCall
from ...common.lessons import ANY_LENGTH, DYNAMIC_AXES, INDICES, PORTS
from ..limits import MAX_INPUT_BYTES, require_within
from ..naming import label
from ..patient import Patient, Port
from ..queries import constants, int_attribute

GivenArrays = str | PathLike[str] | Mapping[str, Any] | Sequence[Any]
_KEEP_VALUES = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}


def _bytes_in_npz(path: str | PathLike[str]) -> int:
    """Read only the headers, since a small file can unpack to more than the memory holds."""
    total = 0
    npy = np.lib.format
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                is_old = npy.read_magic(member) == (1, 0)
                read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
                shape, _, dtype = read_header(member)
            total += math.prod(shape) * dtype.itemsize
    return total


def read_arrays(source: GivenArrays, role: str) -> Feed:
    """Arrays from a dict, a list, or an .npz file."""
    try:
        if isinstance(source, str | PathLike):
            require_within(role, "bytes of arrays", _bytes_in_npz(source), MAX_INPUT_BYTES)
            with np.load(source, allow_pickle=False) as arrays:
                source = dict(arrays)
        if hasattr(source, "shape"):
            source = [source]
        pairs = source.items() if isinstance(source, Mapping) else enumerate(source)
        found = {str(name): to_array(value) for name, value in pairs}
        return {name: a.astype(a.dtype.newbyteorder("="), copy=False) for name, a in found.items()}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        advice = "Give arrays of numbers, such as an .npz file from np.savez(file, name=array)."
        raise WrongCall(f"Cannot read the {role}: {error}. {advice}") from error


def table_sizes(patient: Patient) -> dict[str, tuple[int, str]]:
    """For each input that indexes a stored table: the table's size, and the node that does it."""
    if patient.model is None:
        return {}
    stored = constants(patient.model)
    found = dict[str, tuple[int, str]]()
    origin = {port.name: port.name for port in patient.inputs}
    for node in patient.model.graph.node:
        if node.op_type in _KEEP_VALUES and node.input and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        elif node.op_type == "Gather" and node.input[0] in stored and node.input[1] in origin:
            axis = int_attribute(node, "axis", 0)
            name = origin[node.input[1]]
            entry = (stored[node.input[0]].dims[axis], label(node))
            found[name] = min(found.get(name, entry), entry)
    return found


def _misfits(port: Port, array: np.ndarray) -> Iterator[tuple[str, str]]:
    if port.is_plain and array.dtype.name != port.dtype:
        message = f"The model takes {port.dtype}, and was given {array.dtype.name}."
        yield message, f"Convert it with .astype(np.{port.dtype}), and check its scale."
    if not port.fits(array.shape):
        fix = "Resize the input, or export again with that axis in dynamic_shapes."
        if port.fits((1, *array.shape)):
            fix = "Add the batch axis: x[None]."
        elif array.ndim and port.fits((1, *array.shape[1:])):
            fix = (
                "Export again with axis 0 in dynamic_shapes, and with an example that has a batch "
                "of 2 or more. With a batch of 1, the exporter may fix even a declared axis."
            )
        elif array.ndim >= 3 and port.fits(np.moveaxis(array, -1, 1).shape):
            fix = "The layout is channels last (NHWC). Transpose it: np.moveaxis(x, -1, 1)."
        elif array.ndim >= 3 and port.fits(np.moveaxis(array, 1, -1).shape):
            fix = "The layout is channels first (NCHW). Transpose it: np.moveaxis(x, 1, -1)."
        yield (
            f"The model takes the shape {port.shape_text}, and was given {list(array.shape)}.",
            fix,
        )


def _names_and_shapes(patient: Patient, feed: Feed) -> Iterator[Finding]:
    names = [port.name for port in patient.inputs]
    optional = {value.name for value in patient.model.graph.input} if patient.model else set()
    for name in sorted(feed.keys() - {*names, *optional}):
        message = f"It was given, but the model has no such input. Its inputs are {names}."
        fix = "Use the model's names. The legacy exporter drops an input that forward never uses."
        yield Finding("fault", f"input '{name}'", message, fix, PORTS)
    for port in patient.inputs:
        where = f"input '{port.name}'"
        if port.name not in feed:
            message = "The model needs it, and it is missing from the given inputs."
            yield Finding("fault", where, message, "Add it under that name.", PORTS)
        else:
            for message, fix in _misfits(port, feed[port.name]):
                yield Finding("fault", where, message, fix, DYNAMIC_AXES)


def _indices(patient: Patient, feed: Feed) -> Iterator[Finding]:
    for name, (size, node) in table_sizes(patient).items():
        array = feed.get(name, np.empty(0))
        if array.size and not -size <= array.min() <= array.max() < size:
            message = (
                f"An index is out of range: the values run from {array.min()} to {array.max()}, "
                f"and {node} looks them up in a table of {size}."
            )
            fix = (
                "Use the tokenizer or numbering that belongs to this model. If the values are "
                f"positions, the input is too long: truncate it to at most {size}."
            )
            yield Finding("fault", f"input '{name}'", message, fix, INDICES)


def check_inputs(patient: Patient, feed: Feed) -> list[Finding]:
    # Only a graph that a runtime has loaded can be trusted to say which input indexes what.
    indices = _indices(patient, feed) if patient.runtimes else ()
    return [*_names_and_shapes(patient, feed), *indices]


def check_shared_axes(patient: Patient, feed: Feed) -> list[Finding]:
    """Notes on inputs that use one name for an axis, and were given different sizes for it."""
    sizes: dict[str, dict[int, str]] = {}  # for each name: each size, and an input that has it
    for port in patient.inputs:
        for name, size in zip(port.shape or [], feed[port.name].shape, strict=False):
            if isinstance(name, str):
                sizes.setdefault(name, {}).setdefault(size, port.name)

    findings = []
    for name, inputs in sizes.items():
        if len(inputs) > 1:
            listed = " and ".join(f"{size} in '{port}'" for size, port in inputs.items())
            message = f"The inputs share the axis '{name}', but disagree on its size: {listed}."
            fix = (
                "Pad or cut these inputs together, so that they have one size. If they are meant "
                "to differ, export again with a name for each axis."
            )
            findings.append(Finding("note", f"axis '{name}'", message, fix, ANY_LENGTH))
    return findings
