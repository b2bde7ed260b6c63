"""TIR as text for people, in the manner of Python."""

from collections.abc import Iterable, Iterator

from crosswarp.tir.buffer import Buffer
from crosswarp.tir.expr import Binary, Broadcast, Call, Cast, Compare, Const, Expr, IfThenElse, Lane, Load, Ramp, Var
from crosswarp.tir.names import Names
from crosswarp.tir.recursion import deep_recursion
from crosswarp.tir.stmt import (
    NOTHING,
    Allocate,
    AllReduce,
    Atomic,
    Barrier,
    Fence,
    For,
    If,
    Instruction,
    Kernel,
    Launch,
    Let,
    LibraryCall,
    Pragma,
    PrimFunc,
    Require,
    Seq,
    Shuffle,
    Stmt,
    Store,
    Subgroup,
    While,
    Window,
)

_INFIX = {
    "or": ("|", 2),
    "xor": ("^", 3),
    "and": ("&", 4),
    "shl": ("<<", 5),
    "shr": (">>", 5),
    "add": ("+", 6),
    "sub": ("-", 6),
    "mul": ("*", 7),
    "div": ("/", 7),
    "floordiv": ("//", 7),
    "floormod": ("%", 7),
}
_COMPARISON = 1
_ATOM = 9


@deep_recursion()
def format_expr(expr: Expr) -> str:
    return _Printer().expr(expr)


@deep_recursion()
def format_node(node: object) -> str:
    printer = _Printer()
    if isinstance(node, Stmt):
        return "\n".join(printer.lines(node))
    if isinstance(node, Kernel):
        return "\n".join(printer.lines(Launch(node)))
    assert isinstance(node, PrimFunc)
    params = (printer.declare(p) if isinstance(p, Buffer) else f"{printer.name(p)}: {p.dtype}" for p in node.params)
    return "\n".join(printer.block(f"def {node.name}({', '.join(params)})", node.body))


class _Printer:
    def __init__(self) -> None:
        self._names = Names()

    def name(self, thing: Var | Buffer) -> str:
        return self._names.of(thing.storage if isinstance(thing, Buffer) else thing, thing.name)

    def declare(self, buffer: Buffer) -> str:
        return f"{self.name(buffer)}: {buffer.dtype}[{self.exprs(buffer.shape)}]"

    def exprs(self, exprs: Iterable[Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def expr(self, expr: Expr, context: int = 0) -> str:
        text, strength = self._spell(expr)
        return f"({text})" if strength < context else text

    def _spell(self, expr: Expr) -> tuple[str, int]:
        match expr:
            case Binary(op, a, b) if op in _INFIX:
                sign, strength = _INFIX[op]
                return f"{self.expr(a, strength)} {sign} {self.expr(b, strength + 1)}", strength
            case Compare(op, a, b):
                return f"{self.expr(a, _COMPARISON + 1)} {op} {self.expr(b, _COMPARISON + 1)}", _COMPARISON
        return self._atom(expr), _ATOM

    def _atom(self, expr: Expr) -> str:
        match expr:
            case Var():
                return self.name(expr)
            case Const(value, dtype):
                digits = str(dtype.numpy.type(value))
                return digits if dtype in ("bool", "int32", "float32") else f"{dtype}({digits})"
            case Load(buffer, indices):
                return f"{self.name(buffer)}[{self.exprs(indices) or '()'}]"
            case Lane(vector, lane):
                return f"{self.expr(vector, _ATOM)}.lane({lane})"
            case Binary(name) | Call(name):
                return f"{name}({self.exprs(expr.children)})"
            case Cast(value, dtype):
                return f"{dtype}({self.expr(value)})"
            case IfThenElse():
                return f"if_then_else({self.exprs(expr.children)})"
            case Ramp() | Broadcast():
                return f"{type(expr).__name__.lower()}({self.exprs(expr.children)}, {expr.lanes})"
        return f"{type(expr).__name__.lower()}({self.exprs(expr.children)})"

    def block(self, head: str, body: Stmt, preamble: Iterable[str] = ()) -> Iterator[str]:
        yield f"{head}:"
        yield from (f"    {line}" for line in [*preamble, *self.lines(body)] or ["pass"])

    def lines(self, stmt: Stmt) -> Iterator[str]:
        match stmt:
            case Seq(stmts):
                for inner in stmts:
                    yield from self.lines(inner)
            case For(var, extent, body, kind):
                yield from self.block(f"for {self.name(var)} in {kind.value}({self.expr(extent)})", body)
            case If(condition, then, otherwise):
                yield from self.block(f"if {self.expr(condition)}", then)
                if otherwise is not NOTHING:
                    yield from self.block("else", otherwise)
            case While(condition, body):
                yield from self.block(f"while {self.expr(condition)}", body)
            case Allocate(buffer, body):
                yield f"{buffer.scope} {self.declare(buffer)}"
                yield from self.lines(body)
            case Pragma(key, value, body):
                yield from self.block(f"with pragma({key}={value!r})", body)
            case Launch(kernel):
                head = f"launch {kernel.name}(grid=({self.exprs(kernel.grid)}), block={kernel.block})"
                yield from self.block(head, kernel.body, [f"{b.scope} {self.declare(b)}" for b in kernel.allocations])
            case _:
                yield self._line(stmt)

    def _operand(self, operand: Window | Expr) -> str:
        if isinstance(operand, Expr):
            return self.expr(operand)
        shape, strides = self.exprs(operand.shape), self.exprs(operand.strides)
        return f"window({self.expr(operand.start)}, shape=[{shape}], strides=[{strides}])"

    def _line(self, stmt: Stmt) -> str:
        match stmt:
            case Store(buffer, indices, value):
                return f"{self.expr(Load(buffer, indices))} = {self.expr(value)}"
            case Let(var, value):
                return f"{self.name(var)} = {self.expr(value)}"
            case Shuffle(var, value, source):
                return f"{self.name(var)} = shuffle({self.expr(value)}, lane={self.expr(source)})"
            case Atomic(var, op, buffer, indices, operands, scope, order):
                call = f"atomic_{op}({self.exprs([Load(buffer, indices), *operands])}, {scope}, {order})"
                return call if op == "store" else f"{self.name(var)} = {call}"
            case Subgroup(var, op, operands, width, word):
                given = [*map(self.expr, operands), *[f"width={width}"] * bool(width), *[f"word={word}"] * bool(word)]
                return f"{self.name(var)} = subgroup_{op}({', '.join(given)})"
            case Fence(scope, order):
                return f"fence({scope}, {order})"
            case Barrier(scope, fences_global):
                return f"barrier({scope}{', fences_global' if fences_global else ''})"
            case LibraryCall(name, inputs, outputs, options):
                given = [*map(self.name, inputs), *(f"{key}={value!r}" for key, value in options)]
                return f"{', '.join(map(self.name, outputs))} = {name}({', '.join(given)})"
            case Instruction(name, outputs, inputs):
                results, taken = (", ".join(map(self._operand, each)) for each in (outputs, inputs))
                return f"{results} = {name}({taken})" if results else f"{name}({taken})"
            case Require(condition):
                return f"require {self.expr(condition)}"
            case AllReduce(results, reducer, values, axes, predicate):
                return (
                    f"{self.exprs(results)} = allreduce({self.exprs(values)}, by=({self.exprs(reducer.results)}), "
                    f"over=({self.exprs(axes)}), where={self.expr(predicate)})"
                )
        return type(stmt).__name__
