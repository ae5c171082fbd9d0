"""Export an LSTM or a GRU with a dynamic time axis. PyTorch has no public way that works."""

from collections.abc import Iterator
from contextlib import contextmanager


def reset_recurrent_export() -> None:
    """Call this before exporting an LSTM or a GRU with a dynamic time axis once more.

    An export leaves behind, in a cache, a version of these layers that unrolls the time axis. The
    next export in the same process then fails with "tracing inferred a static shape".
    """
    import torch

    for operator in (torch.ops.aten.lstm.input, torch.ops.aten.gru.input):
        operator._dispatch_cache.clear()


@contextmanager
def dynamic_recurrent_layers() -> Iterator[None]:
    """Keep the time axis of an LSTM or a GRU dynamic through all stages of an export.

    The exporter does that only in its first stage. The second one then writes the example's length
    into the shape of the layer's output, and into each later node that asks for that shape.
    """
    from torch.export import _patches

    reset_recurrent_export()
    with (
        _patches.register_lstm_while_loop_decomposition(),
        _patches.register_gru_while_loop_decomposition(),
    ):
        yield
