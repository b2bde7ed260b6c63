"""Random hand-written kernels that also have while loops, atomics, subgroup operations, narrow floats or tiles."""

from contextlib import suppress
from dataclasses import replace
from random import Random

from crosswarp.fuzz.case import FEATURES, WIDTHS
from crosswarp.fuzz.kernel_case import KernelCase
from crosswarp.fuzz.kernels import Drawing, Scope
from crosswarp.fuzz.lockstep import Undefined
from crosswarp.fuzz.products import ProductDrawing
from crosswarp.fuzz.statements import Allocate, Atomic, Body, Fence, If, Let, Statement, Store, Subgroup, While

_THREADS = (2, 3, 4, 8, 8, 12, 16, 16, 32, 32, 33, 40, 64, 64)
_ATOMIC_TYPES = (*("int32", "uint32", "float32") * 4, "int64", "uint64", "float64")
_LANE_TYPES = (*("int32", "uint32", "float32") * 4, "int8", "uint16", "int64", "float16", "bfloat16", "float64")
_NARROW = ("bfloat16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
_BITWISE = ("and", "or", "xor")
_DEEPEST = {"while": 1, "matrix": 0}


def draw_featured(random: Random, feature: str) -> KernelCase:
    """Some thread runs a node of that feature. Each other feature may be there too."""
    while True:
        has_warps = feature == "matrix" and random.random() < 0.85  # Matrix units want whole warps, and CUDA's 32.
        threads, blocks = random.choice((32, 64, 64, 128) if has_warps else _THREADS), random.choice((1, 2, 2, 3))
        tail = random.randrange(threads) if feature != "matrix" and random.random() < 0.2 else 0
        case = KernelCase(
            kind=feature,
            dtype=random.choice(("int32", "int32", "float32")),
            sizes={"n": blocks * threads - tail, "threads": threads},
            symbolic=frozenset("n" if random.random() < 0.1 else ""),
            body=(),
            rows=2 if threads % 2 == 0 and random.random() < 0.15 else 1,
            warp_size=32 if has_warps else random.choice(WIDTHS),
            grid_barrier=random.random() < 0.75,
            atomic_type=random.choice(_ATOMIC_TYPES),
            narrow_type=random.choice(_NARROW),
        )
        with suppress(Undefined):
            case = replace(case, body=_Featured(random, case, guarded=bool(tail)).kernel()).repaired()
            if feature in case.meaning().features:
                return case


class _Featured(Drawing):
    _array_counts = ((0, 1, 1, 2), (0, 0, 0, 1))

    def __init__(self, random: Random, case: KernelCase, guarded: bool) -> None:
        super().__init__(random, case.sizes["threads"], guarded)
        self._case, self._budget = case, random.choice((1, 2) if case.kind == "matrix" else (2, 3, 4, 5))
        self._features = [case.kind, *(each for each in FEATURES if each != "matrix" and self._chance(0.25))]
        self._orders_blocks = "atomic" in self._features and self._chance(0.5)
        """A kernel that acquires or releases for the device gets no grid barriers, so it has no global temporary."""
        self._global_chance = 0 if self._orders_blocks else 0.25
        self._usual_op = random.choice(("add", "add", "min", "max", *_BITWISE))
        """For the elements that threads share, on which only equal operations commute."""

    def _other_kinds(self, scope: Scope) -> list[str]:
        kinds = [*self._features, self._case.kind] * 3
        return [kind for kind in kinds if scope.depth <= _DEEPEST.get(kind, scope.depth)]

    def _other(self, kind: str, scope: Scope, body: list[Statement]) -> Scope:
        name = self._name("v")
        if kind == "while":
            body += self._while(scope)
            return scope
        if kind == "matrix":
            body += ProductDrawing(self._random, self._threads, self._name).statements()
            self._budget -= 1
            return scope
        if kind == "atomic":
            body += (stmts := self._atomic(name, scope))
            if not any(isinstance(stmt, Atomic) and stmt.name for stmt in stmts):
                return scope
        else:
            body.append(self._subgroup(name, scope) if kind == "subgroup" else Let(name, self._narrow_term(scope)))
        body.append(Store("y", "g", ("y[g]", name)))
        return replace(scope, values=(*scope.values, name))

    def _while(self, scope: Scope) -> Body:
        """A cell counts down. It is the thread's own, or one that the block shares."""
        cell, counter = self._name("c"), self._name("k")
        is_shared = scope.whole and self._chance(0.3)
        uniform = ["2", "3", "bx % 2 + 1", f"{self._uniform_data(scope)} % 3 + 1"]
        varying = [f"{scope.lane} % 3", f"{self._data(scope)} % 4"]
        start = self._random.choice(uniform if is_shared or self._chance(0.5) else varying)
        # No grid barrier can stand in a while loop, so global temporaries are only read there.
        arrays = tuple(replace(each, frozen=each.scope == "global") for each in scope.arrays)
        condition, whole = f"{cell}[0] > 0", scope.whole and start in uniform
        if self._chance(0.3):
            by_block = self._chance(0.5)
            also = self._uniform_data(scope) if by_block else self._data(scope)
            condition, whole = f"({condition}) & ({also} % 5 < 4)", whole and by_block
        inside = replace(scope, depth=scope.depth + 1, arrays=arrays, counters=(*scope.counters, counter), whole=whole)

        def assigned(value: str) -> Statement:
            store = Store(cell, "0", (value,))
            return If(f"{scope.lane} < 1", (store,)) if is_shared else store

        turn = [*self._body(inside, self._random.randint(1, 2)), Store("y", "g", ("y[g]", f"{counter}.astype(dtype)"))]
        turn.insert(self._random.choice((0, len(turn))), assigned(f"{counter} - 1"))
        loop = While(condition, (Let(counter, f"{cell}[0]"), *turn))
        return Allocate(cell, "shared" if is_shared else "local", "(1,)", "int32"), assigned(start), loop

    def _atomic(self, name: str, scope: Scope) -> Body:
        """On the argument `w`, or on a temporary that plain accesses use too."""
        arrays = [each for each in scope.stored if each.scope != "local" and not each.dtype]
        array = self._random.choice(arrays) if arrays and self._chance(0.6) else None
        dtype, is_alone = self._case.dtype if array else self._case.atomic_type, self._chance(0.5)
        others = replace(scope, arrays=tuple(each for each in scope.arrays if each is not array))
        ops = ["add", "min", "max", *(() if "float" in dtype else _BITWISE)]
        op = self._random.choice([*ops, "exchange", "compare_exchange", "compare_exchange", "load", "store"])
        if array:
            index = self._index(array, others, stores=is_alone)
        else:  # Each thread has an element of the first half to itself.
            index = "g" if is_alone else f"n + {self._random.choice(('0', 'bx', 'g // 2', 'q[g]', 'g % 3'))}"
        if not is_alone and (not array or self._chance(0.7)):
            op = self._usual_op if self._usual_op in ops else "add"
        value = self._term(others) if op in ops or is_alone else str(self._random.randint(-9, 9))
        expected = self._random.choice(("x[g]", "x[g]", self._value(others))) if is_alone else "0"
        is_global = not array or array.scope == "global"
        reach = "block" if not is_global or ((is_alone or index == "n + bx") and self._chance(0.3)) else "device"
        order = "relaxed"
        if (reach == "block" or self._orders_blocks) and self._chance(0.7):
            order = self._order(op)
        is_heard = op == "load" or (is_alone and op != "store" and self._chance(0.7))
        atomic = Atomic(name * is_heard, op, array.name if array else "w", index, value, expected, dtype, reach, order)
        if op == "add" and not is_alone and self._chance(0.6):
            ticket = replace(atomic, value="1", form="ticket")
            atomic = replace(atomic, form="loop") if "float" not in dtype and self._chance(0.5) else ticket
        if self._chance(0.15):
            return atomic, Fence(self._order("fence"), "device" if self._orders_blocks else "block")
        return (atomic,)

    def _order(self, op: str) -> str:
        """Vulkan refuses `seq_cst`, so that is rare."""
        weaker = {"load": ("acquire",), "store": ("release",)}.get(op, ("acquire", "release", "acq_rel"))
        return "seq_cst" if self._chance(0.08) else self._random.choice(weaker)

    def _subgroup(self, name: str, scope: Scope) -> Subgroup:
        width = self._random.choice((2, 8, 32, *WIDTHS, *[self._case.warp_size] * 5))
        dtype, data = self._random.choice(_LANE_TYPES), self._data(scope)
        span = self._random.choice(("any", "all", "ballot", "broadcast", *("reduce", "inclusive", "exclusive") * 2))
        match span:
            case "any" | "all" | "ballot":
                limit = {"any": "< -7", "all": "> -8", "ballot": "% 2 < 1"}[span]
                word = self._random.randrange(2) if span == "ballot" and width > 32 else 0
                return Subgroup(name, span, f"{data} {limit}", "bool", width, word=word)
            case "broadcast":
                lanes = (str(self._random.randrange(width)), "0", f"bx % {width}", f"{self._data(scope)} % {width}")
                return Subgroup(name, span, f"{data} % 100", dtype, width, self._random.choice(lanes))
        fold = self._random.choice(("add", "add", "mul", "min", "max", *(() if "float" in dtype else _BITWISE)))
        # Sums and products of floats stay exact in any order, even in bfloat16.
        value = f"{data} % 2 * 2 - 1" if fold == "mul" else f"{data} % 7 - 3"
        if "float" not in dtype:
            value = f"{data} * 2 + 1" if fold == "mul" else data
        return Subgroup(name, f"{span}_{fold}", value, dtype, width)

    def _storage_type(self) -> str:
        return self._random.choice(_NARROW) if "narrow" in self._features and self._chance(0.5) else ""

    def _narrow_term(self, scope: Scope) -> str:
        """A whole number, after a rounding to one of the narrow floats."""
        dtype = self._random.choice(_NARROW)
        largest = 2000 if dtype == "bfloat16" else 200
        a, b = (f"(({self._data(scope)} * {factor} + g) % {2 * largest} - {largest})" for factor in (37, 91))
        narrow_a, narrow_b = (f"{each}.astype({dtype!r})" for each in (a, b))
        match self._random.choice(("round", "scaled", "scaled", "bits", "compare", "change", "argument", "compute")):
            case "scaled":  # Down into the denormals of the 8-bit types, and back.
                scale = 2.0 ** self._random.choice((4, 8, 12, 14, 18, 20))
                result = f"(({a}.astype('float32') * {1 / scale}).astype({dtype!r}).astype('float32') * {scale})"
            case "bits":
                result = f"tir.reinterpret({narrow_a}, {'uint16' if dtype == 'bfloat16' else 'uint8'!r})"
            case "compare":
                result = f"te.if_then_else({narrow_a} {self._random.choice(('<', '>=', '=='))} {narrow_b}, tx, g)"
            case "change" if dtype != "bfloat16":
                result = f"{narrow_a}.astype({self._random.choice(_NARROW)!r})"
            case "argument":
                result = f"f[{self._random.choice(('g', 'q[g]', 'n - 1 - g'))}]"
            case "compute":
                sign = self._random.choice("+-*")
                result = f"(({a}.astype('bfloat16') {sign} {b}.astype('bfloat16')).astype('int32') % 1009)"
            case _:
                result = narrow_a
        return f"{result}.astype('int32').astype(dtype)"
