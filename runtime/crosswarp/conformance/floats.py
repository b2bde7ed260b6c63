"""Treat bfloat16 and the 8-bit floats of `ml_dtypes` as NumPy's own floats."""

from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from crosswarp.tir.dtype import STORAGE_NAMES


@cache
def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.name in STORAGE_NAMES


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or is_narrow(dtype)


@cache
def finfo(dtype: np.dtype[Any]) -> Any:
    """A narrow type's limits are given in float64, since arithmetic in its own would round or overflow."""
    if not is_narrow(dtype):
        return np.finfo(dtype)
    import ml_dtypes

    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    limits = {name: np.float64(getattr(info, name)) for name in ("eps", "min", "max", "tiny", "smallest_subnormal")}
    return SimpleNamespace(**limits, **{name: getattr(info, name) for name in ("bits", "nmant", "minexp", "maxexp")})


def width(dtype: np.dtype[Any]) -> int:
    """Of the type whose treatment of denormals, zeros and infinities holds for it. Narrow floats go through float32."""
    return 32 if is_narrow(dtype) else 8 * dtype.itemsize
