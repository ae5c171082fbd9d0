"""Carry a search on inside the body of an If, a Loop or a Scan."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from ...common.graphs import subgraphs
from ..limits import MAX_ITERATIONS
from ..queries import input_at, int_attribute
from .locate import CouldNotRun, NodeSearch, Suspect


def _branch_taken(outer: Suspect) -> Iterator[NodeSearch]:
    name = "then_branch" if outer.inputs[0].all() else "else_branch"
    yield NodeSearch.of_body(outer, dict(subgraphs(outer.node))[name], {}, f"the {name}")


def _iteration(outer: Suspect, number: int, arguments: list[np.ndarray]) -> NodeSearch:
    body = dict(subgraphs(outer.node))["body"]
    feed = {value.name: array for value, array in zip(body.input, arguments, strict=True)}
    return NodeSearch.of_body(outer, body, feed, f"iteration {number}")


def _results(iteration: NodeSearch) -> list[np.ndarray]:
    """What one iteration hands to the next."""
    wanted = list(dict.fromkeys(name for name in iteration.outputs if name not in iteration.feed))
    known = iteration.feed | iteration.run(iteration.judge, iteration.nodes, iteration.feed, wanted)
    return [known[name] for name in iteration.outputs]


def _loop_iterations(outer: Suspect) -> Iterator[NodeSearch]:
    def given(place: int, default: object) -> np.ndarray:
        name = input_at(outer.node, place)
        return outer.search.value(name, outer.known) if name else np.array(default)

    count = given(0, MAX_ITERATIONS).item()
    goes_on = given(1, True)
    state = [given(place, None) for place in range(2, len(outer.node.input))]
    for number in range(min(count, MAX_ITERATIONS)):
        iteration = _iteration(outer, number, [np.array(number, np.int64), goes_on, *state])
        yield iteration
        results = _results(iteration)
        if not results[0].all():
            return
        goes_on, state = results[0], results[1 : 1 + len(state)]


def _scan_iterations(outer: Suspect) -> Iterator[NodeSearch]:
    count = int_attribute(outer.node, "num_scan_inputs", 1)
    lists = {attribute.name: list(attribute.ints) for attribute in outer.node.attribute}
    axes = lists.get("scan_input_axes", [0] * count)
    backwards = lists.get("scan_input_directions", [0] * count)
    state, scanned = outer.inputs[:-count], outer.inputs[-count:]
    rows = [
        np.moveaxis(array, axis, 0)[:: -1 if is_backwards else 1]
        for array, axis, is_backwards in zip(scanned, axes, backwards, strict=True)
    ]
    for number in range(min(len(rows[0]), MAX_ITERATIONS)):
        iteration = _iteration(outer, number, [*state, *(np.array(row[number]) for row in rows)])
        yield iteration
        state = _results(iteration)[: len(state)]


_EXECUTIONS = {"If": _branch_taken, "Loop": _loop_iterations, "Scan": _scan_iterations}


def innermost(suspect: Suspect, find: Callable[[NodeSearch], Suspect | None]) -> Suspect:
    """Apply `find` to each execution of the suspect's body, and so on inwards."""
    if executions := _EXECUTIONS.get(suspect.node.op_type):
        with suppress(CouldNotRun):  # then the node as a whole is all that we can name
            for search in executions(suspect):
                if inner := find(search):
                    return innermost(inner, find)
    return suspect
