"""How the child process makes each faster version from the float file.

Each method reads `source`, which is an ONNX file or OpenVINO's, and writes `target`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import onnx_ir as ir
import openvino as ov
from onnxruntime import quantization
from onnxscript.rewriter.ort_fusions import _core as fusions

from ..common.graphs import keeping_small_constants
from ..rows import fold_weights, quantize_rows
from ..run_model import Arrays, in_input_order, openvino_core

Samples = list[Arrays]  # for calibration


def _save(model: ir.Model, target: Path) -> None:
    ir.save(model, target, external_data=f"{target.name}.data")


def fuse(source: Path, target: Path, _: Samples) -> None:
    """Attention and GELU as single operators of ONNX Runtime's own."""
    with (
        keeping_small_constants(),
        # This one would swallow the linear layers in front, which could then not be quantized.
        mock.patch.object(fusions, "fuse_attention", return_value=0),
        # Its kernel is slower than an Add and a LayerNormalization.
        mock.patch.object(fusions, "fuse_skip_layer_normalization", return_value=0),
    ):
        model, counts = fusions.optimize_for_ort(ir.load(source), clear_metadata=True)
    if not any(counts.values()):
        raise ValueError("onnxscript knows none of its patterns.")
    _save(model, target)


@contextmanager
def _for_the_quantizer(source: Path, target: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields a file that ONNX Runtime's quantizer can read, and the options that it needs."""
    model = ir.load(source)
    fold_weights(model)
    for weights in model.graph.initializers.values():
        weights.shape = weights.type = None  # it transposes weights, and forgets their records
    with TemporaryDirectory(dir=target.parent) as folder:
        _save(model, Path(folder, source.name))
        yield (
            Path(folder, source.name),
            {
                "per_channel": True,
                "reduce_range": True,  # 7 bits, so that no sum overflows on a CPU without VNNI
                "use_external_data_format": True,
                "extra_options": {"DefaultTensorType": int(ir.DataType.FLOAT)},
            },
        )


def dynamic(source: Path, target: Path, _: Samples) -> None:
    """Not for Conv, whose kernel for this method is slower than the float one."""
    with _for_the_quantizer(source, target) as (file, options):
        operators = ["MatMul", "LSTM"]
        quantization.quantize_dynamic(file, target, op_types_to_quantize=operators, **options)


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, samples: Samples) -> None:
        self.samples = iter(samples)

    def get_next(self) -> Arrays | None:
        return next(self.samples, None)


def static(source: Path, target: Path, samples: Samples) -> None:
    with _for_the_quantizer(source, target) as (file, options):
        unsigned = quantization.QuantType.QUInt8  # x86 has its fast kernels for this type
        quantization.quantize_static(
            file, target, _Reader(samples), activation_type=unsigned, **options
        )


def rows(source: Path, target: Path, samples: Samples) -> None:
    quantize_rows(source, target, samples)


def rows_for_openvino(source: Path, target: Path, samples: Samples) -> None:
    with TemporaryDirectory(dir=target.parent, ignore_cleanup_errors=True) as folder:
        quantize_rows(source, file := Path(folder, source.name), samples)
        ov.save_model(openvino_core().read_model(file), target, compress_to_fp16=False)


def weights(source: Path, target: Path, _: Samples) -> None:
    """OpenVINO then quantizes the activations by itself, in each call."""
    import nncf

    model = nncf.compress_weights(openvino_core().read_model(source))
    ov.save_model(model, target, compress_to_fp16=False)


def with_nncf(
    source: Path, target: Path, samples: Samples, model_type: str | None, can_overflow: bool
) -> None:
    """Unless it `can_overflow`, the weights get 7 bits, which is exact without VNNI too."""
    import nncf

    fix = nncf.OverflowFix.DISABLE if can_overflow else nncf.OverflowFix.ENABLE
    model = openvino_core().read_model(source)
    quantized = nncf.quantize(
        model,
        nncf.Dataset([in_input_order(model.inputs, sample) for sample in samples]),
        subset_size=len(samples),
        model_type=nncf.ModelType(model_type) if model_type else None,
        advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=fix),
    )
    ov.save_model(quantized, target, compress_to_fp16=False)


METHODS: dict[str, Callable[..., None]] = {
    method.__name__: method
    for method in (fuse, dynamic, static, rows, rows_for_openvino, weights, with_nncf)
}
