"""Find the node at which two runtimes first differ, or numbers stop being finite.

The course's chapter 09 explains the method. The graph is run a window of nodes at a time, each fed
with ONNX Runtime's tensors. So time and memory grow in step with the graph, and rounding cannot
add up.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper

from ...common.child import Feed
from ...common.findings import AtNodes
from ...common.graphs import names_read
from ...common.runtimes import OV
from ..naming import label
from ..patient import Patient
from ..queries import computed_from_values, leading_to
from ..tolerance import agree

WINDOW = 100  # nodes
_MAKES_A_SEQUENCE = {"SplitToSequence", "SequenceConstruct", "SequenceEmpty", "SequenceInsert"}


class CouldNotRun(Exception):
    """A part of the graph did not run. That is neither agreement nor a difference."""


@dataclass(frozen=True)
class Suspect:
    """A node with the tensors that it read and made, so that experiments can be run on it."""

    node: NodeProto
    search: NodeSearch
    known: Feed

    @property
    def where(self) -> AtNodes:
        return AtNodes(label(self.node) + self.search.inside, [self.node.name])

    @property
    def inputs(self) -> list[np.ndarray]:
        return [self.search.value(name, self.known) for name in self.node.input if name]

    @property
    def outputs(self) -> list[np.ndarray]:
        return [self.known[name] for name in self.node.output if name in self.known]

    def run(self, runtime: str, node: NodeProto | None = None, other: Feed | None = None) -> Feed:
        """Run the node alone: as it is, as a changed `node`, or with some `other` inputs."""
        wanted = self.search.results([self.node])
        return self.search.run(runtime, [node or self.node], self.known | (other or {}), wanted)

    def attempt(
        self, runtime: str, node: NodeProto | None = None, other: Feed | None = None
    ) -> Feed | None:
        """Like `run`, for an experiment that may well be invalid. None if it does not run."""
        with suppress(CouldNotRun):
            return self.run(runtime, node, other)
        return None

    def agrees(self, node: NodeProto | None = None, other: Feed | None = None) -> bool:
        """Do both runtimes run this experiment, and with the same result?"""
        ours, theirs = (self.attempt(runtime, node, other) for runtime in (OV, self.search.judge))
        return (
            ours is not None
            and theirs is not None
            and not self.search.differ(ours, theirs, self.node)
        )


class NodeSearch:
    """The nodes that some outputs depend on, and the means to run any part of them."""

    def __init__(
        self,
        patient: Patient,
        graph: GraphProto,
        feed: Feed,
        outputs: list[str],
        outer: Suspect | None = None,
        inside: str = "",
    ) -> None:
        """For a body, `outer` is its If, Loop or Scan, whose tensors it may read."""
        self.patient, self.outputs, self.inside = patient, outputs, inside
        self.feed: Feed = (outer.known if outer else {}) | feed
        self.judge = patient.runtimes[0]  # its tensors feed each window
        self.weights: dict[str, TensorProto] = dict(outer.search.weights) if outer else {}
        self.weights |= {tensor.name: tensor for tensor in graph.initializer}
        self.nodes = leading_to(outputs, graph.node)
        self.last_read = {name: i for i, node in enumerate(self.nodes) for name in names_read(node)}
        self.last_read |= dict.fromkeys(outputs, len(self.nodes))
        sources = [*feed, *(outer.search.varying if outer else ())]
        self.varying: set[str] = computed_from_values(sources, self.nodes)
        # Parts have fixed shapes unless this is set. OpenVINO has other code for dynamic ones.
        self.keeps_dynamic_axes: bool = outer.search.keeps_dynamic_axes if outer else False
        self.amplifier: NodeProto | None = None  # right on its own, but it magnifies rounding
        self.unseen: CouldNotRun | None = None  # why a node could not be compared

    @classmethod
    def of(cls, patient: Patient, feed: Feed, output: str) -> NodeSearch:
        assert patient.model
        return cls(patient, patient.model.graph, feed, [output])

    @classmethod
    def of_body(cls, outer: Suspect, body: GraphProto, feed: Feed, part: str) -> NodeSearch:
        outputs = [value.name for value in body.output]
        return cls(
            outer.search.patient, body, feed, outputs, outer, f", in {part} of {outer.where}"
        )

    def results(self, nodes: list[NodeProto]) -> list[str]:
        """The tensors that these nodes make, and that are read later."""
        tensors = (node for node in nodes if node.op_type not in _MAKES_A_SEQUENCE)
        return [name for node in tensors for name in node.output if name in self.last_read]

    def value(self, name: str, known: Feed) -> np.ndarray:
        """A tensor or a weight. What is not a tensor counts as empty."""
        if name in known or name not in self.weights:
            return known.get(name, np.empty(0))
        weight = TensorProto()
        weight.CopyFrom(self.weights[name])  # reading external data changes the tensor
        return onnx.numpy_helper.to_array(weight, str(self.patient.runner.folder))

    def _declared_shape(self, name: str, array: np.ndarray) -> list[int | None]:
        if not self.keeps_dynamic_axes:
            return list(array.shape)
        inferred = self.patient.inferred_types.get(name, onnx.TypeProto.Tensor())
        fixed = {i for i, dim in enumerate(inferred.shape.dim) if dim.HasField("dim_value")}
        return [size if i in fixed else None for i, size in enumerate(array.shape)]

    def _is_input(self, name: str, array: np.ndarray) -> bool:
        """Other tensors become constants of a part, as they are constants in the whole."""
        grows = array.dtype.kind == "f" and None in self._declared_shape(name, array)
        return name in self.varying or grows

    def _as_input(self, name: str, array: np.ndarray) -> onnx.ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, self._declared_shape(name, array))

    def run(self, runtime: str, nodes: list[NodeProto], known: Feed, wanted: list[str]) -> Feed:
        """Run some nodes as a model of their own."""
        assert self.patient.model
        if not wanted:
            return {}
        made = {name for node in nodes for name in node.output}
        read = sorted(set().union(*map(names_read, nodes)) - made)
        feed = {n: known[n] for n in read if n in known and self._is_input(n, known[n])}
        stored = [
            onnx.numpy_helper.from_array(known[name], name) if name in known else self.weights[name]
            for name in read
            if name not in feed and (name in known or name in self.weights)
        ]
        inputs = [self._as_input(name, array) for name, array in feed.items()]
        outputs = [helper.make_empty_tensor_value_info(name) for name in wanted]
        part = helper.make_model(
            helper.make_graph(nodes, "part", inputs, outputs, stored),
            ir_version=max(self.patient.model.ir_version, 4),
            opset_imports=self.patient.model.opset_import,
        )
        path = self.patient.runner.save(part)
        reply = self.patient.runner.run(runtime, path, feed)
        path.unlink()
        if not reply:
            raise CouldNotRun(f"{runtime} did not run a part of the graph: “{reply.error}”")
        return dict(zip(wanted, reply.value, strict=True))

    def _watch(self, nodes: list[NodeProto], known: Feed) -> Feed | None:
        """All tensors of these nodes in OpenVINO. None if it will not run them together."""
        with suppress(CouldNotRun):
            return self.run(OV, nodes, known, self.results(nodes))
        return None

    def windows(self, runtime: str = "") -> Iterator[tuple[list[NodeProto], Feed]]:
        """Each window, with its tensors and the earlier ones that are still needed."""
        known = dict(self.feed)
        for start in range(0, len(self.nodes), WINDOW):
            self.patient.runner.say(f"comparing from node {start + 1} of {len(self.nodes)}")
            nodes = self.nodes[start : start + WINDOW]
            known = {name: a for name, a in known.items() if self.last_read.get(name, 0) >= start}
            known |= self.run(runtime or self.judge, nodes, known, self.results(nodes))
            yield nodes, known

    def differ(self, ours: Feed, theirs: Feed, node: NodeProto) -> bool:
        names = [name for name in node.output if name in ours and name in theirs]
        return not all(agree(ours[name], theirs[name], self.patient.precision) for name in names)

    def first_wrong_node(self) -> Suspect | None:
        """The first node that differs between the runtimes, even when it is run on its own."""
        for nodes, known in self.windows():
            watched = self._watch(nodes, known)
            for place, node in enumerate(nodes, start=1):
                if watched is not None and not self.differ(watched, known, node):
                    continue
                suspect = Suspect(node, self, known)
                try:
                    if self.differ(suspect.run(OV), known, node):
                        return suspect
                except CouldNotRun as error:  # a later node may still be the wrong one
                    self.unseen = self.unseen or error
                if watched is None:
                    continue
                # If both make the same of OpenVINO's tensors, those differed, within the tolerance.
                from_watched = suspect.attempt(self.judge, other=watched)
                if from_watched and not self.differ(watched, from_watched, node):
                    self.amplifier = self.amplifier or node
                if rest := nodes[place:]:  # go on from tensors that agree again
                    watched = self._watch(rest, known)
        return None

    def is_only_cause(self, suspect: Suspect, target: np.ndarray) -> bool:
        """Watching undoes fusions. So run all the rest unwatched, with this one result given."""
        (output,) = self.outputs
        if output in suspect.node.output:
            return True
        rest = leading_to([output], [node for node in self.nodes if node is not suspect.node])
        given = self.feed | {name: suspect.known[name] for name in self.results([suspect.node])}
        result = self.run(OV, rest, given, [output])
        return agree(result[output], target, self.patient.precision)

    def first_unwatched_difference(self, runtime: str, other: str) -> Suspect | None:
        """For a fault that needs a fusion: halve the graph, and only ever look at the last node."""

        def differs(node: NodeProto) -> bool:
            wanted = self.results([node])
            nodes = leading_to(wanted, self.nodes)
            ours, theirs = (self.run(one, nodes, self.feed, wanted) for one in (runtime, other))
            return self.differ(ours, theirs, node)

        nodes = [node for node in self.nodes if self.varying.intersection(node.output)]
        place = bisect_left(nodes, True, key=differs)
        return self.suspect(nodes[place], other) if place < len(nodes) else None

    def suspect(self, node: NodeProto, runtime: str) -> Suspect:
        """This node, with the tensors around it as the runtime computes them."""
        made = {name for one in self.nodes for name in one.output}
        wanted = sorted(names_read(node) & made) + self.results([node])
        known = self.run(runtime, leading_to(wanted, self.nodes), self.feed, wanted)
        return Suspect(node, self, self.feed | known)

    def origin_of_not_finite(self, runtime: str) -> Suspect | None:
        """Follow NaN, or else infinity, back from the outputs. A mask elsewhere does not count."""
        with_nan, with_infinity = set(), set()
        for nodes, known in self.windows(runtime):
            for name in self.varying.intersection(self.results(nodes)):
                if np.isnan(known[name]).any():
                    with_nan.add(name)
                elif np.isinf(known[name]).any():
                    with_infinity.add(name)

        makers = {name: node for node in self.nodes for name in node.output}
        spoiled = with_nan if with_nan.intersection(self.outputs) else with_infinity
        origin = None
        names = spoiled.intersection(self.outputs)
        while names:
            origin = makers[min(names)]
            names = names_read(origin) & spoiled
        return self.suspect(origin, runtime) if origin else None
