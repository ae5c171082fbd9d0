"""Work that the tests need not repeat, in pytest's workers and in the chapters' kernels."""

from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import course_utils as cu

# For a kernel that a test starts. `_short_timer.close()` brings the real timers back.
IN_A_KERNEL = """
import shortcuts as _shortcuts
_shortcuts.remember_the_exporters_table()
_short_timer = _shortcuts.short_timers()
"""


def remember_the_exporters_table():
    """Each export parses the source of 500 translations again, which is half of a small one."""
    from torch.onnx._internal._lazy_import import onnxscript_apis

    onnxscript_apis.get_torchlib_ops = cache(onnxscript_apis.get_torchlib_ops)


def _one_round(turns, rounds, wait=True):
    return {name: [run()] * rounds for name, run in turns.items()}


def _for_one_second(load, *arguments, seconds, **options):
    return load(*arguments, seconds=min(seconds, 1), **options)


def one_round_in_verify():
    """Each version still runs, but a lossy one always wins, so no test depends on the clock.

    The real race runs in each test of the command, as that is a process of its own.
    """
    from onnx_verify.verification.versions import speed

    def fixed_time(job, version, real_time=speed._time):
        real_time(job, version)
        return [1 if version.is_lossy else 10]

    return patch.multiple(speed, take_turns=_one_round, _time=fixed_time)


def short_timers():
    """No test reads a chapter's timings, so one short round stands for all."""
    patches, timing = ExitStack(), "course_utils.measuring.timing"
    patches.enter_context(patch.multiple(timing, WARM_UP_CALLS=0, take_turns=_one_round))
    patches.enter_context(one_round_in_verify())
    shorter = {
        "benchmark": partial(cu.benchmark, block_seconds=0),
        "closed_loop": partial(_for_one_second, cu.closed_loop),
        "open_loop": partial(_for_one_second, cu.open_loop),
    }
    patches.enter_context(patch.multiple(cu, **shorter))
    return patches
