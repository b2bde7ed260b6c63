"""Say why a model is outside the suite. It is decided from the model alone, so no failure can pass for unsupported."""

from collections.abc import Iterator

from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, defs

from crosswarp_suites.onnx_import.folding import ONLY_FOLDED, all_nodes, known_values, signature
from crosswarp_suites.onnx_import.operators import CONVERTERS
from crosswarp_suites.onnx_import.operators.values import DTYPES

_DOMAINS = ("", "ai.onnx.preview", "ai.onnx.preview.training")


def why_unsupported(graph: GraphProto) -> str | None:
    return next(_reasons(graph), None)


def _reasons(graph: GraphProto) -> Iterator[str]:
    """Each check may rely on the earlier ones having found nothing."""
    for node in all_nodes(graph):
        if node.domain not in _DOMAINS or not (node.op_type in CONVERTERS or node.op_type in ("If", *ONLY_FOLDED)):
            yield f"operator {node.op_type}"
    for value in (*graph.input, *graph.output):
        kind = value.type.WhichOneof("value")
        yield from _type_reasons(value.type.tensor_type.elem_type) if kind == "tensor_type" else [f"type {kind[:-5]}"]
    for node in all_nodes(graph):
        if node.op_type in CONVERTERS:
            yield from _node_reasons(node)
    known = known_values(graph)
    computed = [value for value in graph.output if value.name not in known]
    if not computed:
        yield "nothing to launch: the result is known at import"
    if all(map(_is_empty, computed)):
        yield "nothing to launch: the result is empty"


def _is_empty(value: ValueInfoProto) -> bool:
    return any(extent.HasField("dim_value") and not extent.dim_value for extent in value.type.tensor_type.shape.dim)


def _type_reasons(code: int) -> Iterator[str]:
    if code not in DTYPES:
        yield f"type {TensorProto.DataType.Name(code).lower()}"


def _node_reasons(node: NodeProto) -> Iterator[str]:
    operator, parameters = node.op_type, signature(node.op_type).parameters
    for attribute in node.attribute:
        if attribute.name not in parameters:
            yield f"option {operator}.{attribute.name}"
        if attribute.name in ("to", "output_dtype"):
            yield from _type_reasons(attribute.i)
    if not any(each.kind is each.VAR_POSITIONAL for each in parameters.values()):
        most = sum(each.kind is not each.KEYWORD_ONLY for each in parameters.values())
        for position, name in enumerate(node.input):
            if name and position >= most:
                yield f"option {operator}.{defs.get_schema(operator, node.domain).inputs[position].name}"
