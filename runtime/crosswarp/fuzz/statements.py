"""The statements of a drawn kernel. An expression is text that means the same to `tir.ir_builder` and to NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Allocate:
    name: str
    scope: str
    shape: str
    dtype: str = ""
    """Unless it is the kernel's."""


@dataclass(frozen=True, eq=False)
class Let:
    name: str
    value: str


@dataclass(frozen=True, eq=False)
class Store:
    array: str
    index: str
    terms: tuple[str, ...]
    """The value is their sum."""

    @property
    def value(self) -> str:
        return " + ".join(self.terms)


@dataclass(frozen=True, eq=False)
class If:
    condition: str
    body: "Body"
    otherwise: "Body" = ()


@dataclass(frozen=True, eq=False)
class For:
    name: str
    extent: str
    body: "Body"
    kind: str = "serial"


@dataclass(frozen=True, eq=False)
class While:
    condition: str
    body: "Body"


@dataclass(frozen=True, eq=False)
class Atomic:
    name: str
    """For its result, or empty if that is not used."""
    op: str
    array: str
    index: str
    value: str
    expected: str
    dtype: str
    scope: str
    order: str
    form: str = ""
    """An add may be written as a `loop` of compare-exchanges, or take a `ticket`, which it adds to the end of `w`."""


@dataclass(frozen=True, eq=False)
class Fence:
    order: str
    scope: str


@dataclass(frozen=True, eq=False)
class Subgroup:
    name: str
    """For a digest of its result: a float is clamped, and then any result is taken modulo `MODULUS`."""
    op: str
    value: str
    dtype: str
    width: int
    lane: str = "0"
    word: int = 0


@dataclass(frozen=True, eq=False)
class Tile:
    array: str
    shape: tuple[int, int]
    begin: tuple[int, int]
    is_transposed: bool


@dataclass(frozen=True, eq=False)
class Product:
    total: Tile
    a: Tile
    b: Tile


CLAMP, MODULUS = 224, 1009

Statement = Allocate | Let | Store | If | For | While | Atomic | Fence | Subgroup | Product
Body = tuple[Statement, ...]


def builder_lines(body: Body) -> Iterator[str]:
    def nested(head: str, inner: Body) -> list[str]:
        return [f"with ib.{head}:", *(f"    {line}" for line in list(builder_lines(inner)) or ["pass"])]

    for stmt in body:
        match stmt:
            case Allocate(name, scope, shape, dtype):
                yield f"{name} = ib.allocate({repr(dtype) if dtype else 'dtype'}, {shape}, {name!r}, scope={scope!r})"
            case Let(name, value):
                yield f"{name} = ib.let({name!r}, {value})"
            case Store(array, index):
                yield f"{array}[{index}] = {stmt.value}"
            case If(condition, then, otherwise):
                yield from nested(f"if_scope({condition})", then)
                yield from nested("else_scope()", otherwise) if otherwise else ()
            case For(name, extent, inner, kind):
                head, *rest = nested(f"for_range(0, {extent}, {name!r}, {kind!r})", inner)
                yield from (f"{head[:-1]} as {name}:", *rest)
            case While(condition, inner):
                yield from nested(f"while_loop({condition})", inner)
            case Atomic():
                yield from _atomic_lines(stmt)
            case Product(total, a, b):
                windows = ", ".join(f"{each.array}.window({each.shape}, {each.begin})" for each in (total, a, b))
                yield f"ib.multiply_accumulate({windows}, {a.is_transposed}, {b.is_transposed})"
            case Fence(order, scope):
                yield f"ib.fence({order!r}, {scope!r})"
            case Subgroup(name, op, value, dtype, width, lane, word):
                offered = value if dtype == "bool" else f"({value}).astype({dtype!r})"
                last = {"broadcast": f", lane={lane}", "ballot": f", word={word}"}.get(op, "")
                yield f"{name} = ib.subgroup({op!r}, {offered}, width={width}{last})"
                result = f"te.min(te.max({name}, -{CLAMP}), {CLAMP})" if "float" in dtype else name
                yield f"{name} = ib.let({name!r}, ({result}.astype('int32') % {MODULUS}).astype(dtype))"


def _atomic_lines(stmt: Atomic) -> Iterator[str]:
    def typed(value: str) -> str:
        whole = f"tir.const({value})" if value.lstrip("-").isdigit() else f"({value}).astype('int32')"
        return f"{whole}.astype({stmt.dtype!r})"

    options = f"scope={stmt.scope!r}, order={stmt.order!r}"
    if stmt.form == "loop":
        yield f"at, more = [ib.let('at', each) for each in [{stmt.index}]], ib.let('more', {typed(stmt.value)})"
        yield f"seen = ib.allocate({stmt.dtype!r}, (2,), 'seen')"
        yield "seen[0], seen[1] = 0, 1"
        yield "with ib.while_loop(seen[0] != seen[1]):"
        yield "    seen[1] = seen[0]"
        attempt = f"'compare_exchange', {stmt.array}, at, seen[1] + more, expected=seen[1]"
        yield f"    seen[0] = ib.atomic({attempt}, {options})"
        return
    value = "None" if stmt.op == "load" else typed(stmt.value)
    expected = f"expected={typed(stmt.expected)}, " * (stmt.op == "compare_exchange")
    call = f"ib.atomic({stmt.op!r}, {stmt.array}, [{stmt.index}], {value}, {expected}{options})"
    if stmt.form == "ticket":
        yield f"ib.atomic('add', w, 2 * n, {call}.astype('int32').astype(w.dtype))"
    else:
        yield f"{stmt.name} = {call}.astype('int32').astype(dtype)" if stmt.name else call


def walk(body: Body) -> Iterator[Statement]:
    """The outer before the inner."""
    yield from body
    for stmt in body:
        if isinstance(stmt, If | For | While):
            yield from walk(stmt.body + (stmt.otherwise if isinstance(stmt, If) else ()))


def replaced(body: Body, old: Statement, new: Body) -> Body:
    """What does not hold `old` stays the same object."""

    def visit(stmt: Statement) -> Body:
        if stmt is old:
            return new
        if isinstance(stmt, If | For | While) and old in walk((stmt,)):
            stmt = replace(stmt, body=replaced(stmt.body, old, new))
            if isinstance(stmt, If):
                stmt = replace(stmt, otherwise=replaced(stmt.otherwise, old, new))
            if not stmt.body and not (isinstance(stmt, If) and stmt.otherwise):
                return ()
        return (stmt,)

    return tuple(each for stmt in body for each in visit(stmt))
