"""How large a kernel's indices can get, in terms that the host can evaluate before the launch."""

from crosswarp.tir.bounds import Facts
from crosswarp.tir.construct import const, maximum, minimum
from crosswarp.tir.dtype import INT64
from crosswarp.tir.expr import BLOCK_IDX, Binary, Cast, Choice, Const, Expr
from crosswarp.tir.polynomial import is_index
from crosswarp.tir.stmt import For, Kernel, Let
from crosswarp.tir.visit import walk_stmts


class Magnitudes:
    def __init__(self, kernel: Kernel) -> None:
        self._facts = Facts.of(kernel)
        self._scalars = frozenset(kernel.scalars)
        self._known: dict[Expr, Expr] = {}
        self._above: dict[Expr, Expr] = {}
        for var in filter(is_index, kernel.scalars):
            wide = var.astype(INT64)
            self._known[var] = wide if var in kernel.sizes else maximum(wide, 0 - wide)
        for var, extent in zip(BLOCK_IDX, kernel.grid, strict=True):
            self._known[var] = extent.astype(INT64) - 1
        for stmt in walk_stmts(kernel.body):
            match stmt:
                case For(var, extent):
                    self._known[var] = maximum(self.above(extent) - 1, 0)
                case Let(var, value) if value.dtype.is_integer and value.dtype.lanes == 1:
                    self._known[var], self._above[var] = self.of(value), self.above(value)

    def of(self, expr: Expr) -> Expr:
        """An int64 in the kernel's scalars that the integer's absolute value never passes."""
        if expr not in self._known:
            self._known[expr] = self._derive(expr)
        return self._known[expr]

    def above(self, expr: Expr) -> Expr:
        """As `of`, but the integer may lie any way below zero, as the extent of a last tile may seem to."""
        if expr not in self._above:
            self._above[expr] = self._derive_above(expr)
        return self._above[expr]

    def _derive_above(self, expr: Expr) -> Expr:
        match expr:
            case Binary("min", a, b):
                return minimum(self.above(a), self.above(b))
            case Binary("add", a, b) if is_index(expr):
                return self.above(a) + self.above(b)
            case Binary("mul", a, Const(factor)) if is_index(expr) and factor > 0:
                return self.above(a) * factor
            case Binary("floordiv" | "truncdiv", a, Const(divisor)) if divisor > 0:
                return self.above(a) // divisor
        return self.of(expr)

    def _derive(self, expr: Expr) -> Expr:
        if is_index(expr):
            match expr:
                case Binary("add" | "sub" | "or" | "xor", a, b):
                    return self.of(a) + self.of(b)
                case Binary("mul", a, b):
                    return self.of(a) * self.of(b)
                case Binary("floordiv" | "truncdiv", a, b) if b.variables <= self._scalars and not b.reads_memory:
                    return self.of(a) // maximum(maximum(b, 0 - b), 1).astype(INT64) + 1
                case Binary("floordiv" | "truncdiv" | "shr", a) | Cast(a):
                    return self.of(a)
                case Binary("floormod" | "truncmod", _, b):
                    return self.of(b)
                case Binary("min", a, b) if min(self._facts.bounds(a)[0], self._facts.bounds(b)[0]) >= 0:
                    return minimum(self.of(a), self.of(b))
                case Binary("min" | "max", a, b) | Choice(_, a, b):
                    return maximum(self.of(a), self.of(b))
        low, high = self._facts.bounds(expr)
        return const(min(max(-low, high), INT64.limits[1]), INT64)
