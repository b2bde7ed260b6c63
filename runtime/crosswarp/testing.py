"""Helpers for tests. Each is imported when first used, so that only those that need pytest load it."""

# This is only a table of names, at the edge: neither crosswarp nor the plugin imports it.

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosswarp.conformance.assertions import assert_allclose, assert_conforms, measure_ulp, report_weak
    from crosswarp.conformance.by_target import dispatch
    from crosswarp.conformance.comparison import Comparison, measure
    from crosswarp.conformance.data import integer_data, random_data, special_data, special_values
    from pytest_crosswarp.cached import fixture
    from pytest_crosswarp.marks import (
        device_enabled,
        enabled_targets,
        exclude_targets,
        known_failing_targets,
        parametrize_targets,
        requires,
        requires_cpu,
        requires_cuda,
        requires_gpu,
        requires_llvm,
        requires_opencl,
        requires_vulkan,
        uses_gpu,
    )
    from pytest_crosswarp.parameters import parameter, parameters

__all__ = [
    "Comparison",
    "assert_allclose",
    "assert_conforms",
    "device_enabled",
    "dispatch",
    "enabled_targets",
    "exclude_targets",
    "fixture",
    "integer_data",
    "known_failing_targets",
    "measure",
    "measure_ulp",
    "parameter",
    "parameters",
    "parametrize_targets",
    "random_data",
    "report_weak",
    "requires",
    "requires_cpu",
    "requires_cuda",
    "requires_gpu",
    "requires_llvm",
    "requires_opencl",
    "requires_vulkan",
    "special_data",
    "special_values",
    "uses_gpu",
]

_HOMES = {
    "assert_allclose": "crosswarp.conformance.assertions",
    "assert_conforms": "crosswarp.conformance.assertions",
    "measure_ulp": "crosswarp.conformance.assertions",
    "report_weak": "crosswarp.conformance.assertions",
    "integer_data": "crosswarp.conformance.data",
    "random_data": "crosswarp.conformance.data",
    "special_data": "crosswarp.conformance.data",
    "special_values": "crosswarp.conformance.data",
    "Comparison": "crosswarp.conformance.comparison",
    "dispatch": "crosswarp.conformance.by_target",
    "measure": "crosswarp.conformance.comparison",
    "fixture": "pytest_crosswarp.cached",
    "parameter": "pytest_crosswarp.parameters",
    "parameters": "pytest_crosswarp.parameters",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, "pytest_crosswarp.marks")), name)


def __dir__() -> list[str]:
    return list(__all__)
