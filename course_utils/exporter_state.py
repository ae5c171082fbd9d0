"""Clear what an export leaves behind in the process. PyTorch has no public way that works."""


def forget_symbolic(operator: str) -> None:
    """Remove an operator, such as "mine::cube_root", from the legacy exporter's global table.

    `unregister_custom_op_symbolic` leaves an empty entry, on which the next export fails.
    """
    from torch.onnx._internal.torchscript_exporter.registration import registry

    registry._registry.pop(operator, None)
