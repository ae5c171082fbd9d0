"""A runtime ran out of time or memory. That is a limit of the machine, unless a Loop never ends."""

import numpy as np
import onnx

from ...common.child import Feed, Reply
from ...common.findings import Cause
from ...common.graphs import all_nodes
from ...common.lessons import DOCTOR, LOOPS
from ..naming import labels
from ..patient import Patient
from ..queries import constants, few_values

_ITERATIONS = 10_000
_PRACTICALLY_ENDLESS = 2**31 - 1  # exporters write the largest integer for a `while` loop


def limit_of_the_machine(reply: Reply) -> Cause | None:
    fixes = {
        "time": "Raise the time limit with --timeout SECONDS, or timeout= in Python.",
        "memory": "Close other programs, give smaller inputs, or use a machine with more memory.",
    }
    if not (fix := fixes.get(reply.stopped_by or "")):
        return None
    explanation = f"This machine ran out of {reply.stopped_by}, which is no fault of the model."
    return Cause(explanation, fix, DOCTOR, severity="note")


def endless_loop(patient: Patient, runtime: str, reply: Reply, feed: Feed | None) -> Cause | None:
    """Give each Loop that has no limit of its own a limit, and see whether the model then ends."""
    if patient.model is None or not reply.reached_limit:
        return None
    limited = onnx.ModelProto()
    limited.CopyFrom(patient.model)
    stored = constants(limited)

    def has_no_limit(loop: onnx.NodeProto) -> bool:
        counts = few_values(stored.get(loop.input[0]))
        return not loop.input[0] or max(counts, default=0) >= _PRACTICALLY_ENDLESS

    loops = [n for n in all_nodes(limited.graph) if n.op_type == "Loop" and has_no_limit(n)]
    if not loops:
        return None
    limit = onnx.numpy_helper.from_array(np.array(_ITERATIONS, np.int64), "limit of the doctor")
    limited.graph.initializer.append(limit)
    for loop in loops:
        loop.input[0] = limit.name
    if not patient.runner.run(runtime, patient.runner.save(limited), feed):
        return None
    explanation = (
        f"This Loop has no limit of its own. Limited to {_ITERATIONS:,} iterations, the model "
        "finishes, so the Loop's condition does not become false, or only after more than that."
    )
    fix = "Correct the condition, and give the Loop a maximum number of iterations."
    return Cause(explanation, fix, LOOPS, labels(loops[:3]))
