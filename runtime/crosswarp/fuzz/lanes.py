"""Subgroup operations in NumPy. A lane that is not there offers nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crosswarp.fuzz.statements import CLAMP, MODULUS, Subgroup

_FOLDS = {
    "add": np.add,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def in_one_subgroup(stmt: Subgroup, lanes: NDArray[Any], values: NDArray[Any], sources: NDArray[Any]) -> NDArray[Any]:
    """The digest that each of these lanes gets."""
    is_float = "float" in stmt.dtype
    results = np.array(
        [_result(stmt, lanes, values, lane, source) for lane, source in zip(lanes, sources, strict=True)]
    )
    results = np.clip(results.astype(np.float64), -CLAMP, CLAMP) if is_float else results
    return results.astype(np.int32) % MODULUS


def _result(stmt: Subgroup, lanes: NDArray[Any], values: NDArray[Any], lane: int, source: int) -> Any:
    span, _, name = stmt.op.partition("_")
    match span:
        case "any" | "all":
            return getattr(values, span)()
        case "ballot":
            return sum(1 << int(each) % 32 for each in lanes[values != 0] if each // 32 == stmt.word)
        case "broadcast":
            return values[lanes == source].sum().astype(stmt.dtype)
    terms = values[{"reduce": lanes >= 0, "inclusive": lanes <= lane, "exclusive": lanes < lane}[span]]
    start = np.array([_identity(name, stmt.dtype)]).astype(stmt.dtype)
    return _FOLDS[name].reduce(np.concatenate([start, terms.astype(stmt.dtype)]), dtype=stmt.dtype)


def _identity(name: str, dtype: str) -> float:
    least, greatest = (-np.inf, np.inf) if "float" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"mul": 1, "and": -1, "min": greatest, "max": least}.get(name, 0)
