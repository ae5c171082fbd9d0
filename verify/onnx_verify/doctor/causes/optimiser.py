"""Does the symptom go away when ONNX Runtime's graph optimiser is turned down?"""

from collections.abc import Callable

from ...common.findings import Cause
from ...common.lessons import FUSIONS
from ...common.runtimes import ORT, ORT_LEVELS, ORT_UNOPTIMIZED


def level_that_cures(is_cured: Callable[[str], bool]) -> str | None:
    """The most optimised runtime without the symptom. None if no optimiser at all still has it."""
    if not is_cured(ORT_UNOPTIMIZED):
        return None
    return next(r for r in ORT_LEVELS if r == ORT_UNOPTIMIZED or (r != ORT and is_cured(r)))


def optimiser_is_at_fault(cured: str, where: str = "") -> Cause:
    explanation = (
        "The model is not at fault: ONNX Runtime's graph optimiser is. With the optimiser turned "
        "off, the problem is gone."
    )
    fix = (
        "Make options = ort.SessionOptions(), set options.graph_optimization_level = "
        f"ort.GraphOptimizationLevel.{ORT_LEVELS[cured]}, and pass options to InferenceSession. "
        "That may cost speed, so also try a newer ONNX Runtime."
    )
    return Cause(explanation, fix, FUSIONS, where)
