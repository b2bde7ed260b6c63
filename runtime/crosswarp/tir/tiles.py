"""Make products of tiles, and reach the elements of a window."""

import math

from crosswarp.errors import ScheduleError
from crosswarp.tir.buffer import GLOBAL, SHARED
from crosswarp.tir.construct import const
from crosswarp.tir.expr import Const, Expr, Load
from crosswarp.tir.operand import ExprLike
from crosswarp.tir.stmt import MultiplyAccumulate, Window


def offset_of(window: Window, *position: ExprLike) -> Expr:
    """Of an element, from the start of the buffer."""
    indices, shape = window.start.indices, window.buffer.shape
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))] if len(indices) > 1 else [1] * len(indices)
    start = sum((index * step for index, step in zip(indices, steps, strict=True)), const(0))
    return sum((stride * each for stride, each in zip(window.strides, position, strict=True)), start)


def element_of(window: Window, *position: ExprLike) -> Load:
    return Load(window.buffer, (offset_of(window, *position),))


def constants(exprs: tuple[Expr, ...]) -> list[int]:
    """Those that are."""
    return [int(each) for each in exprs if isinstance(each, Const)]


def transposed(window: Window) -> Window:
    return Window(window.start, window.shape[::-1], window.strides[::-1])


def make_product(total: Window, a: Window, b: Window) -> MultiplyAccumulate:
    product = MultiplyAccumulate("multiply_accumulate", (total,), (a, b))
    if mistake := complaint(product):
        raise ScheduleError(mistake)
    return product


def complaint(product: MultiplyAccumulate, may_have_moved: bool = False) -> str | None:
    """What is wrong with it, if anything. Shared memory moves to global where it must outlive a launch."""
    if len(windows := product.windows) != 3:
        return f"multiply_accumulate takes three tiles, not {len(windows)}"
    total, a, b = windows
    for window in windows:
        if mistake := _about_tile(window, may_have_moved):
            return f"multiply_accumulate cannot take `{window.buffer.name}`: {mistake}"
    shapes = [constants(window.shape) for window in windows]
    spelled = [
        f"`{each.buffer.name}` ({each.buffer.dtype}{shape})" for each, shape in zip(windows, shapes, strict=True)
    ]
    cannot = "multiply_accumulate cannot add the product of {1} and {2} to {0}".format(*spelled)
    (rows, columns), (_, depth), _ = shapes
    if shapes[1:] != [[rows, depth], [depth, columns]]:
        return f"{cannot}: it takes [m, k] by [k, n] into [m, n]"
    given, wanted = a.buffer.dtype, total.buffer.dtype
    if given is not b.buffer.dtype or given.is_float != wanted.is_float or wanted.bits < max(given.bits, 16):
        return f"{cannot}: the factors have one type, and the total one of that kind, as wide and of 16 bits or more"
    if total.buffer in (a.buffer, b.buffer):
        return f"{cannot}: the total needs a buffer of its own"
    (near, count), (far, lines) = sorted(zip(constants(total.strides), shapes[0], strict=True))
    if (count > 1 and near == 0) or (lines > 1 and far <= near * (count - 1)):
        return f"{cannot}: the rows or the columns of the total overlap"
    return None


def _about_tile(window: Window, may_have_moved: bool) -> str | None:
    buffer, shape, strides = window.buffer, constants(window.shape), constants(window.strides)
    if buffer.scope != SHARED and not (may_have_moved and buffer.scope == GLOBAL):
        return f"a tile must be in shared memory, and that is {buffer.scope}"
    if buffer.dtype.is_bool or window.start.dtype.lanes > 1:
        return f"a tile holds scalar numbers, not {window.start.dtype}"
    if not len(window.shape) == len(shape) == len(strides) == 2 or min(shape) < 1 or min(strides) < 0:
        return f"a tile has two axes of constant extent and stride, and is not empty, unlike {list(window.shape)}"
    last, size = offset_of(window, shape[0] - 1, shape[1] - 1), buffer.constant_size
    if isinstance(last, Const) and size is not None and last.value >= size:
        return f"a tile of {shape} from `{window.start}` ends past its {size} elements"
    return None
