"""Examination 3: do the given inputs fit? With none given, make up safe ones."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ..comparison import to_array
from .limits import MAX_INPUT_BYTES, require_within
from .patient import Patient, Port
from .report import EXPORT, OPERATORS, PITFALLS, Finding, WrongCall
from .runner import Feed
from .structure import constants, few_values, label

Arrays = str | PathLike[str] | Mapping[str, Any] | Sequence[Any]
_KEEP_VALUES = {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"}


def read_arrays(source: Arrays, role: str) -> Feed:
    """Arrays from a dict, a list, or an .npz file whose headers are read before its contents."""
    try:
        if isinstance(source, str | PathLike):
            with zipfile.ZipFile(source) as archive:
                total = 0
                for name in archive.namelist():
                    with archive.open(name) as member:
                        old = np.lib.format.read_magic(member) == (1, 0)
                        read = (
                            np.lib.format.read_array_header_1_0
                            if old
                            else np.lib.format.read_array_header_2_0
                        )
                        shape, _, dtype = read(member)
                    total += math.prod(shape) * dtype.itemsize
            require_within(role, "bytes of arrays", total, MAX_INPUT_BYTES)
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


def _table_sizes(patient: Patient) -> dict[str, tuple[int, str]]:
    """For each input that indexes a stored table: the table's size, and the node that does it."""
    if patient.model is None:
        return {}
    stored, found = constants(patient.model), dict[str, tuple[int, str]]()
    origin = {port.name: port.name for port in patient.inputs}
    for node in patient.model.graph.node:
        if node.op_type in _KEEP_VALUES and node.input and node.input[0] in origin:
            origin[node.output[0]] = origin[node.input[0]]
        elif node.op_type == "Gather" and node.input[0] in stored and node.input[1] in origin:
            axis = next((a.i for a in node.attribute if a.name == "axis"), 0)
            name, entry = origin[node.input[1]], (stored[node.input[0]].dims[axis], label(node))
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
        elif array.ndim >= 3 and port.fits(np.moveaxis(array, -1, 1).shape):
            fix = "The layout is channels last (NHWC). Transpose it: np.moveaxis(x, -1, 1)."
        elif array.ndim >= 3 and port.fits(np.moveaxis(array, 1, -1).shape):
            fix = "The layout is channels first (NCHW). Transpose it: np.moveaxis(x, 1, -1)."
        yield (
            f"The model takes the shape {port.shape_text}, and was given {list(array.shape)}.",
            fix,
        )
    if array.dtype.kind == "f" and np.isnan(array).any():
        yield "The given values hold NaN.", "Look for a division by zero in the preprocessing."


def check_inputs(patient: Patient, feed: Feed, tables: bool) -> list[Finding]:
    """`tables` says that the graph is valid, so that indices can be held against their tables."""
    findings, names = [], [port.name for port in patient.inputs]
    optional = {value.name for value in patient.model.graph.input} if patient.model else set()
    for name in sorted(feed.keys() - {*names, *optional}):
        message = f"It was given, but the model has no such input. Its inputs are {names}."
        fix = "Use the model's names. The legacy exporter drops an input that forward never uses."
        findings.append(Finding("fault", f"input '{name}'", message, fix, EXPORT))
    sizes = _table_sizes(patient) if tables else {}
    for port in patient.inputs:
        where, array = f"input '{port.name}'", feed.get(port.name)
        if array is None:
            message = "The model needs it, and it is missing from the given inputs."
            findings.append(Finding("fault", where, message, "Add it under that name.", EXPORT))
            continue
        findings += [Finding("fault", where, *misfit, PITFALLS) for misfit in _misfits(port, array)]
        size, node = sizes.get(port.name, (0, ""))
        if node and array.size and not -size <= array.min() <= array.max() < size:
            message = (
                f"An index is out of range: the values run from {array.min()} to {array.max()}, "
                f"and {node} looks them up in a table of {size}."
            )
            fix = "Use the tokenizer or numbering that belongs to this model."
            findings.append(Finding("fault", where, message, fix, OPERATORS))
    return findings


def _guess_shape(port: Port, batch: int, side: int, length: int) -> list[int]:
    shape, sizes = [None] if port.shape is None else port.shape, []
    for axis, size in enumerate(shape):
        is_picture = len(shape) == 4 and port.dtype != "int64"
        channels_first = is_picture and axis == 1 and shape[3] not in (1, 3, 4)
        guess = batch if axis == 0 else 3 if channels_first else side if is_picture else length
        sizes.append(size if isinstance(size, int) else guess)
    return sizes


def made_up_inputs(patient: Patient) -> Iterator[Feed]:
    """Guesses, the likeliest first. Numbers are small and positive, and indices are in range."""
    tables, batches = _table_sizes(patient), [1, 2]
    if patient.model:  # a size that is baked into a Reshape may be the only one that works
        stored = constants(patient.model)
        targets = (
            n.input[1] for n in patient.model.graph.node if n.op_type == "Reshape" and n.input[1:]
        )
        firsts = {int(size) for name in targets for size in few_values(stored.get(name))[:1]}
        batches += sorted(size for size in firsts if 2 < size <= 256)[:3]
    guesses = [(batch, 224, 16) for batch in batches] + [(1, 32, 4), (1, 8, 1), (1, 640, 16000)]
    tried: list[list[list[int]]] = []
    for guess in guesses:
        shapes, named = [], dict[str, int]()
        for port in patient.inputs:
            pairs = zip(port.shape or [None], _guess_shape(port, *guess), strict=False)
            shapes.append([named.setdefault(s, n) if isinstance(s, str) else n for s, n in pairs])
        ports = list(zip(patient.inputs, shapes, strict=True))
        total = sum(math.prod(shape) * np.dtype(port.dtype).itemsize for port, shape in ports)
        if not tried:
            where = ", ".join(f"input '{port.name}'" for port in patient.inputs)
            require_within(where, "bytes of input", total, MAX_INPUT_BYTES)
        if shapes not in tried and total <= MAX_INPUT_BYTES:
            tried.append(shapes)
            yield {port.name: _values(port, shape, tables) for port, shape in ports}


def _values(port: Port, shape: list[int], tables: dict[str, tuple[int, str]]) -> np.ndarray:
    random = np.random.default_rng([*port.name.encode(), 0])
    if port.name in tables or port.dtype == "uint8":
        size = tables.get(port.name, (256, ""))[0]
        return random.integers(0, max(size, 1), shape, dtype=np.int32).astype(port.dtype)
    if np.dtype(port.dtype).kind == "f":
        return np.asarray(0.1 + 0.8 * random.random(shape, dtype=np.float32), port.dtype)
    return np.ones(shape, port.dtype)  # safe as a mask, a count, a divisor and nearly any index
