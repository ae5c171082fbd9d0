"""Run the model in this folder. It needs what requirements.txt lists, and no PyTorch.

    from run_model import load

    model = load()  # the version that manifest.json names as chosen
    outputs = model({"x": array})  # a dict of arrays, by name

A call gives the verified module's answer, or raises ValueError. Threads may share one model.
report.txt lists the inputs, the outputs and the limits.
"""

import atexit
import hashlib
import json
import math
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1")  # before the imports

import numpy as np

Arrays = dict[str, np.ndarray]
Run = Callable[[Arrays], list[np.ndarray]]
Read = Callable[[str], bytes]  # from a file's name to its content
Record = dict[str, Any]  # manifest.json, or a part of it
Sizes = dict[tuple[str, int], int]  # by input name and axis

MANIFEST = "manifest.json"
INCOMING = ".incoming"  # holds the files of a new release until each is moved to its place
_TEXT_FILES = (".py", ".txt", ".xml")
_FUNCTIONS = {"abs": abs, "float": float, "max": max, "min": min, "round": round, "math": math}
_KINDS = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans", "c": "complex numbers"}
_INT8_AS_FLOATS = {  # OpenVINO then rounds the numbers as before, but multiplies them in float32
    "LP_TRANSFORMS_MODE": False,
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "INFERENCE_PRECISION_HINT": "f32",
}


# The files


def read_file(folder: Path, name: str) -> bytes:
    try:
        return (folder / INCOMING / name).read_bytes()
    except FileNotFoundError:
        return (folder / name).read_bytes()


def has_hash(name: str, content: bytes, wanted: str) -> bool:
    """Git on Windows changes the line endings of text files, and that changes no meaning."""
    forms = [content, content.replace(b"\r\n", b"\n")] if name.endswith(_TEXT_FILES) else [content]
    return any(hashlib.sha256(form).hexdigest() == wanted for form in forms)


# The runtimes. Each gets a copy of the files in memory, so new files cannot change a running model.


def _output_field(name: str) -> bytes:
    """Protobuf's bytes for ModelProto.graph.output.name. After a model, they add an output."""
    field = name.encode()
    for number in (1, 12, 7):
        length, digits = len(field), bytearray()
        while length > 127:
            digits.append(length % 128 + 128)
            length //= 128
        field = bytes([8 * number + 2, *digits, length]) + field
    return field


def _by_shapes(shapes: Record, fixed: Run, general: Run) -> Run:
    """Inputs of the usual `shapes` go to a model that was compiled for just those."""
    usual = {name: tuple(shape) for name, shape in shapes.items()}

    def run(feed: Arrays) -> list[np.ndarray]:
        is_usual = all(feed[name].shape == shape for name, shape in usual.items())
        return fixed(feed) if is_usual else general(feed)

    return run


def _in_onnx_runtime(version: Record, read: Read, threads: int, watched: list[str]) -> Run:
    """After the model's outputs, the result has the `watched` tensors."""
    import onnxruntime as ort

    ort.disable_telemetry_events()  # on Windows, the variable above is not read
    options, file = ort.SessionOptions(), version["file"]
    options.log_severity_level = 4  # a failed call raises, so it need not be logged too
    options.intra_op_num_threads = threads
    if weights := read(f"{file}.data"):
        options.add_external_initializers_from_files_in_memory(
            [f"{file}.data"], [weights], [len(weights)]
        )
    new_session = partial(
        ort.InferenceSession,
        read(file) + b"".join(map(_output_field, watched)),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # slower than the two nodes that it replaces
    )
    session = new_session()
    if not (shapes := version.get("shapes")):
        return partial(session.run, None)
    for port in session.get_inputs():
        for name, size in zip(port.shape, shapes[port.name], strict=True):
            if isinstance(name, str):
                options.add_free_dimension_override_by_name(name, size)
    return _by_shapes(shapes, partial(new_session().run, None), partial(session.run, None))


def in_input_order(ports: list, feed: Arrays) -> list[np.ndarray]:
    """OpenVINO may rename an input, or drop one that is not used."""
    if len(ports) == len(feed):
        return list(feed.values())
    return [feed[min(port.names & feed.keys())] for port in ports]


@cache
def openvino_core() -> Any:
    """One ov.Core, which lives as long as the process.

    On Linux, each Core lends the process the memory in which signals are handled. If Cores are
    deleted in another order than they were made, the next signal, such as Ctrl-C, is a crash.
    """
    import openvino as ov

    ov.Tensor(ov.Type.f32, [1]).data.fill(0)  # two threads that first do this together can hang
    core = ov.Core()
    atexit.register(lambda: core)  # keeps it, even if this module is loaded anew
    return core


def openvino_call(model: Any, settings: Record) -> Run:
    """Compile an ov.Model. Each caller of the result gets their own answer, or their own error."""

    def new_request() -> Any:
        return openvino_core().compile_model(model, "CPU", settings).create_infer_request()

    ready, ports, one_at_a_time = [new_request()], model.inputs, threading.Lock()

    def run(feed: Arrays) -> list[np.ndarray]:
        with one_at_a_time:
            # The shapes of a failed call stay in the compiled model, and can spoil the next call.
            # So a request is used again only after a success.
            request = ready.pop() if ready else new_request()
            # Not `infer`: with one thread it hides an error, and returns the previous result.
            request.start_async(in_input_order(ports, feed))
            request.wait()
            outputs = list(request.results.to_tuple())
            ready.append(request)
            return outputs

    return run


def int8_is_exact(weight: int = 127) -> bool:
    """Run the largest pair of 8-bit products in OpenVINO. Without VNNI, their sum overflows.

    This is an experiment and not a look at the CPU's flags, so it follows ONEDNN_MAX_CPU_ISA too.
    """
    import openvino as ov
    import openvino.opset13 as operators

    shape, low, high = (1, 2, 1, 1), np.float32(0), np.float32(255)
    x = operators.parameter(list(shape), np.float32)
    pixels = operators.fake_quantize(x, low, high, low, high, levels=256)
    stored = operators.convert(operators.constant(np.full(shape, weight, np.int8)), "f32")
    weights = operators.multiply(stored, np.float32(0.5))
    y = operators.convolution(pixels, weights, [1, 1], [0, 0], [0, 0], [1, 1])
    run = openvino_call(ov.Model([y], [x]), {"INFERENCE_PRECISION_HINT": "f32"})
    return bool(run({"x": np.full(shape, high)})[0].item() == 255 * weight)


def _in_openvino(
    version: Record, read: Read, threads: int, watched: list[str], measured: list[str]
) -> Run:
    """After the outputs, the result has the `watched` tensors, and the `measured` ones' shapes."""
    import openvino.opset13 as operators

    core, file, precision = openvino_core(), version["file"], version["precision"]
    if precision != core.get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name():
        precision = "f32"  # this CPU lacks the type
    model = core.read_model(read(file), read(f"{file.removesuffix('.xml')}.bin"))
    if watched or measured:
        ports = (port for node in model.get_ops() for port in node.outputs())
        tensors = {name: port for port in ports for name in port.names}
        shown = [tensors[name] for name in watched]
        shown += [operators.shape_of(tensors[name]) for name in measured]
        model.add_results([operators.result(tensor) for tensor in shown])
    settings = {"INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    if "group_size" in version:
        settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = version["group_size"]
    if version.get("can_overflow") and not int8_is_exact():
        settings |= _INT8_AS_FLOATS
    if not (shapes := version.get("shapes")):
        return openvino_call(model, settings)
    fixed = model.clone()
    fixed.reshape(dict(enumerate(in_input_order(fixed.inputs, shapes))))
    return _by_shapes(shapes, openvino_call(fixed, settings), openvino_call(model, settings))


# The checks of a call


def condition(code: str) -> Callable[[Sizes], bool]:
    """A condition on sizes, such as "size['x', 1] > 40", as a function."""
    evaluate = eval(f"lambda size: {code}", {"__builtins__": _FUNCTIONS})

    def holds(sizes: Sizes) -> bool:
        try:
            return bool(evaluate(sizes))
        except (ArithmeticError, ValueError):  # with such sizes, the module stops before this point
            return False

    return holds


def _extremes(array: np.ndarray) -> tuple[int, int]:
    if array.size > 64:
        return int(array.min()), int(array.max())
    values = array.ravel().tolist()  # for a few values, that is several times as fast
    return min(values), max(values)


@cache
def _range_of(kind: np.dtype) -> range:
    return range(np.iinfo(kind).min, np.iinfo(kind).max + 1)


def _converted(name: str, given: Any, wanted: np.dtype, narrows: bool) -> np.ndarray:
    """Types of one kind are converted, such as float64 to float32."""
    array = np.asarray(given, order="C")
    is_narrowed = narrows and wanted.kind in "iu" and wanted.itemsize >= 4  # to int32, in OpenVINO
    if array.dtype == wanted and not is_narrowed:
        return array
    kind = _KINDS[wanted.kind]
    if _KINDS.get(array.dtype.kind) != kind:
        raise ValueError(f"'{name}' must hold {kind} ({wanted}), but its type is {array.dtype}.")
    computed = np.dtype(np.int32) if is_narrowed else wanted
    if kind == "integers" and array.size:
        for value in _extremes(array):
            if value not in _range_of(wanted) or value not in _range_of(computed):
                raise ValueError(
                    f"'{name}' holds {value}. This version of the model takes it as {wanted} and "
                    f"computes with {computed}, so that value does not fit."
                )
    return np.asarray(array, wanted)


def _size_check(manifest: Record) -> Callable[..., None]:
    limits = [(condition(one["refuses"]), one) for one in manifest["limits"]]

    @lru_cache(1024)
    def check(*given: tuple[int, ...]) -> None:
        shapes = dict(zip(manifest["inputs"], given, strict=True))
        for name, shape in shapes.items():
            wanted = manifest["shapes"][name]
            pairs = zip(shape, wanted, strict=False)
            if len(shape) != len(wanted) or any(fixed not in (size, None) for size, fixed in pairs):
                told = ", ".join("any" if fixed is None else str(fixed) for fixed in wanted)
                raise ValueError(f"'{name}' must have the shape [{told}], not {list(shape)}.")
        sizes = {(name, axis): n for name in shapes for axis, n in enumerate(shapes[name])}
        for refuses, limit in limits:
            if refuses(sizes):
                told = ", ".join(f"'{name}' is {list(shapes[name])}" for name in limit["inputs"])
                raise ValueError(f"The shape of {told}. {limit['why']}")

    return check


def _check_indices(lookup: Record, indices: np.ndarray, rows: float) -> None:
    """OpenVINO answers an index beyond a table with zeros, and both runtimes take negative ones."""
    if indices.size == 0:
        return
    lowest = -rows if lookup["from_the_end"] else 0
    for value in _extremes(indices):
        if not lowest <= value < rows:
            names = " or ".join(f"'{name}'" for name in lookup["inputs"])
            table = "its table" if rows == math.inf else f"a table of {rows} rows"
            raise ValueError(f"{names} leads to the index {value}, which is outside {table}.")


def _shapes_text(feed: Arrays) -> str:
    return ", ".join(f"'{name}' as {list(array.shape)}" for name, array in feed.items())


def _with_index_checks(manifest: Record, version: Record, read: Read, threads: int) -> Run:
    """An input is checked before the model runs. An index that it computes is checked after."""
    inputs, outputs = manifest["inputs"], manifest["outputs"]
    in_openvino = version["file"].endswith(".xml")
    # ONNX Runtime refuses by itself an index beyond a table, as comes from too large a size.
    lookups = [one for one in manifest["lookups"] if in_openvino or one["from_values"]]
    watched = sorted({one["indices"] for one in lookups} - {*inputs, *outputs})
    measured = sorted({one["table"] for one in lookups if in_openvino and one["table"]})
    if in_openvino:
        compute = _in_openvino(version, read, threads, watched, measured)
    else:
        compute = _in_onnx_runtime(version, read, threads, watched)
    before = [one for one in lookups if one["indices"] in inputs and not one["table"]]
    after = [one for one in lookups if one not in before]

    def run(feed: Arrays) -> list[np.ndarray]:
        for one in before:
            _check_indices(one, feed[one["indices"]], one["rows"] or math.inf)
        try:
            results = compute(feed)
        except Exception as error:  # ONNX Runtime's errors have no narrower class in common
            raise ValueError(f"The model cannot run on {_shapes_text(feed)}: {error}") from error
        if not after:
            return results
        tensors = feed | dict(zip([*outputs, *watched], results, strict=False))
        shapes = dict(zip(measured, results[len(outputs) + len(watched) :], strict=True))
        for one in after:
            rows = shapes[one["table"]][one["axis"]] if one["table"] in shapes else one["rows"]
            _check_indices(one, tensors[one["indices"]], math.inf if rows is None else int(rows))
        return results[: len(outputs)]

    return run


def open_version(
    manifest: Record, version: Record, read: Read, threads: int = 0
) -> Callable[[Mapping[str, Any]], Arrays]:
    types = {name: np.dtype(manifest["types"][name]) for name in manifest["inputs"]}
    narrows = version["file"].endswith(".xml")
    check_sizes = _size_check(manifest)
    run = _with_index_checks(manifest, version, read, threads)

    def model(inputs: Mapping[str, Any]) -> Arrays:
        if not isinstance(inputs, Mapping) or inputs.keys() != types.keys():
            got = list(inputs) if isinstance(inputs, Mapping) else f"a {type(inputs).__name__}"
            raise ValueError(f"The model takes a dict with {list(types)}, and got {got}.")
        feed = {name: _converted(name, inputs[name], types[name], narrows) for name in types}
        check_sizes(*(array.shape for array in feed.values()))
        return dict(zip(manifest["outputs"], run(feed), strict=True))

    return model


def load(
    version: str | None = None, threads: int | None = None
) -> Callable[[Mapping[str, Any]], Arrays]:
    """`version` is one of the versions in manifest.json, such as "OpenVINO f32".

    `threads` is the number of threads that compute one call. By default, the runtime chooses.
    """
    folder = Path(__file__).parent
    manifest = json.loads(read_file(folder, MANIFEST))
    if (chosen := manifest["versions"].get(version or manifest["chosen"])) is None:
        raise ValueError(f"The verified versions are {list(manifest['versions'])}.")
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise ValueError(f"threads must be None or a whole number from 1, but it is {threads!r}.")

    def read(name: str) -> bytes:
        content = read_file(folder, name)
        if not has_hash(name, content, manifest["files"][name]):
            raise ValueError(
                f"{folder / name} is not the file that was verified: it is damaged, or from "
                "another run. Copy the whole folder again."
            )
        return content

    return open_version(manifest, chosen, read, threads or 0)
