"""Where the exporter stumbles over its own code, and no call of the model is to blame."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from unittest import mock

from torch.distributions import Distribution
from torch.fx.experimental.symbolic_shapes import DimConstraints
from torch.utils._sympy.reference import PythonReferenceAnalysis

from ...common.graphs import keeping_small_constants
from ...common.messages import quiet
from .recurrent import dynamic_recurrent_layers


@contextmanager
def mended_exporter() -> Iterator[None]:
    solve = DimConstraints.solve

    def solve_if_possible(constraints: DimConstraints) -> None:
        with suppress(NotImplementedError):  # the solution only words a suggestion
            solve(constraints)

    with (
        quiet(),
        dynamic_recurrent_layers(),
        mock.patch.object(DimConstraints, "solve", solve_if_possible),
        # Without this, it cannot write down an assumption about a quotient, such as size / 2.
        mock.patch.object(PythonReferenceAnalysis, "int_truediv", operator.truediv),
        keeping_small_constants(),
        # A distribution tests the values of its arguments, and a graph cannot raise an error.
        mock.patch.object(Distribution, "_validate_args", False),
    ):
        yield
