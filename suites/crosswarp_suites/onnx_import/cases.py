"""ONNX's node tests, from the installed package, sorted into those in scope and the rest."""

import functools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from crosswarp_suites.onnx_import import is_function_body
from crosswarp_suites.onnx_import.operators.values import Known
from crosswarp_suites.onnx_import.scope import why_unsupported


@dataclass(frozen=True)
class Case:
    model: onnx.ModelProto
    inputs: list[Known]
    outputs: list[Known]
    rtol: float
    atol: float

    def evaluate(self, *inputs: Known) -> list[Known]:
        """The outputs for other inputs, by ONNX's reference evaluator."""
        feeds = {each.name: array for each, array in zip(self.model.graph.input, inputs, strict=True)}
        return [*map(_array, ReferenceEvaluator(self.model).run(None, feeds))]


@dataclass(frozen=True)
class Catalogue:
    cases: dict[str, Case]
    unsupported: dict[str, list[str]]
    """The names of the other cases, by reason."""

    @property
    def operators(self) -> set[str]:
        """Those that have a case of their own."""
        graphs = (case.model.graph for name, case in self.cases.items() if not is_function_body(name))
        return {graph.node[0].op_type for graph in graphs}

    def describe(self, with_names: bool = False) -> str:
        bodies = sum(map(is_function_body, self.cases))
        lines = [
            f"onnx {onnx.__version__}: {len(self.cases)} cases in scope, "
            f"{len(self.cases) - bodies} of {len(self.operators)} operators and {bodies} of function bodies",
            f"{sum(map(len, self.unsupported.values()))} unsupported:",
        ]
        for reason, names in sorted(self.unsupported.items()):
            lines.append(f"{len(names):6}  {reason}")
            lines += [f"{'':10}{name}" for name in names if with_names]
        return "\n".join(lines)


def _array(value: Any) -> Known:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def _case(test: TestCase) -> Case:
    assert test.model is not None
    ((inputs, outputs),) = test.data_sets or ()
    return Case(test.model, [*map(_array, inputs)], [*map(_array, outputs)], test.rtol, test.atol)


@contextmanager
def _computing_cases() -> Iterator[None]:
    """ONNX computes its cases as it imports their modules, with overflows on purpose, and seeds NumPy to do so."""
    state = np.random.get_state()
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield
    np.random.set_state(state)


@functools.cache
def case_from(module: str, name: str) -> Case:
    """One case, for the price of the one module of ONNX's that makes it."""
    with _computing_cases():
        import_module(f"{node.__name__}.{module}")
    # ONNX's only public way to this list imports every module first.
    return _case(next(test for test in node._NodeTestCases if test.name == f"test_{name}"))


@functools.cache
def catalogue() -> Catalogue:
    """Takes seconds."""
    with _computing_cases():
        tests = load_model_tests(kind="node")
    found = Catalogue({}, {})
    for test in sorted(tests, key=lambda test: test.name):
        assert test.model is not None
        name = test.name.removeprefix("test_")
        if reason := why_unsupported(test.model.graph):
            found.unsupported.setdefault(reason, []).append(name)
        else:
            found.cases[name] = _case(test)
    return found
