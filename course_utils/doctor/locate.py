"""Find the node at which the runtimes part, or numbers stop being finite. Chapter 09 explains it.

The graph is run a window of nodes at a time, each fed with ONNX Runtime's tensors. So time and
memory grow in step with the graph, and rounding cannot add up along it.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import NodeProto, helper

from ..graphs import names_read
from .patient import Patient
from .runner import ORT, OV, REFERENCE, Feed
from .tolerance import difference_text, excess

WINDOW = 100  # nodes
_SEQUENCES = {"SplitToSequence", "SequenceConstruct", "SequenceEmpty", "SequenceInsert"}


@dataclass(frozen=True)
class Culprit:
    node: NodeProto
    difference: str
    alone: bool  # it also differs when it is run on its own
    sole: bool = False  # with its result put right, the model's output agrees
    reference_sides_with: str = ""


class Search:
    """The nodes that one output depends on, and the means to run any part of them."""

    def __init__(self, patient: Patient, feed: Feed, output: str) -> None:
        assert patient.model
        self.patient, self.model, self.feed, self.output = patient, patient.model, feed, output
        self.weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        self.nodes = self._leading_to({output}, list(self.model.graph.node))
        self.last_read = {name: i for i, node in enumerate(self.nodes) for name in names_read(node)}
        self.last_read[output] = len(self.nodes)
        self.fixed = set(self.weights)  # what does not depend on the input's values
        for node in self.nodes:
            if node.op_type in ("Shape", "Size") or names_read(node) <= self.fixed:
                self.fixed.update(node.output)
        self.amplifier: NodeProto | None = None  # right on its own, but it magnifies rounding

    @staticmethod
    def _leading_to(names: set[str], nodes: list[NodeProto]) -> list[NodeProto]:
        needed, kept = set(names), []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                kept.append(node)
                needed |= names_read(node)
        return kept[::-1]

    def results(self, nodes: list[NodeProto]) -> list[str]:
        tensors = (node for node in nodes if node.op_type not in _SEQUENCES)
        return [name for node in tensors for name in node.output if name in self.last_read]

    def run(self, runtime: str, nodes: list[NodeProto], known: Feed, wanted: list[str]) -> Feed:
        """Run some nodes as a model of their own. Empty if that fails."""
        made = {name for node in nodes for name in node.output}
        read = sorted(set().union(*map(names_read, nodes)) - made)
        feed = {name: known[name] for name in read if name in known and name not in self.fixed}
        stored = [
            onnx.numpy_helper.from_array(known[name], name) if name in known else self.weights[name]
            for name in read
            if name not in feed and (name in known or name in self.weights)
        ]
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in wanted]
        part = helper.make_model(
            helper.make_graph(nodes, "part", inputs, outputs, stored),
            ir_version=max(self.model.ir_version, 4),
            opset_imports=self.model.opset_import,
        )
        path = self.patient.runner.save(part)
        reply = self.patient.runner.run(runtime, path, feed)
        path.unlink()
        return dict(zip(wanted, reply.value, strict=True)) if reply else {}

    def windows(self, runtime: str) -> Iterator[tuple[list[NodeProto], Feed]]:
        """Each window, with its tensors and the earlier ones that are still needed."""
        known = dict(self.feed)
        for start in range(0, len(self.nodes), WINDOW):
            self.patient.runner.say(f"watching nodes {start + 1} and on, of {len(self.nodes)}")
            nodes = self.nodes[start : start + WINDOW]
            known = {name: a for name, a in known.items() if self.last_read.get(name, 0) >= start}
            if not (values := self.run(runtime, nodes, known, self.results(nodes))):
                return
            known |= values
            yield nodes, known

    def _gap(self, ours: Feed, theirs: Feed, node: NodeProto) -> str:
        names = (name for name in node.output if name in ours and name in theirs)
        name = next(
            (n for n in names if excess(ours[n], theirs[n], self.patient.precision) > 1), ""
        )
        return difference_text(ours[name], theirs[name]) if name else ""

    def first_disagreement(self, output_in_ort: np.ndarray) -> Culprit | None:
        for nodes, known in self.windows(ORT):
            watched = self.run(OV, nodes, known, self.results(nodes))
            for place, node in enumerate(nodes, start=1):
                if watched and not self._gap(watched, known, node):
                    continue
                wanted = self.results([node])
                alone = self.run(OV, [node], known, wanted)
                if gap := self._gap(alone, known, node):
                    reference = self.run(REFERENCE, [node], known, wanted)
                    sides = {ORT: known, OV: alone} if reference else {}
                    side = [name for name in sides if not self._gap(sides[name], reference, node)]
                    return Culprit(
                        node,
                        gap,
                        True,
                        self._is_sole(node, known, output_in_ort),
                        "".join(side[:1]),
                    )
                if watched and (rest := nodes[place:]):  # go on from tensors that agree again
                    self.amplifier = self.amplifier or node
                    watched = self.run(OV, rest, known, self.results(rest))
        return None

    def _is_sole(self, node: NodeProto, known: Feed, target: np.ndarray) -> bool:
        """Watching undoes fusions. So run all the rest unwatched, with this one result given."""
        if self.output in node.output:
            return True
        rest = self._leading_to({self.output}, [other for other in self.nodes if other is not node])
        given = self.feed | {name: known[name] for name in self.results([node])}
        result = self.run(OV, rest, given, [self.output])
        return bool(result) and excess(result[self.output], target, self.patient.precision) <= 1

    def first_unwatched_disagreement(self) -> Culprit | None:
        """For a fault that needs a fusion: halve the graph, and only ever look at the last node."""

        def gap(node: NodeProto) -> str:
            wanted = self.results([node])
            nodes = self._leading_to(set(wanted), self.nodes)
            return self._gap(
                self.run(OV, nodes, self.feed, wanted),
                self.run(ORT, nodes, self.feed, wanted),
                node,
            )

        nodes = [node for node in self.nodes if not self.fixed.issuperset(node.output)]
        place = bisect_left(nodes, True, key=lambda node: bool(gap(node)))
        return Culprit(nodes[place], gap(nodes[place]), alone=False) if place < len(nodes) else None

    def origin_of_not_finite(self, runtime: str) -> NodeProto | None:
        """Follow NaN and infinity back from the output. A mask's -inf elsewhere does not count."""
        badness: dict[str, int] = {}
        for nodes, known in self.windows(runtime):
            for name in self.results(nodes):
                if known[name].dtype.kind == "f" and name not in self.fixed:
                    badness[name] = (
                        2 if np.isnan(known[name]).any() else int(np.isinf(known[name]).any())
                    )
        makers = {name: node for node in self.nodes for name in node.output}
        origin, name = None, self.output
        while badness.get(name):
            origin = makers[name]
            name = max(sorted(names_read(origin)), key=lambda n: badness.get(n, 0), default="")
        return origin
