"""Operators that move elements."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from crosswarp import ops
from crosswarp.te import Tensor
from crosswarp_suites.onnx_import.operators.values import Converter, Known, counting, integers, shape_of


def _reshape(x: Tensor, shape: Known, *, allowzero: int = 0) -> Tensor:
    return ops.reshape(x, [size if size or allowzero else x.shape[axis] for axis, size in enumerate(integers(shape))])


def _flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    return ops.reshape(x, [math.prod(shape_of(x)[:axis]), math.prod(shape_of(x)[axis:])])


def _squeeze(x: Tensor, axes: Known | None = None) -> Tensor:
    return ops.squeeze(x, None if axes is None else integers(axes))


def _unsqueeze(x: Tensor, axes: Known) -> Tensor:
    return ops.expand_dims(x, integers(axes))


def _expand(x: Tensor, shape: Known) -> Tensor:
    return ops.broadcast_to(x, np.broadcast_shapes(shape_of(x), integers(shape)))


def _tile(x: Tensor, repeats: Known) -> Tensor:
    return ops.tile(x, integers(repeats))


def _slice(x: Tensor, starts: Known, ends: Known, axes: Known | None = None, steps: Known | None = None) -> Tensor:
    strides, along = (None if each is None else integers(each) for each in (steps, axes))
    return ops.strided_slice(x, integers(starts), integers(ends), strides, along)


def _split(x: Tensor, split: Known | None = None, *, axis: int = 0, num_outputs: int) -> list[Tensor]:
    sizes = [math.ceil(shape_of(x)[axis] / num_outputs)] * num_outputs if split is None else integers(split)
    return ops.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def _pad(
    x: Tensor, pads: Known, value: Tensor | None = None, axes: Known | None = None, *, mode: str = "constant"
) -> Tensor:
    widths = [[0, 0]] * x.ndim
    for axis, pair in zip(range(x.ndim) if axes is None else integers(axes), pads.reshape(2, -1).T, strict=True):
        widths[axis] = integers(pair)
    if mode == "constant":
        return ops.pad(x, widths, mode, 0 if value is None else value)
    # What is cropped is gone before the rest is mirrored or wrapped.
    return ops.pad(ops.pad(x, np.minimum(widths, 0).tolist()), np.maximum(widths, 0).tolist(), mode)


def _center_crop_pad(x: Tensor, shape: Known, *, axes: Sequence[int] | None = None) -> Tensor:
    widths = [(0, 0)] * x.ndim
    for axis, size in zip(axes or range(x.ndim), integers(shape), strict=True):
        growth = size - shape_of(x)[axis]
        before = math.trunc(growth / 2)
        widths[axis] = before, growth - before
    return ops.pad(x, widths)


def _reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0) -> Tensor:
    time = counting(shape_of(x)[time_axis], x.ndim - 1 - time_axis)
    last = ops.subtract(ops.expand_dims(lengths, [axis for axis in range(x.ndim) if axis != batch_axis]), 1)
    return ops.take_along_axis(x, ops.where(ops.less_equal(time, last), ops.subtract(last, time), time), time_axis)


def _triangle(x: Tensor, k: Known | None = None, *, upper: int = 1) -> Tensor:
    return (ops.triu if upper else ops.tril)(x, 0 if k is None else k.item())


def _permuted(x: Tensor, parts: Sequence[int], order: Sequence[int], shape: Sequence[int]) -> Tensor:
    return ops.reshape(ops.transpose(ops.reshape(x, parts), order), shape)


def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = shape_of(x), blocksize
    if mode == "DCR":
        return _permuted(x, (n, b, b, -1, h, w), (0, 3, 4, 1, 5, 2), (n, c // b**2, h * b, w * b))
    return _permuted(x, (n, -1, b, b, h, w), (0, 1, 4, 2, 5, 3), (n, c // b**2, h * b, w * b))


def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = shape_of(x), blocksize
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    return _permuted(x, (n, c, h // b, b, w // b, b), order, (n, -1, h // b, w // b))


def _gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    ends = [None if each == axis % x.ndim else size for each, size in enumerate(shape_of(indices))]
    return ops.take_along_axis(ops.strided_slice(x, [0] * x.ndim, ends), indices, axis)


def _one_hot(indices: Tensor, depth: Known, values: Tensor, *, axis: int = -1) -> Tensor:
    whole = ops.astype(indices, "int32") if indices.dtype.is_float else indices
    return ops.take(values, ops.one_hot(whole, int(depth.item()), axis, "int32"))


CONVERTERS: dict[str, Converter] = {
    "CenterCropPad": _center_crop_pad,
    "Concat": lambda *parts, axis: ops.concatenate(parts, axis),
    "DepthToSpace": _depth_to_space,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": lambda x, indices, *, axis=0: ops.take(x, indices, axis),
    "GatherElements": _gather_elements,
    "GatherND": ops.gather_nd,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Reshape": _reshape,
    "ReverseSequence": _reverse_sequence,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _split,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": lambda x, *, perm=None: ops.transpose(x, perm),
    "Trilu": _triangle,
    "Unsqueeze": _unsqueeze,
}
