"""Treat bfloat16 and the 8-bit floats of `ml_dtypes` as NumPy's own floats."""

from typing import Any

import numpy as np

from crosswarp.conformance.interval import wider
from crosswarp.tir.dtype import STORAGE_NAMES


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name in STORAGE_NAMES


def finfo(dtype: np.dtype[Any]) -> Any:
    if dtype.name not in STORAGE_NAMES:
        return np.finfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def widest(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which a reference gets these floats."""
    return wider(np.dtype(np.float32) if dtype.name in STORAGE_NAMES else dtype)
