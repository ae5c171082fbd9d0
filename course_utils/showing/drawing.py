"""Draw an ONNX graph, or a window onto one, as SVG."""

from __future__ import annotations

import html
import itertools
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_verify.common.graphs import as_model, names_read, subgraphs
from onnx_verify.common.messages import quiet

from ..loading.graphs import shape_text, type_text

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto

DEFAULT_WINDOW = 30  # nodes
LARGEST_WINDOW = 500  # nodes; for twice as many, Graphviz can take a minute
_STYLES = {
    "operator": 'shape=box style="rounded,filled" fillcolor="#d7e7fb" color="#2b6cb0"',
    "marked": 'shape=box style="rounded,filled" fillcolor="#ffd9d4" color="#c53030" penwidth=2.5',
    "port": 'shape=box style=filled fillcolor="#d9f2df" color="#2f855a" peripheries=2',
    "weight": 'shape=note style=filled fillcolor="#fff4d1" color="#b7791f" fontsize=10',
    "elsewhere": 'shape=box style="dashed,rounded" color="#777777" fontcolor="#555555" fontsize=10',
}


@dataclass(frozen=True, repr=False)
class Drawing:
    """Shows itself in a notebook. `svg` can be written to a file."""

    svg: str
    caption: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return self.caption


def _text(words: str) -> str:
    """Text for a Graphviz label, in which neither markup nor escapes such as \\N take effect."""
    words = "".join(letter if letter.isprintable() else "\ufffd" for letter in words)
    words = words if len(words) <= 48 else f"{words[:23]}…{words[-23:]}"
    return html.escape(words).replace("\\", "\\\\").replace("]", "&#93;") or " "


def _label(title: str, *details: str) -> str:
    small = "".join(f'<br/><font point-size="10">{_text(line)}</font>' for line in details if line)
    return f"<<b>{_text(title)}</b>{small}>"


def _weight_text(tensor: TensorProto) -> str:
    """A few stored numbers are worth reading (a shape, an axis); for more, give the shape."""
    import numpy as np
    import onnx

    few = np.prod(tensor.dims) <= 4 and len(tensor.dims) <= 1
    if few and not onnx.external_data_helper.uses_external_data(tensor):
        values = onnx.numpy_helper.to_array(tensor)
        return "= " + np.array2string(values, separator=", ", formatter={"all": _number})
    return type_text(onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims))


def _number(value: object) -> str:
    return f"{value:.3g}" if "float" in type(value).__name__ else str(value)


class _Picture:
    """Collects DOT statements. Boxes get numbers, so names from the model only appear in labels."""

    def __init__(self, highlight: set[str], labels: Mapping[str, str]) -> None:
        self.statements: list[str] = []
        self.edges: list[str] = []  # kept outside all clusters, so that they pull no box into one
        self.highlight = highlight
        self.labels = labels
        self.numbers = itertools.count()

    def box(self, style: str, title: str, *details: str) -> int:
        number = next(self.numbers)
        self.statements.append(f"{number} [label={_label(title, *details)} {_STYLES[style]}]")
        return number

    def tensor(self, style: str, name: str, detail: str) -> int:
        return self.box(style, self.labels.get(name, name), detail)

    def edge(self, source: int, target: int, text: str = "", style: str = "solid") -> None:
        self.edges.append(f"{source} -> {target} [label=< {_text(text)}> style={style}]")

    def operator(self, node: NodeProto) -> int:
        marked = {node.op_type, node.name, *node.output} & self.highlight
        values = [_weight_text(a.t) for a in node.attribute if a.HasField("t")]
        return self.box("marked" if marked else "operator", node.op_type, node.domain, *values)

    def graph(
        self, graph: GraphProto, shown: Iterable[int], outer: ChainMap[str, int]
    ) -> list[int]:
        """Add the chosen nodes of a graph and what they touch. Returns the boxes of its outputs."""
        inputs = {value.name: value for value in graph.input}
        weights = {tensor.name: tensor for tensor in graph.initializer}
        shapes = {value.name: shape_text(value.type) for value in graph.value_info}
        makers = {name: node for node in graph.node for name in node.output}
        boxes = {index: self.operator(graph.node[index]) for index in shown}
        made = {name: box for i, box in boxes.items() for name in graph.node[i].output if name}
        sources = outer.new_child(dict(made))

        def source(name: str) -> int:
            if name not in sources:
                if name in weights:
                    sources[name] = self.tensor("weight", name, _weight_text(weights[name]))
                elif name in inputs:
                    sources[name] = self.tensor("port", name, type_text(inputs[name].type))
                elif name in makers:
                    sources[name] = self.box("elsewhere", f"from {makers[name].op_type}")
                else:
                    sources[name] = self.box("elsewhere", name, "not defined")
            return sources[name]

        for index, box in boxes.items():
            node = graph.node[index]
            for name in filter(None, node.input):
                self.edge(source(name), box, "" if name in weights else shapes.get(name, ""))
            for name in names_read(node) & {*inputs, *weights, *makers}:
                source(name)
            for title, inner in subgraphs(node):
                self.statements.append(
                    f"subgraph cluster_{next(self.numbers)} {{ label={_label(title)} "
                    'labelloc=t style="rounded,filled" fillcolor="#f5f5f5" color="#999999"'
                )
                for end in self.graph(inner, range(len(inner.node)), sources):
                    self.edge(end, box, style="dashed")
                self.statements.append("}")

        for index, node in enumerate(graph.node):
            needed = [] if index in boxes else sorted(names_read(node) & made.keys())
            if needed:
                later = self.box("elsewhere", f"to {node.op_type}")
                for name in needed:
                    self.edge(made[name], later, shapes.get(name, ""))

        ends = []
        for value in graph.output:
            if value.name in made or value.name not in makers:
                ends.append(self.tensor("port", value.name, type_text(value.type)))
                self.edge(source(value.name), ends[-1])
        return ends


def _neighbourhood(graph: GraphProto, around: str, radius: int) -> Sequence[int]:
    matches = (i for i, n in enumerate(graph.node) if around in (n.name, n.op_type, *n.output))
    centre = next(matches, None)
    if centre is None:
        raise ValueError(f"No node has the name, operator or output {around!r}")
    near = {centre}
    for _ in range(radius):
        read = set().union(*(names_read(graph.node[i]) for i in near))
        made = {name for i in near for name in graph.node[i].output}
        near |= {i for i, n in enumerate(graph.node) if read & {*n.output} or made & names_read(n)}
    return sorted(near)


def _count_nodes(nodes: Iterable[NodeProto]) -> int:
    return sum(1 + sum(_count_nodes(inner.node) for _, inner in subgraphs(node)) for node in nodes)


def draw(
    model: ModelProto | str | Path,
    *,
    nodes: slice | None = None,
    around: str | None = None,
    radius: int = 2,
    highlight: str | Iterable[str] = (),
    horizontal: bool = False,
    labels: Mapping[str, str] | None = None,
) -> Drawing:
    """Draw operators in blue, inputs and outputs in green, weights in yellow, shapes on arrows.

    For a large graph choose a window: `nodes=slice(10, 20)`, or the nodes within `radius` steps
    `around` one node. Otherwise the first 30 are drawn. `around` and `highlight` take a node's
    name, its operator or the name of its output. `labels` maps the names of inputs, outputs and
    weights, in subgraphs too, to the text to show in their place.
    """
    import onnx
    import pygraphviz

    if nodes is not None and around is not None:
        raise ValueError("Give either `nodes` or `around`, not both")
    model = as_model(model)
    try:
        graph = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        graph = model.graph  # broken graphs are the ones most worth drawing
    total = len(graph.node)
    if around is not None:
        shown = _neighbourhood(graph, around, radius)
    else:
        shown = range(total)[nodes or slice(DEFAULT_WINDOW)]
    if total and not shown:
        raise ValueError(f"{nodes} selects none of the graph's {total} nodes")

    if (count := _count_nodes(graph.node[index] for index in shown)) > LARGEST_WINDOW:
        raise ValueError(
            f"{count} nodes are too many to draw; the limit is {LARGEST_WINDOW}, inner graphs "
            "included. Choose a window, with nodes=slice(0, 50) or around='a node', or use "
            "cu.netron for the whole graph."
        )

    marked = {highlight} if isinstance(highlight, str) else set(highlight)
    picture = _Picture(marked, labels or {})
    picture.graph(graph, shown, ChainMap())
    window = f"{len(shown)} of {total} nodes" if len(shown) < total else ""
    dot = f"""digraph ONNX {{
        graph [rankdir={"LR" if horizontal else "TB"} bgcolor=white pad=0.15 ranksep=0.22
               size="9,1000"
               nodesep=0.25 fontname=Helvetica fontsize=10 label="{window}" labelloc=b]
        node [fontname=Helvetica fontsize=12 height=0.3 margin="0.16,0.05"]
        edge [fontname=Helvetica fontsize=10 color="#555555" arrowsize=0.7]
        {"; ".join(picture.statements + picture.edges)}
    }}"""
    with quiet():  # the Fontconfig inside pygraphviz complains about newer systems' settings
        svg = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
    operators = ", ".join(graph.node[index].op_type for index in shown)
    return Drawing(svg[svg.index("<svg") :], f"Drawing of {window or 'a graph'}: {operators}")
