"""Does any output read a state that keeps changing? A count that is only kept does no harm.

Waiting for an effect cannot answer that, as it may come after a million calls. So the state is
followed through one call: a tensor by marking all that is computed from it, and any other value by
putting a stand-in in its place, which can be updated but cannot be looked at.
"""

from typing import Any

import torch
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ..given.cases import Case
from ..user_code.calling import Model, alike
from ..user_code.snapshot import Snapshot

_PROPERTIES = {"dtype", "device", "ndim", "dim", "requires_grad", "is_cuda", "__format__"}
_STATISTICS = {F.batch_norm: "training", F.instance_norm: "use_input_stats"}


class _StandIn:
    def __init__(self, reads: list[object]) -> None:
        self._reads = reads

    def _update(self, *_: object, **__: object) -> "_StandIn":
        return self

    def _read(self, *_: object) -> Any:
        self._reads.append(self)
        raise TypeError("The state is read.")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _update
    __getitem__ = __setitem__ = append = appendleft = extend = add = _update
    __bool__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = _read
    __iter__ = __len__ = __index__ = __float__ = __mod__ = __getattr__ = _read

    def __format__(self, _: str) -> str:
        return "…"  # for a log


def _storage(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata) if tensor.layout == torch.strided else id(tensor)


class _Marking(TorchFunctionMode):
    """A marked tensor is read when it becomes a Python value, or an output."""

    def __init__(self, tensors: list[torch.Tensor], reads: list[object], grows: bool) -> None:
        super().__init__()
        self.marked = {_storage(tensor): tensor for tensor in tensors}
        self.reads = reads
        self.harmless = _PROPERTIES if grows else _PROPERTIES | {"shape", "size"}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        used = (args, kwargs)
        # With the batch's own statistics, a normalisation only updates the running ones.
        if func in _STATISTICS and kwargs.get(_STATISTICS[func]):
            used = ((args[0],), {name: kwargs.get(name) for name in ("weight", "bias")})
        if not any(
            torch.is_tensor(one) and _storage(one) in self.marked for one in tree_leaves(used)
        ):
            return result
        name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        written = [args[0]] if name in ("__setitem__", "__set__") else tree_leaves(result)
        if all(map(torch.is_tensor, written)):
            self.marked |= {_storage(tensor): tensor for tensor in written}
        elif name not in self.harmless:
            self.reads.append(name)
        return result


def is_read(model: Model, case: Case, names: list[str]) -> bool:
    """`names` are those of changes that each call for this case makes."""
    reads: list[object] = []
    with model.trial():
        model.call(case.tensors)
        snapshot = Snapshot(model.code)
        right = model.call(case.tensors)
        changes = [change for change in snapshot.changes() if change.name in names]
        tensors = [change.now() for change in changes if torch.is_tensor(change.now())]
        grows = any(change.has_grown() for change in changes)
        for change in changes:
            if not torch.is_tensor(change.now()) and not snapshot.swap(change, _StandIn(reads)):
                return True
        try:
            given = {name: tensor.clone() for name, tensor in case.tensors.items()}
            outputs = model.call_with(given, _Marking(tensors, reads, grows))
        except Exception:
            return True
    return bool(reads) or not alike(outputs, right)
