"""Walk an ONNX graph, and give the te computation that does the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.folding import can_fold, known_positions, known_values, subgraphs
from crosswarp_suites.onnx_import.operators import CONVERTERS
from crosswarp_suites.onnx_import.operators.values import Known, filled, shape_of

Value = Tensor | Known


@dataclass(frozen=True)
class Computation:
    inputs: dict[Tensor, Known]
    """Each placeholder, with its data: the model's inputs in order, and then the arrays that were folded."""
    outputs: list[Tensor]


def attributes(node: NodeProto) -> dict[str, Any]:
    found: dict[str, Any] = {"num_outputs": len(node.output)} if node.op_type == "Split" else {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        found[attribute.name] = value.decode() if isinstance(value, bytes) else value
    return found


class _Importer:
    def __init__(self, model: ModelProto) -> None:
        self._opsets = {each.domain: each.version for each in model.opset_import}
        self.inputs: dict[Tensor, Known] = {}

    def placeholder(self, name: str, array: Known) -> Tensor:
        tensor = te.placeholder(array.shape, array.dtype.name, name=name.rpartition("_function_")[2])
        self.inputs[tensor] = array
        return tensor

    def tensor(self, name: str, value: Value) -> Tensor:
        if isinstance(value, Tensor):
            return value
        if value.size == 1:
            return filled(value.shape, value.item(), value.dtype.name)
        earlier = next((tensor for tensor, array in self.inputs.items() if array is value), None)
        return self.placeholder(name, value) if earlier is None else earlier

    def walk(self, graph: GraphProto, outer: Mapping[str, Value], inputs: Sequence[Value] = ()) -> list[Value]:
        values = {**outer, **{each.name: numpy_helper.to_array(each) for each in graph.initializer}}
        values.update(zip((each.name for each in graph.input), inputs, strict=True))
        for node in graph.node:
            results: Sequence[Value]
            if node.op_type == "If":
                branch = "then_branch" if np.asarray(values[node.input[0]]).item() else "else_branch"
                results = self.walk(subgraphs(node)[branch], values)
            elif can_fold(node, [name for name in node.input if isinstance(values.get(name), np.ndarray)]):
                feeds = {name: _for_folding(values[name]) for name in node.input if name}
                results = [*map(np.asarray, ReferenceEvaluator(node, opsets=self._opsets).run(None, feeds))]
            else:
                results = self._convert(node, values)
            values.update((name, value) for name, value in zip(node.output, results, strict=False) if name)
        return [values[each.name] for each in graph.output]

    def _call(self, graph: GraphProto, outer: Mapping[str, Value], *inputs: Tensor) -> list[Tensor]:
        results = zip(graph.output, self.walk(graph, outer, inputs), strict=True)
        return [self.tensor(each.name, value) for each, value in results]

    def _convert(self, node: NodeProto, values: Mapping[str, Value]) -> Sequence[Tensor]:
        known = known_positions(node.op_type)
        operands = [
            None if not name else values[name] if position in known else self.tensor(name, values[name])
            for position, name in enumerate(node.input)
        ]
        while operands[-1] is None:
            operands.pop()
        bodies = {name: partial(self._call, inner, values) for name, inner in subgraphs(node).items()}
        results = CONVERTERS[node.op_type](*operands, **attributes(node) | bodies)
        return [results] if isinstance(results, Tensor) else results


def _for_folding(value: Value) -> Known:
    """Of a value that is not known, a folded node reads only the shape and the type."""
    return np.zeros(shape_of(value), value.dtype.numpy) if isinstance(value, Tensor) else value


def import_model(model: ModelProto, data: Sequence[Known]) -> Computation:
    """For a model in scope, with an array for each of its inputs. Call it with a target current."""
    graph, known, importer = model.graph, known_values(model.graph), _Importer(model)
    given = zip((each.name for each in graph.input), data, strict=True)
    results = importer.walk(graph, {}, [x if name in known else importer.placeholder(name, x) for name, x in given])
    if not any(isinstance(each, Tensor) and all(shape_of(each)) for each in results):
        raise ValueError(f"the branches that `{graph.name}` takes leave nothing for the device to compute")
    outputs: list[Tensor] = []
    for each, value in zip(graph.output, results, strict=True):
        result = importer.tensor(each.name, value)
        is_taken = result in {*importer.inputs, *outputs}
        outputs.append(ops.astype(result, result.dtype) if is_taken else result)
    return Computation(importer.inputs, outputs)
