"""Cut vectors into pieces of the widths that the language has, and into lanes where it cannot compute with them.

B[ramp(i, 1, 6)] = A[ramp(i, 2, 6)]    ->    B[ramp(i, 1, 4)] = pack(A[i], A[i + 2], A[i + 4], A[i + 6])
                                             B[ramp(i + 4, 1, 2)] = pack(A[i + 8], A[i + 10])
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from crosswarp.passes.context import Context
from crosswarp.passes.legalize.accesses import contiguous, is_contiguous, position, store_at_once
from crosswarp.target.language import Language
from crosswarp.tir.construct import broadcast, const, lane, refold
from crosswarp.tir.expr import Broadcast, Const, Expr, IfThenElse, Index, Lane, Load, Pack, Ramp, Var
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import Kernel, Let, Shuffle, Stmt, Store, seq
from crosswarp.tir.visit import map_own_exprs, rebuild, rewrite_stmts


def split_vectors(kernel: Kernel, context: Context) -> Kernel:
    return replace(kernel, body=rewrite_stmts(kernel.body, _Splitter(context.language).stmt))


@cache
def _spans(lanes: int, widths: tuple[int, ...]) -> tuple[range, ...]:
    """The lanes of each piece, the widest first."""
    spans: list[range] = []
    start = 0
    while start < lanes:
        width = max((width for width in widths if width <= lanes - start), default=1)
        spans.append(range(start, start + width))
        start += width
    return tuple(spans)


def pack(elements: Sequence[Expr]) -> Expr:
    first = elements[0]
    if all(element is first for element in elements):
        return broadcast(first, len(elements))
    if (
        isinstance(first, Lane)
        and first.vector.dtype.lanes == len(elements)
        and all(element is Lane(first.vector, number) for number, element in enumerate(elements))
    ):
        return first.vector
    return Pack(tuple(elements))


class _Splitter:
    def __init__(self, language: Language) -> None:
        self._widths = language.vector_lanes
        self._computes = language.vector_arithmetic
        self._scalars: dict[Expr, Expr] = {}
        self._pieces: dict[tuple[Expr, range], Expr] = {}
        self._lanes: dict[tuple[Expr, int], Expr] = {}

    def stmt(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Let(var, value) if var.dtype.lanes > 1:
                return self._let(var, value)
            case Shuffle(var, value, source) if var.dtype.lanes > 1:
                return Shuffle(var, self.piece(value, range(var.dtype.lanes)), self.scalar(source))
            case Store(buffer, (index,), value) if index.dtype.lanes > 1:
                if is_contiguous(index):
                    spans = self._spans(index)
                    indices = [contiguous(self.lane(index, span.start), len(span)) for span in spans]
                    return store_at_once(buffer, indices, [self.piece(value, span) for span in spans], distinct=True)
                numbers = range(index.dtype.lanes)
                distinct = isinstance(index, Ramp) and isinstance(index.stride, Const) and index.stride.value != 0
                indices = [self.lane(index, number) for number in numbers]
                return store_at_once(buffer, indices, [self._extract(value, number) for number in numbers], distinct)
        return map_own_exprs(stmt, self.scalar)

    def _let(self, var: Var, value: Expr) -> Stmt:
        lets: list[Stmt] = []

        def named(part: Expr) -> Expr:
            if isinstance(part, Const | Var):
                return part
            name = (Index if is_index(part) else Var)(var.name, part.dtype)
            lets.append(Let(name, part))
            return name

        for span in self._spans(value):
            if self._computes or self._moves_whole(value):
                self._pieces[var, span] = named(self.piece(value, span))
            else:
                self._pieces[var, span] = pack([named(self.lane(value, number)) for number in span])
        return seq(lets)

    def _spans(self, vector: Expr) -> tuple[range, ...]:
        return _spans(vector.dtype.lanes, self._widths)

    def _moves_whole(self, vector: Expr) -> bool:
        match vector:
            case Load(_, (index,)):
                return is_contiguous(index)
            case IfThenElse():
                return self._computes or not vector.dtype.is_bool
        return isinstance(vector, Var)

    def scalar(self, expr: Expr) -> Expr:
        """A scalar, with the vectors inside it cut."""
        result = self._scalars.get(expr)
        if result is None:
            if isinstance(expr, Lane):
                result = self._extract(expr.vector, expr.lane)
            else:
                # Only `dot4` takes vectors and gives a scalar.
                result = rebuild(expr, lambda child: self.piece(child, range(child.dtype.lanes)))
            self._scalars[expr] = result
        return result

    def piece(self, expr: Expr, span: range) -> Expr:
        """Some lanes of a vector, as one value. A scalar stays whole."""
        if expr.dtype.lanes == 1:
            return self.scalar(expr)
        result = self._pieces.get((expr, span))
        if result is None:
            result = self._pieces[expr, span] = self._cut(expr, span)
        return result

    def _cut(self, vector: Expr, span: range) -> Expr:
        match vector:
            case Load(buffer, (index,)) if is_contiguous(index):
                return Load(buffer, (contiguous(self.lane(index, span.start), len(span)),))
            case Ramp(base, stride) if self._computes and len(span) > 1 and base.variables | stride.variables:
                steps = Pack(tuple(const(number, base.dtype) for number in span))
                scale = self.scalar(stride)
                return self.scalar(base) + (steps if scale is const(1, scale.dtype) else steps * scale)
            case Load() | Ramp() | Broadcast() | Pack():
                pass
            case _ if self._computes or self._moves_whole(vector):
                return refold(vector, [self.piece(child, span) for child in vector.children])
        return pack([self.lane(vector, number) for number in span])

    def _extract(self, vector: Expr, number: int) -> Expr:
        """One lane, taken from the piece that holds it."""
        if not (self._computes or self._moves_whole(vector)) or isinstance(vector, Ramp):
            return self.lane(vector, number)
        span = next(span for span in self._spans(vector) if number in span)
        piece = self.piece(vector, span)
        return piece if len(span) == 1 else lane(piece, number - span.start)

    def lane(self, expr: Expr, number: int) -> Expr:
        """One lane, computed by itself. A scalar stays whole."""
        if expr.dtype.lanes == 1:
            return self.scalar(expr)
        result = self._lanes.get((expr, number))
        if result is None:
            if isinstance(expr, Ramp | Broadcast | Pack):
                result = self.scalar(position(expr, number))
            elif self._moves_whole(expr):
                result = self._extract(expr, number)
            else:
                result = refold(expr, [self.lane(child, number) for child in expr.children])
            self._lanes[expr, number] = result
        return result
