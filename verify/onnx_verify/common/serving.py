"""The child process's own side: answer one request after another."""

import faulthandler
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .child import FEED_FILE, OUTPUTS_FILE
from .processes import end_with_parent


class Outputs(list[Any]):
    """What a task returns if its result is arrays. Any other result travels as JSON."""


def _as_numbers(output: Any) -> np.ndarray:
    """np.savez would pickle anything else."""
    array = np.asarray(output)
    if array.dtype.hasobject:
        raise TypeError("An output is not an array of numbers.")
    return array


def _answer(task: Callable[..., Any], request: dict[str, Any]) -> dict[str, Any]:
    arguments = request["arguments"]
    if request["feed"] is not None:
        with np.load(FEED_FILE) as arrays:
            arguments["feed"] = dict(zip(request["feed"], arrays.values(), strict=True))
    result = task(**arguments)
    if not isinstance(result, Outputs):
        return {"value": result}
    np.savez(OUTPUTS_FILE, *map(_as_numbers, result))
    return {"has_outputs": True}


def serve(*tasks: Callable[..., Any]) -> None:
    """A request names one of these functions."""
    end_with_parent()
    by_name = {task.__name__: task for task in tasks}
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print
    print("{}", file=replies, flush=True)  # ready
    for line in sys.stdin:
        request = json.loads(line)
        # Where the parent is gone and cannot end a hang, this does; it needs no GIL.
        faulthandler.dump_traceback_later(request["seconds"] + 5, exit=True)
        try:
            reply = _answer(by_name[request["task"]], request)
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)
