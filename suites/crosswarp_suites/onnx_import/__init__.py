"""Turns ONNX's node tests into te computations. It serves the suite, and is no general importer of models."""

from importlib.util import find_spec

MISSING = None if find_spec("onnx") else "ONNX's node tests need the onnx package: pip install 'crosswarp[onnx]'"
"""Why the other modules here cannot be imported, if so."""


def is_function_body(name: str) -> bool:
    """Whether the case spells out its operator in simpler ones."""
    return "_expanded" in name
