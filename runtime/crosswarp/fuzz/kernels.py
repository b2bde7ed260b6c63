"""Random hand-written kernels, whose barriers are left to the compiler.

Most statements are defined by construction: an array is filled as it is allocated, and stored to at a permutation of
the threads. The few that still race or read what is not set are found in NumPy, and dropped.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

from crosswarp.fuzz.kernel_case import KernelCase
from crosswarp.fuzz.lockstep import Undefined
from crosswarp.fuzz.statements import Allocate, Body, For, If, Let, Statement, Store

_THREADS = (2, 3, 4, 6, 8, 8, 12, 16, 16, 24, 32, 33, 40, 64)
_DEEPEST = 3


def draw_kernel(random: Random) -> KernelCase:
    while True:
        threads, blocks = random.choice(_THREADS), random.choice((1, 1, 2, 2, 3))
        tail = random.randrange(threads) if random.random() < 0.2 else 0
        symbolic = random.random() < 0.15
        dtype = random.choice(("int32", "float32"))
        guarded = bool(tail) or (symbolic and random.random() < 0.5)
        case = KernelCase(
            kind="IR",
            dtype=dtype,
            sizes={"n": blocks * threads - tail, "threads": threads},
            symbolic=frozenset("n" if symbolic else ""),
            body=Drawing(random, threads, guarded).kernel(),
            rows=2 if threads % 2 == 0 and random.random() < 0.2 else 1,
        )
        with suppress(Undefined):
            return case.repaired()


@dataclass(frozen=True)
class Array:
    name: str
    scope: str
    rows: int
    """Of its first axis. A local array has no other, and another array has none if this is 1."""
    own: str = ""
    """The column that a thread has filled."""
    columns: str = ""
    whole: bool = True
    """Whether each column has a thread that fills it."""
    dtype: str = ""
    """Unless it is the kernel's."""
    frozen: bool = False
    """Whether it may only be read here."""


@dataclass(frozen=True)
class Scope:
    lane: str
    """Numbers the threads of a block that can be here, from 0 up to `lanes`."""
    lanes: int
    whole: bool = True
    """Whether all of them are."""
    depth: int = 0
    arrays: tuple[Array, ...] = ()
    values: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()

    @property
    def stored(self) -> list[Array]:
        return [array for array in self.arrays if not array.frozen]


class Drawing:
    _global_chance = 0.4
    _array_counts: tuple[tuple[int, ...], ...] = ((0, 1, 1, 2, 2, 3), (0, 1, 1, 2))
    """For the kernel's body, and for a nested one."""

    def __init__(self, random: Random, threads: int, guarded: bool) -> None:
        """A `guarded` kernel may have threads past the end of its arrays."""
        self._random, self._threads, self._guarded = random, threads, guarded
        self._names = 0
        self._budget = random.choice((3, 4, 6, 8, 10))
        """How many more statements are drawn, beside those that fill and read out an array."""

    def _chance(self, probability: float) -> bool:
        return self._random.random() < probability

    def _name(self, letter: str) -> str:
        self._names += 1
        return f"{letter}{self._names}"

    def kernel(self) -> Body:
        scope = Scope("tx", self._threads, whole=not self._guarded)
        outside: Body = ()
        start: Body = (Store("y", "g", ("x[g]",)),)
        if self._chance(self._global_chance):
            scope = replace(scope, arrays=(z := Array("z", "global", 1, "g", "n", dtype=self._storage_type()),))
            outside = (Allocate("z", "global", "(n,)", z.dtype),)
            start = (*start, self._store(z, "g", ("x[g]", "g.astype(dtype)")))
        body = (*start, *self._body(scope, self._budget), *(self._read_out(z, scope) for z in scope.arrays))
        return (*outside, *((If("g < n", body),) if self._guarded else body))

    def _body(self, scope: Scope, length: int) -> Body:
        inherited = len(scope.arrays)
        body: list[Statement] = []
        for _ in range(self._random.choice(self._array_counts[scope.depth > 0])):
            scope = self._allocate(scope, body)
        for _ in range(length):
            if self._budget <= 0 and body:
                break
            self._budget -= 1
            nested = ("if", "if", "if", "for", "for") if scope.depth < _DEEPEST and self._budget > 0 else ()
            others = self._other_kinds(scope)
            plain = ("store", "store", "store", "exchange", "let", "allocate", "read")
            match self._random.choice((*plain, *nested, *others)):
                case kind if kind in others:
                    scope = self._other(kind, scope, body)
                case "if":
                    body.append(self._branch(scope))
                case "for":
                    body.append(self._loop(scope))
                case "allocate":
                    scope = self._allocate(scope, body)
                case "let":
                    body.append(let := Let(self._name("v"), " + ".join(self._terms(scope))))
                    scope = replace(scope, values=(*scope.values, let.name))
                case "store" if scope.stored:
                    array = self._random.choice(scope.stored)
                    index = self._index(array, scope, stores=True)
                    old = (self._element(array, index),) if self._chance(0.5) else ()
                    body.append(self._store(array, index, (*old, *self._terms(scope, without=array))))
                case "exchange" if scope.stored:
                    array = self._random.choice(scope.stored)
                    body.append(let := Let(self._name("v"), self._load(array, scope)))
                    body.append(self._store(array, self._index(array, scope, stores=True), (let.name, "1")))
                case _:
                    body.append(Store("y", "g", ("y[g]", *self._terms(scope))))
        return (*body, *(self._read_out(array, scope) for array in scope.arrays[inherited:] if self._chance(0.85)))

    def _other_kinds(self, scope: Scope) -> list[str]:
        """The further kinds of statement that a subclass draws with `_other`."""
        return []

    def _other(self, kind: str, scope: Scope, body: list[Statement]) -> Scope:
        raise NotImplementedError

    def _storage_type(self) -> str:
        return ""

    def _store(self, array: Array, index: str, terms: tuple[str, ...]) -> Store:
        if array.dtype:
            terms = (f"(({' + '.join(terms)}).astype('int32') % 199 - 99).astype({array.dtype!r})",)
        return Store(array.name, index, terms)

    def _element(self, array: Array, index: str) -> str:
        return f"{array.name}[{index}]{'.astype(dtype)' * bool(array.dtype)}"

    def _read_out(self, array: Array, scope: Scope) -> Store:
        return Store("y", "g", ("y[g] * 2", self._load(array, scope)))

    def _allocate(self, scope: Scope, body: list[Statement]) -> Scope:
        if self._chance(0.25):
            array = Array(self._name("r"), "local", self._random.choice((1, 2, 3)))
            shape, indices = f"({array.rows},)", [str(row) for row in range(array.rows)]
        else:
            columns = "threads" if scope.lane == "tx" and scope.lanes == self._threads else str(scope.lanes)
            array = Array(
                self._name("a"), "shared", self._random.choice((1, 1, 1, 2)), scope.lane, columns, scope.whole
            )
            shape, indices = (
                f"({columns},)",
                [self._column(array, scope, stores=True) if self._chance(0.3) else array.own],
            )
            if array.rows > 1:
                shape, indices = f"(2, {columns})", [f"{row}, {array.own}" for row in range(2)]
        array = replace(array, dtype=self._storage_type())
        body.append(Allocate(array.name, array.scope, shape, array.dtype))
        body += [self._store(array, index, self._terms(scope)) for index in indices]
        return replace(scope, arrays=(*scope.arrays, array))

    def _branch(self, scope: Scope) -> If:
        inside = replace(scope, depth=scope.depth + 1)
        then = otherwise = inside
        lane, lanes = scope.lane, scope.lanes
        match self._random.choice(("range", "range", "range", "parity", "block", "counter", "data", "block's data")):
            case "range" if lanes > 1:
                cut = self._random.choice((1, lanes // 2, lanes // 2, self._random.randrange(1, lanes)))
                condition = f"{lane} < {cut}"
                then, otherwise = (
                    replace(inside, lanes=cut),
                    replace(inside, lane=f"({lane} - {cut})", lanes=lanes - cut),
                )
            case "parity" if lanes > 1:
                condition = f"{lane} % 2 < 1"
                then, otherwise = (replace(inside, lane=f"({lane} // 2)", lanes=(lanes + odd) // 2) for odd in (1, 0))
            case "counter" if scope.counters:
                condition = f"{self._random.choice(scope.counters)} % 2 < 1"
            case "block" | "counter":
                condition = self._random.choice(("bx < 1", "bx % 2 > 0"))
            case "block's data":
                condition = f"{self._uniform_data(scope)} % 2 < 1"
            case _:
                condition = f"{self._data(scope)} % 3 < 1"
                then = otherwise = replace(inside, whole=False)
        first = self._body(then, self._random.randint(1, 3))
        return If(condition, first, self._body(otherwise, self._random.randint(1, 3)) if self._chance(0.75) else ())

    def _loop(self, scope: Scope) -> For:
        name, kind = self._name("k"), "serial"
        inside = replace(scope, depth=scope.depth + 1, counters=(*scope.counters, name))
        match self._random.choice(("constant", "constant", "constant", "size", "block", "thread", "data")):
            case "constant":
                extent, kind = self._random.choice("1223"), self._random.choice(("serial", "serial", "unroll"))
            case "size":
                extent = "n % 2 + 2"
            case "block":
                extent = self._random.choice(("bx % 2 + 1", f"{self._uniform_data(scope)} % 3 + 1"))
            case how:
                extent = f"{scope.lane if how == 'thread' else self._data(scope)} % 3"
                inside = replace(inside, whole=False)
        return For(name, extent, self._body(inside, self._random.randint(1, 3)), kind)

    def _terms(self, scope: Scope, without: Array | None = None) -> tuple[str, ...]:
        scope = replace(scope, arrays=tuple(array for array in scope.arrays if array is not without))
        return tuple(self._term(scope) for _ in range(self._random.choice((1, 1, 2))))

    def _term(self, scope: Scope) -> str:
        value = self._value(scope)
        match self._random.randrange(10):
            case 0:
                return f"{value} * 3"
            case 1:
                return f"te.max({value}, {self._value(scope)})"
            case 2:
                return f"te.if_then_else({scope.lane} % 3 < 1, {value}, {self._value(scope)})"
            case 3:
                return f"{self._random.choice(('tx', 'g', *scope.counters))}.astype(dtype)"
        return value

    def _value(self, scope: Scope) -> str:
        if scope.values and self._chance(0.3):
            return self._random.choice(scope.values)
        if scope.arrays and self._chance(0.7):
            return self._load(self._random.choice(scope.arrays), scope)
        return self._random.choice(("x[g]", "x[g]", "x[n - 1 - g]", "x[q[g]]"))

    def _data(self, scope: Scope) -> str:
        """An integer that memory gives each thread. An array is read at most once on the way, so that this ends."""
        fewer = replace(scope, arrays=tuple(self._random.sample(scope.arrays, min(len(scope.arrays), 1))))
        if fewer.arrays and self._chance(0.5):
            return f"{self._load(fewer.arrays[0], replace(scope, arrays=()))}.astype('int32')"
        return f"{self._value(replace(scope, arrays=()))}.astype('int32')"

    def _uniform_data(self, scope: Scope) -> str:
        """One that is the same in all threads of a block."""
        tiles = [f"{a.name}[0]" for a in scope.arrays if a.scope == "shared" and a.rows == 1 and a.whole]
        return f"{self._random.choice(('x[0]', 'x[bx]', *tiles))}.astype('int32')"

    def _load(self, array: Array, scope: Scope) -> str:
        return self._element(array, self._index(array, scope, stores=False))

    def _index(self, array: Array, scope: Scope, stores: bool) -> str:
        if stores:
            scope = replace(scope, arrays=tuple(each for each in scope.arrays if each is not array))
        if array.scope != "local" and array.rows == 1:
            return self._column(array, scope, stores)
        row = str(self._random.randrange(array.rows))
        if array.rows > 1 and self._chance(0.5):
            row = f"{self._random.choice((*scope.counters, *scope.counters, self._data(scope)))} % {array.rows}"
        return row if array.scope == "local" else f"{row}, {self._column(array, scope, stores)}"

    def _column(self, array: Array, scope: Scope, stores: bool) -> str:
        """For a store, another in each thread."""
        own, columns = array.own, array.columns
        if self._chance(0.3 if array.whole else 0.7):
            return own
        by = self._random.choice(("1", "2", *scope.counters))
        choices = [f"{columns} - 1 - {own}", f"({own} + {by}) % {columns}"]
        if array.scope == "global":
            within_block = ["bx * threads + p[tx]", "bx * threads + threads - 1 - tx"]
            choices += ["(g + threads) % n", *([] if self._guarded else within_block), "q[g]", "q[g]"]
        else:
            choices += [f"({own} + {self._uniform_data(scope)}) % {columns}"]
            choices += ["p[tx]", "p[tx]"] if columns == "threads" else []
        if not stores:
            choices += [f"{own} // 2", "0", f"{self._data(scope)} % {columns}", f"{by} % {columns}"]
        return self._random.choice(choices)
