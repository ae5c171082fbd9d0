"""If one runtime is far slower than the other, name the node, before probes multiply that time."""

import time

import onnx

from ...common.findings import Cause
from ...common.lessons import REPAIR
from ..export.exporting import Exported
from ..export.known_causes import KEEP_ORIGINAL
from ..job import Job, Version
from ..verdict.ledger import Agreed, Outcome

SLOW_SECONDS, FAR_SLOWER = 0.5, 10


def _seconds(job: Job, version: Version) -> float:
    started = time.monotonic()
    job.run(version, job.others[0])
    return time.monotonic() - started


def slow_node(job: Job, exported: Exported) -> Outcome:
    seconds = {version: _seconds(job, version) for version in job.exact}
    fast, slow = sorted(seconds, key=seconds.__getitem__)
    too_long = max(SLOW_SECONDS, FAR_SLOWER * seconds[fast])
    if seconds[slow] < too_long:
        return Agreed()
    profile = job.ask("profile", slow.file, job.others[0].feed).value
    node, operator, spent = max(profile or [("", "", 0)], key=lambda row: row[2])
    if spent < too_long:  # no single node explains it, or the machine was busy for a moment
        return Agreed()
    job.slow_runtime = slow.runtime
    cause = Cause(
        f"{slow.runtime} needs {spent:.1f} s for this {operator} node, and {fast.runtime} needs "
        f"{seconds[fast]:.2f} s for the whole model. So {slow.runtime} is tested, but not timed.",
        f'To save that time, set runtimes = ["{fast.runtime}"]. Or write the step with other '
        f"operators. {KEEP_ORIGINAL}",
        REPAIR,
    )
    # OpenVINO renames some nodes. Then the operator tells the line, if only one line has it.
    nodes = onnx.load(exported.path, load_external_data=False).graph.node
    lines = {exported.lines.get(one.name) for one in nodes if one.op_type == operator}
    line = exported.lines.get(node) or (lines.pop() if len(lines) == 1 else None)
    note = cause.at(line or f"node '{node}'", "note")
    job.say(f"{note.where}: {note.message} {note.fix}")
    return Agreed(findings=[note])
