"""Operators that read an image between its elements."""

import math
from collections.abc import Sequence
from fractions import Fraction

from crosswarp import ops, te
from crosswarp.te import Tensor
from crosswarp.tir import Expr
from crosswarp_suites.onnx_import.operators.values import Converter, Known, computed, counting, integers, shape_of

_HALF = Fraction(1, 2)
_ROUNDINGS = {"round_prefer_floor": "half_down", "round_prefer_ceil": "half_up", "floor": "down", "ceil": "up"}
_ALIGNMENTS = {"align_corners": "corners", "tf_crop_and_resize": "corners", "asymmetric": "asymmetric"}


def _fractions(values: Known) -> list[Fraction]:
    return [*map(Fraction, values.tolist())]


def _sizes_and_scales(
    lengths: Sequence[int], scales: Known | None, sizes: Known | None, policy: str
) -> list[tuple[int, Fraction]]:
    if sizes is None:
        assert scales is not None
        return [(math.floor(n * scale), scale) for n, scale in zip(lengths, _fractions(scales), strict=True)]
    ratios = [Fraction(size, n) for size, n in zip(integers(sizes), lengths, strict=True)]
    if policy != "stretch":
        ratios = [(min if policy == "not_larger" else max)(ratios)] * len(ratios)
    return [(math.floor(n * ratio + _HALF), ratio) for n, ratio in zip(lengths, ratios, strict=True)]


def _span(mode: str, length: int, size: int, scale: Fraction, crop: Sequence[Fraction]) -> tuple[Fraction, Fraction]:
    """The part of an axis that the result covers."""
    covered = size / scale
    if mode == "tf_crop_and_resize":
        first, last = (each * (length - 1) for each in (crop if size > 1 else [(crop[0] + crop[1]) / 2] * 2))
        return first, last + 1
    if mode == "half_pixel_symmetric":
        return (length - covered) / 2, (length + covered) / 2
    if mode == "pytorch_half_pixel" and size == 1:
        return Fraction(0), Fraction(1)
    return Fraction(0), Fraction(length) if mode == "align_corners" else covered


def _resize(
    x: Tensor,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    *,
    mode: str = "nearest",
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "round_prefer_floor",
    antialias: int = 0,
    exclude_outside: int = 0,
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0.0,
) -> Tensor:
    along, placing = axes or range(x.ndim), coordinate_transformation_mode
    lengths = [shape_of(x)[axis] for axis in along]
    targets = _sizes_and_scales(lengths, scales, sizes, keep_aspect_ratio_policy)
    corners = [] if roi is None else _fractions(roi)
    spans = [_span(placing, n, *targets[i], corners[i :: len(along)]) for i, n in enumerate(lengths)]
    y = ops.resize(
        x,
        [size for size, _ in targets],
        mode,
        along,
        _ALIGNMENTS.get(placing, "half_pixel"),
        [None if span[0] == 0 and span[1] == n else span for span, n in zip(spans, lengths, strict=True)],
        bool(antialias),
        bool(exclude_outside),
        _ROUNDINGS[nearest_mode],
        cubic_coeff_a,
    )
    if placing == "tf_crop_and_resize":
        for axis, n, (size, _), (start, stop) in zip(along, lengths, targets, spans, strict=True):
            inside = [i for i in range(size) if 0 <= start + i * (stop - 1 - start) / max(size - 1, 1) <= n - 1]
            at = counting(size, x.ndim - 1 - axis % x.ndim)
            within = ops.equal(at, ops.clip(at, min(inside, default=-1), max(inside, default=-1)))
            y = ops.where(within, y, extrapolation_value)
    return y


def _upsample(x: Tensor, scales: Known, *, mode: str = "nearest") -> Tensor:
    return _resize(x, None, scales, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def _grid_sample(
    x: Tensor, grid: Tensor, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Tensor:
    return ops.grid_sample(x, grid, mode, padding_mode, bool(align_corners))


def _affine_grid(theta: Tensor, size: Known, *, align_corners: int = 0) -> Tensor:
    space = integers(size)[2:]

    def coordinate(batch: Expr, *at: Expr) -> Expr:
        total = theta(batch, at[-1], len(space))
        for column, (i, n) in enumerate(zip(at[-2::-1], space[::-1], strict=True)):
            unit = te.const(max(n - 1, 1) if align_corners else n, theta.dtype)
            total += theta(batch, at[-1], column) * ((2 * i - (n - 1 or align_corners)).astype(theta.dtype) / unit)
        return total

    return computed("grid", (shape_of(theta)[0], *space, len(space)), coordinate)


CONVERTERS: dict[str, Converter] = {
    "AffineGrid": _affine_grid,
    "GridSample": _grid_sample,
    "Resize": _resize,
    "Upsample": _upsample,
}
