"""Decide which values of a graph are worked out at import, and which on the device.

A kernel's shapes are fixed when it is built. So an input that gives a shape, an axis or a width is read at import, as
is the condition of an `If`, and a node is folded when all that it reads is known by then. Every other input stays data
on the device.
"""

import functools
import inspect
from collections.abc import Collection, Iterator

from onnx import AttributeProto, GraphProto, NodeProto

from crosswarp_suites.onnx_import.operators import CONVERTERS
from crosswarp_suites.onnx_import.operators.values import Known

ONLY_FOLDED = frozenset({"Constant", "ConstantOfShape", "Range", "Shape", "Size"})
"""The operators that need no converter."""

_FIRST_UNREAD_INPUT = {"CastLike": 1, "Shape": 0, "Size": 0}


@functools.cache
def signature(operator: str) -> inspect.Signature:
    return inspect.signature(CONVERTERS[operator])


@functools.cache
def known_positions(operator: str) -> frozenset[int]:
    """The inputs that the converter takes as NumPy arrays."""
    parameters = enumerate(signature(operator).parameters.values())
    return frozenset(position for position, each in parameters if each.annotation in (Known, Known | None))


def subgraphs(node: NodeProto) -> dict[str, GraphProto]:
    return {each.name: each.g for each in node.attribute if each.type == AttributeProto.GRAPH}


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for inner in subgraphs(node).values():
            yield from all_nodes(inner)


def _read(node: NodeProto) -> set[str]:
    """The inputs whose elements matter, and not just their shape and type."""
    return set(filter(None, node.input[: _FIRST_UNREAD_INPUT.get(node.op_type)]))


def can_fold(node: NodeProto, known: Collection[str]) -> bool:
    return not subgraphs(node) and all(name in known for name in _read(node))


def _needed(graph: GraphProto, wanted: Collection[str] = ()) -> set[str]:
    """What must be known, for the graph to be built and for the `wanted` values to be known."""
    needed = set(wanted)
    for node in reversed(graph.node):
        if node.op_type in ("If", *ONLY_FOLDED) or needed.intersection(node.output):
            needed |= _read(node)
        else:
            needed.update(name for at, name in enumerate(node.input) if at in known_positions(node.op_type))
        for inner in subgraphs(node).values():
            results = zip(node.output, inner.output, strict=False)
            needed |= _needed(inner, [own.name for name, own in results if name in needed])
    return needed


def _known(graph: GraphProto, given: set[str]) -> set[str]:
    known = given | {each.name for each in graph.initializer}
    for node in graph.node:
        if node.op_type == "If":
            branches = [(inner.output, _known(inner, known)) for inner in subgraphs(node).values()]
            known.update(name for at, name in enumerate(node.output) if all(o[at].name in k for o, k in branches))
        elif can_fold(node, known):
            known.update(filter(None, node.output))
    return known


def known_values(graph: GraphProto) -> set[str]:
    """Those that are known whichever branches are taken."""
    return _known(graph, {each.name for each in graph.input} & _needed(graph))
