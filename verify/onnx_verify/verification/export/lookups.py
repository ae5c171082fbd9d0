"""Find where the graph looks up an index that comes from its inputs. The folder checks each one.

PyTorch raises for a token beyond its vocabulary. OpenVINO answers it with zeros, and in ONNX a
negative index always counts from the end.
"""

import onnx_ir as ir

from ...common.graphs import READS_ONLY_THE_SHAPE
from ...run_model import Record

_LOOKUPS = ("Gather", "GatherElements", "ScatterElements")
_NO_NEGATIVE_INDEX = ("embedding", "index_select", "gather", "scatter", "scatter_add")


def _sources(graph: ir.Graph, *, by_values: bool) -> dict[ir.Value, frozenset[str]]:
    """For each tensor, the inputs that it depends on: through their values, or in any way."""
    found = {
        value: frozenset([str(value.name)]) for value in graph.inputs if not value.is_initializer()
    }
    for node in graph:
        if by_values and node.op_type in READS_ONLY_THE_SHAPE:
            continue
        read = [value for one in (node, *_nodes_inside(node)) for value in one.inputs]
        if names := frozenset().union(*(found.get(value, ()) for value in read if value)):
            found |= dict.fromkeys(node.outputs, names)
    return found


def _nodes_inside(node: ir.Node) -> list[ir.Node]:
    bodies = (one.value for one in node.attributes.values() if one.type == ir.AttributeType.GRAPH)
    return [inner for body in bodies for inner in ir.traversal.RecursiveGraphIterator(body)]


def _counts_from_the_end(node: ir.Node, by_default: bool) -> bool:
    """`table[-1]` is the last row, but nn.Embedding refuses -1. The exporter notes which it was."""
    if not (origin := node.metadata_props.get("pkg.torch.onnx.fx_node")):
        return by_default
    return not any(f"torch.ops.aten.{name}." in origin for name in _NO_NEGATIVE_INDEX)


def lookups_in(model: ir.Model) -> list[Record]:
    """As the manifest lists them. It needs the exporter's notes, if the file has any."""
    sources, by_values = (_sources(model.graph, by_values=flag) for flag in (False, True))
    found = []
    for node in model.graph:
        if node.op_type not in _LOOKUPS or node.domain or node.inputs[1] not in sources:
            continue
        table, indices = node.inputs[:2]
        assert table and indices
        from_the_end = _counts_from_the_end(node, by_default=indices not in by_values)
        if node.op_type != "Gather" and (from_the_end or indices not in by_values):
            continue  # both runtimes refuse an index beyond the table there
        axis = node.attributes.get_int("axis", 0)
        rows = table.shape[axis] if table.shape else None
        is_fixed = isinstance(rows, int) and table not in sources
        lookup = {
            "indices": indices.name,
            "inputs": sorted(by_values.get(indices) or sources[indices]),
            "rows": rows if is_fixed else None,
            "table": table.name if node.op_type == "Gather" and not is_fixed else None,
            "axis": axis,
            "from_values": indices in by_values,
            "from_the_end": from_the_end,
        }
        if lookup not in found:
            found.append(lookup)
    return found
