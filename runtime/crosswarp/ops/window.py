"""The geometry of a window that slides over `[batch, channels, *space]`."""

from collections.abc import Sequence

from crosswarp import te
from crosswarp.errors import ArgumentError
from crosswarp.ops.shapes import Position, Shape, is_negative, size_of, whole_numbers
from crosswarp.tir.construct import all_of, ceildiv
from crosswarp.tir.expr import ONE, Expr

Steps = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]]
"""One width for all sides, or for each axis a width or a pair (before, after)."""


def padding_of(who: str, padding: Padding, rank: int) -> list[tuple[int, ...]]:
    """A pair for each axis."""
    sides = padding if isinstance(padding, Sequence) else [padding] * rank
    if len(sides) != rank or isinstance(padding, str):
        raise ArgumentError(f"the padding of {who} is a width, or {rank} widths or pairs of them, not {padding!r}")
    return [whole_numbers(who, "padding", pair, 2, 0) for pair in sides]


class Window:
    def __init__(
        self,
        who: str,
        x: te.Tensor,
        size: Sequence[int | Expr],
        stride: Steps,
        padding: Padding,
        dilation: Steps,
        ceil_mode: bool = False,
    ) -> None:
        rank = x.ndim - 2
        self._x, self.size = x, tuple(map(size_of, size))
        self._stride = whole_numbers(who, "stride", stride, rank, 1)
        self._dilation = whole_numbers(who, "dilation", dilation, rank, 1)
        self._padding = padding_of(who, padding, rank)
        self._ceil_mode = ceil_mode
        places = []
        for axis, (before, after) in enumerate(self._padding):
            extent, step = x.shape[2 + axis], self._stride[axis]
            room = extent + before + after - (self.size[axis] - 1) * self._dilation[axis] - 1
            if is_negative(room + (step - 1 if ceil_mode else 0)):
                raise ArgumentError(f"the window {self.size} of {who} does not fit in `{x!r}` with padding {padding}")
            # Rounding up adds no window that would start beyond the data.
            last = te.min(ceildiv(room, step), (extent + before - 1) // step) if ceil_mode else room // step
            places.append(size_of(te.max(last + 1, 0)))
        self.places: Shape = tuple(places)
        """How many the window has along each axis of space."""

    def axes(self) -> list[te.IterVar]:
        return [te.reduce_axis((0, extent), name=f"w{axis}") for axis, extent in enumerate(self.size)]

    @property
    def slides_by_rows(self) -> bool:
        """Whether, along the first axis, an offset in the window is the same as a later place of the window."""
        return self._stride[0] == 1 and self.size[0] is not ONE

    @property
    def padded_rows(self) -> Expr:
        """The extent of the first axis, with its padding."""
        return size_of(self._x.shape[2] + sum(self._padding[0]))

    def first_row(self, place: Expr, offset: Expr) -> Expr:
        """The place along the first axis at which the window starts with that element, if it slides by rows."""
        return place + offset * self._dilation[0]

    def _source(self, axis: int, place: Expr, offset: Expr) -> Expr:
        return place * self._stride[axis] + offset * self._dilation[axis] - self._padding[axis][0]

    def read(self, lead: Position, place: Position, offset: Position, outside: Expr) -> Expr:
        """The element of batch and channel `lead` under the window, or `outside` where that is padding."""
        at = [self._source(axis, *pair) for axis, pair in enumerate(zip(place, offset, strict=True))]
        low = [i >= 0 for i, (before, _) in zip(at, self._padding, strict=True) if before]
        sides = zip(at, self._x.shape[2:], self._padding, strict=True)
        high = [i < extent for i, extent, (_, after) in sides if after or self._ceil_mode]
        return te.if_then_else(all_of([*low, *high]), self._x(*lead, *at), outside)

    def covered(self, place: Position, with_padding: bool) -> Expr:
        """How many elements lie under the window."""
        total = te.const(1)
        for axis, (before, after) in enumerate(self._padding):
            start, gap = self._source(axis, place[axis], te.const(0)), self._dilation[axis]
            low, high = (-before, after) if with_padding else (0, 0)
            first = te.max(ceildiv(low - start, gap), 0)
            stop = te.min(ceildiv(self._x.shape[2 + axis] + high - start, gap), self.size[axis])
            total *= te.max(stop - first, 0)
        return total
