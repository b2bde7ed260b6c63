"""The statements of a drawn kernel. An expression is text that means the same to `tir.ir_builder` and to NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace


@dataclass(frozen=True, eq=False)
class Allocate:
    name: str
    scope: str
    shape: str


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


Statement = Allocate | Let | Store | If | For
Body = tuple[Statement, ...]


def builder_lines(body: Body) -> Iterator[str]:
    def nested(head: str, inner: Body) -> list[str]:
        return [f"with ib.{head}:", *(f"    {line}" for line in list(builder_lines(inner)) or ["pass"])]

    for stmt in body:
        match stmt:
            case Allocate(name, scope, shape):
                yield f"{name} = ib.allocate(dtype, {shape}, {name!r}, scope={scope!r})"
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


def walk(body: Body) -> Iterator[Statement]:
    """The outer before the inner."""
    yield from body
    for stmt in body:
        if isinstance(stmt, If | For):
            yield from walk(stmt.body + (stmt.otherwise if isinstance(stmt, If) else ()))


def replaced(body: Body, old: Statement, new: Body) -> Body:
    """What does not hold `old` stays the same object."""

    def visit(stmt: Statement) -> Body:
        if stmt is old:
            return new
        if isinstance(stmt, If | For) and old in walk((stmt,)):
            stmt = replace(stmt, body=replaced(stmt.body, old, new))
            if isinstance(stmt, If):
                stmt = replace(stmt, otherwise=replaced(stmt.otherwise, old, new))
            if not stmt.body and not (isinstance(stmt, If) and stmt.otherwise):
                return ()
        return (stmt,)

    return tuple(each for stmt in body for each in visit(stmt))
