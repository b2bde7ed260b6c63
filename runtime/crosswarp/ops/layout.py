"""Operators that move elements to places known from the shapes alone."""

import itertools
from collections.abc import Callable, Sequence
from numbers import Integral

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.shapes import (
    Axes,
    Extent,
    Position,
    Shape,
    axes_of,
    axis_of,
    broadcast_read,
    check_broadcasts_to,
    check_one_type,
    check_tensor,
    count,
    define,
    is_negative,
    ravel,
    replaced,
    same_shape,
    same_size,
    size_of,
    unravel,
    whole_numbers,
)
from crosswarp.tir.construct import all_of, ceildiv, select
from crosswarp.tir.expr import ONE, ZERO, Const, Expr
from crosswarp.tir.ir_builder import as_shape, as_tuple


def transpose(x: te.Tensor, axes: Sequence[int] | None = None) -> te.Tensor:
    """Axis `i` of the result is `axes[i]` of `x`. By default the order is reversed."""
    check_tensor("transpose", x)
    order = tuple(reversed(range(x.ndim))) if axes is None else axes_of("transpose", axes, x.ndim)
    if len(order) != x.ndim:
        raise ArgumentError(f"transpose takes each axis of `{x!r}` once, not {axes}")
    shape = [x.shape[axis] for axis in order]
    return define("transpose", shape, lambda at: x(*(at[order.index(axis)] for axis in range(x.ndim))))


def swapaxes(x: te.Tensor, first: int, second: int) -> te.Tensor:
    """Exchanges two axes."""
    check_tensor("swapaxes", x)
    a, b = (axis_of("swapaxes", axis, x.ndim) for axis in (first, second))
    return transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def _quotient(shape: Shape, divisors: Sequence[Expr]) -> Expr:
    """Cancels equal extents first, since a symbolic one may be zero."""
    remaining = dict(enumerate(map(size_of, shape)))
    others = []
    for divisor in divisors:
        twin = next((axis for axis, extent in remaining.items() if extent is divisor), None)
        if twin is None:
            others.append(divisor)
        else:
            del remaining[twin]
    return size_of(count(remaining.values()) // count(others))


def reshape(x: te.Tensor, shape: Extent | Sequence[Extent]) -> te.Tensor:
    """The same elements in row-major order. One extent may be -1, and then follows from the others."""
    check_tensor("reshape", x)
    new = [size_of(extent) for extent in as_tuple(shape)]
    unknown = [axis for axis, extent in enumerate(new) if is_negative(extent)]
    if len(unknown) == 1 and new[unknown[0]] is te.const(-1):
        others = replaced(new, unknown[0])
        if count(others) is not ZERO:
            new[unknown[0]] = _quotient(x.shape, others)
    if any(map(is_negative, new)) or not same_size(count(as_shape(new, "reshape")), count(x.shape)):
        raise ArgumentError(f"reshape cannot put the {count(x.shape)} elements of `{x!r}` in the shape {shape}")

    # Axes that end at the same element need no division between them.
    starts = {count(x.shape[:axis]): axis for axis in range(x.ndim)}
    cuts = {starts[size]: axis for axis in range(1, len(new)) if (size := count(new[:axis])) in starts}
    bounds = [(0, 0), *(cuts.items() if count(new) is not ZERO else ()), (x.ndim, len(new))]

    def element(at: Position) -> Expr:
        groups = itertools.pairwise(bounds)
        return x(*(i for (a, p), (b, q) in groups for i in unravel(ravel(at[p:q], new[p:q]), x.shape[a:b])))

    return define("reshape", new, element)


def squeeze(x: te.Tensor, axis: Axes = None) -> te.Tensor:
    """Drops axes of extent 1: those given, or all."""
    check_tensor("squeeze", x)
    ones = {each for each, extent in enumerate(x.shape) if same_size(extent, 1)}
    dropped = ones if axis is None else set(axes_of("squeeze", axis, x.ndim))
    if not dropped <= ones:
        raise ArgumentError(f"squeeze drops axes of extent 1, unlike axis {min(dropped - ones)} of `{x!r}`")
    return reshape(x, [extent for each, extent in enumerate(x.shape) if each not in dropped])


def expand_dims(x: te.Tensor, axis: int | Sequence[int]) -> te.Tensor:
    """Adds axes of extent 1, at these places in the result."""
    check_tensor("expand_dims", x)
    rank, old = x.ndim + len(as_tuple(axis)), iter(x.shape)
    added = axes_of("expand_dims", axis, rank)
    return reshape(x, [ONE if each in added else next(old) for each in range(rank)])


def broadcast_to(x: te.Tensor, shape: Extent | Sequence[Extent]) -> te.Tensor:
    """Repeats `x` along new leading axes and along those of extent 1."""
    check_tensor("broadcast_to", x)
    new = tuple(map(size_of, as_tuple(shape)))
    check_broadcasts_to("broadcast_to", x, new)
    return define("broadcast_to", new, lambda at: broadcast_read(x, at))


def _check_several(who: str, tensors: Sequence[te.Tensor]) -> None:
    if not isinstance(tensors, Sequence) or not tensors:
        raise ArgumentError(f"{who} takes a list of at least one tensor, not {tensors!r}")
    for tensor in tensors:
        check_tensor(who, tensor)
    check_one_type(who, *tensors)


def concatenate(tensors: Sequence[te.Tensor], axis: int = 0) -> te.Tensor:
    """Joins tensors along an axis that they have."""
    _check_several("concatenate", tensors)
    first = tensors[0]
    along = axis_of("concatenate", axis, first.ndim)
    for tensor in tensors:
        if tensor.ndim != first.ndim or not same_shape(replaced(tensor.shape, along), replaced(first.shape, along)):
            raise ArgumentError(f"`{first!r}` and `{tensor!r}` differ off axis {axis}, so they cannot be joined")
    return _joined([tensor for tensor in tensors if tensor.shape[along] is not ZERO] or [first], along)


def _joined(parts: Sequence[te.Tensor], axis: int) -> te.Tensor:
    """In halves, so that a schedule can store some where one kernel may not have so many buffers."""
    if len(parts) == 1:
        return define("concatenate", parts[0].shape, lambda at: parts[0](*at))
    a, b = _joined(parts[: len(parts) // 2], axis), _joined(parts[len(parts) // 2 :], axis)
    seam = a.shape[axis]

    def element(at: Position) -> Expr:
        return te.if_then_else(at[axis] < seam, a(*at), b(*replaced(at, axis, at[axis] - seam)))

    return define("concatenate", replaced(a.shape, axis, seam + b.shape[axis]), element)


def stack(tensors: Sequence[te.Tensor], axis: int = 0) -> te.Tensor:
    """Joins tensors along a new axis."""
    _check_several("stack", tensors)
    return concatenate([expand_dims(tensor, axis) for tensor in tensors], axis)


def _clamped(bound: Extent | None, extent: Expr, default: Expr, low: int) -> Expr:
    """As Python reads the bound of a slice. Going backwards, `low` is -1."""
    if bound is None:
        return default
    if isinstance(bound, Integral) and abs(int(bound)) >= extent.dtype.limits[1]:
        return size_of(extent + low if int(bound) > 0 else low)
    index = size_of(bound)
    # Each minimum is of two sizes, so a huge bound does not make the positions look huge.
    from_end = extent + low - te.min(low - index, extent)
    return size_of(from_end if is_negative(index) else te.min(index - low, extent) + low)


def strided_slice(
    x: te.Tensor,
    begin: Sequence[Extent | None],
    end: Sequence[Extent | None],
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
) -> te.Tensor:
    """`x[begin:end:stride]` along each of `axes`, by default the first ones. Bounds mean what they mean in Python."""
    check_tensor("strided_slice", x)
    begins, ends = as_tuple(begin), as_tuple(end)
    steps = (1,) * len(begins) if strides is None else as_tuple(strides)
    sliced = axes_of("strided_slice", range(len(begins)) if axes is None else axes, x.ndim)
    if not len(begins) == len(ends) == len(steps) == len(sliced):
        raise ArgumentError(f"strided_slice takes lists of one length, not {begin}, {end}, {strides} and {axes}")
    if not all(isinstance(step, Integral) and step for step in steps):
        raise ArgumentError(f"the strides of strided_slice are whole numbers other than 0, not {strides}")
    shape, walks = list(x.shape), [(te.const(0), 1)] * x.ndim
    for axis, first, last, given in zip(sliced, begins, ends, steps, strict=True):
        extent, step = x.shape[axis], max(min(int(given), 2**30), -(2**30))
        if step > 0:
            start, stop = _clamped(first, extent, ZERO, 0), _clamped(last, extent, extent, 0)
        else:
            start, stop = _clamped(first, extent, extent - 1, -1), _clamped(last, extent, te.const(-1), -1)
        shape[axis] = ceildiv(te.max(stop - start if step > 0 else start - stop, 0), abs(step))
        walks[axis] = start, step
    return define("slice", shape, lambda at: x(*(start + i * step for i, (start, step) in zip(at, walks, strict=True))))


def split(x: te.Tensor, indices_or_sections: int | Sequence[Extent], axis: int = 0) -> list[te.Tensor]:
    """That many equal parts, or the parts between those positions."""
    check_tensor("split", x)
    extent = x.shape[axis_of("split", axis, x.ndim)]
    if isinstance(indices_or_sections, Sequence):
        cuts: list[Extent] = list(indices_or_sections)
    else:
        (sections,) = whole_numbers("split", "number of sections", indices_or_sections, 1, 1)
        if not same_size(extent % sections, 0):
            raise ArgumentError(f"split cannot cut axis {axis} of `{x!r}` in {sections} equal parts; give positions")
        cuts = [size_of(extent // sections) * part for part in range(1, sections)]
    return [strided_slice(x, [start], [stop], axes=[axis]) for start, stop in itertools.pairwise([None, *cuts, None])]


def _remapped(name: str, x: te.Tensor, shape: Sequence[Extent], source: Callable[[int, Expr], Expr]) -> te.Tensor:
    """Each axis has its own map from a position in the result to one in `x`."""
    return define(name, shape, lambda at: x(*itertools.starmap(source, enumerate(at))))


def flip(x: te.Tensor, axis: Axes = None) -> te.Tensor:
    """Reverses these axes, or all."""
    check_tensor("flip", x)
    flipped = axes_of("flip", axis, x.ndim)
    return _remapped("flip", x, x.shape, lambda each, i: x.shape[each] - 1 - i if each in flipped else i)


def roll(x: te.Tensor, shift: int, axis: int) -> te.Tensor:
    """Moves elements on by `shift`. Those that leave at one end come back at the other."""
    check_tensor("roll", x)
    along = axis_of("roll", axis, x.ndim)
    return _remapped("roll", x, x.shape, lambda each, i: (i - shift) % x.shape[each] if each == along else i)


def tile(x: te.Tensor, reps: int | Sequence[int]) -> te.Tensor:
    """Copies of the whole of `x`, side by side."""
    check_tensor("tile", x)
    given = whole_numbers("tile", "reps", reps, len(as_tuple(reps)), 0)
    source = expand_dims(x, range(len(given) - x.ndim)) if len(given) > x.ndim else x
    copies = (1,) * (source.ndim - len(given)) + given
    shape = [extent * times for extent, times in zip(source.shape, copies, strict=True)]
    return _remapped("tile", source, shape, lambda each, i: i % source.shape[each] if copies[each] > 1 else i)


def repeat(x: te.Tensor, repeats: int, axis: int) -> te.Tensor:
    """Copies of each element, side by side."""
    check_tensor("repeat", x)
    along, (times,) = axis_of("repeat", axis, x.ndim), whole_numbers("repeat", "repeats", repeats, 1, 0)
    shape = replaced(x.shape, along, x.shape[along] * times)
    return _remapped("repeat", x, shape, lambda each, i: i // max(times, 1) if each == along else i)


def _mirrored(i: Expr, period: Expr, last: Expr) -> Expr:
    return te.min(i % period, last - i % period)


_PAD_SOURCES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "edge": lambda i, n: te.max(te.min(i, n - 1), 0),
    "wrap": lambda i, n: i % n,
    "reflect": lambda i, n: _mirrored(i, te.max(2 * n - 2, 1), 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, 2 * n, 2 * n - 1),
}

Widths = int | Sequence[int] | Sequence[Sequence[int]]


def _pad_widths(x: te.Tensor, given: Widths) -> list[tuple[int, ...]]:
    rows = as_tuple(given)
    pairs = rows if not rows or isinstance(rows[0], Sequence) else [rows * 2 if len(rows) == 1 else rows]
    if len(pairs) not in (1, x.ndim):
        raise ArgumentError(f"pad takes a pair (before, after) for each axis of `{x!r}`, or one for all, not {given}")
    return [whole_numbers("pad", "width", pair, 2, -(2**31)) for pair in pairs] * (x.ndim if len(pairs) == 1 else 1)


def pad(x: te.Tensor, pad_width: Widths, mode: str = "constant", constant_values: float | te.Tensor = 0) -> te.Tensor:
    """The modes are constant, edge, reflect, symmetric and wrap. A negative width crops."""
    check_tensor("pad", x)
    if mode != "constant" and mode not in _PAD_SOURCES:
        raise ArgumentError(f"pad has no mode {mode!r}; the modes are constant, {', '.join(_PAD_SOURCES)}")
    widths = _pad_widths(x, pad_width)
    shape = [extent + before + after for extent, (before, after) in zip(x.shape, widths, strict=True)]
    grown = [axis for axis, pair in enumerate(widths) if max(pair) > 0]
    if any(map(is_negative, shape)):
        raise ArgumentError(f"pad cannot crop {pad_width} from `{x!r}`, which is smaller")
    if mode != "constant" and any(x.shape[axis] is ZERO for axis in grown):
        raise ArgumentError(f"pad cannot extend an empty axis of `{x!r}` in mode {mode!r}")
    if isinstance(constant_values, te.Tensor):
        check_broadcasts_to("pad", constant_values, tuple(shape))
    shape = [te.max(extent, 0) if min(pair) < 0 else extent for extent, pair in zip(shape, widths, strict=True)]

    def element(at: Position) -> Expr:
        source = [i - before for i, (before, _) in zip(at, widths, strict=True)]
        if mode == "constant":
            inside = all_of((source[axis] >= 0) & (source[axis] < x.shape[axis]) for axis in grown)
        else:
            inside = all_of(x.shape[axis] > 0 for axis in grown if not isinstance(x.shape[axis], Const))
            source = [_PAD_SOURCES[mode](i, x.shape[axis]) if axis in grown else i for axis, i in enumerate(source)]
        if isinstance(constant_values, te.Tensor):
            return te.if_then_else(inside, x(*source), broadcast_read(constant_values, at).astype(x.dtype))
        return te.if_then_else(inside, x(*source), te.const(constant_values, x.dtype))

    return define("pad", shape, element)


def _triangle(name: str, x: te.Tensor, k: Extent, keeps: Callable[[Expr], Expr]) -> te.Tensor:
    check_tensor(name, x, least_rank=2)
    return define(name, x.shape, lambda at: select(keeps(at[-1] - at[-2] - k), x(*at), te.const(0, x.dtype)))


def tril(x: te.Tensor, k: Extent = 0) -> te.Tensor:
    """Zeros above diagonal `k` of the last two axes."""
    return _triangle("tril", x, k, lambda offset: offset <= 0)


def triu(x: te.Tensor, k: Extent = 0) -> te.Tensor:
    """Zeros below diagonal `k` of the last two axes."""
    return _triangle("triu", x, k, lambda offset: offset >= 0)
