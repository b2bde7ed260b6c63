"""Random products of tiles, with the statements that fill the tiles and read the total out."""

from collections.abc import Callable
from random import Random

from crosswarp.fuzz.statements import Allocate, Body, For, If, Let, Product, Store, Tile, While

_TYPES = (
    *[("float16", "float32"), ("bfloat16", "float32"), ("int8", "int32")] * 4,
    *[("float16", "float16"), ("float32", "float32"), ("float8_e4m3fn", "float32"), ("uint8", "int32")],
)
_FITTING = ((16, 16, 16), (16, 16, 16), (16, 16, 32), (32, 16, 16), (16, 32, 16), (16, 8, 16), (16, 8, 8), (8, 8, 16))
"""Rows, columns and depths that some matrix unit takes."""


class ProductDrawing:
    """Every thread of the block must run what it draws."""

    def __init__(self, random: Random, threads: int, name: Callable[[str], str]) -> None:
        self._random, self._threads, self._name = random, threads, name
        self._shapes: dict[str, tuple[int, int]] = {}

    def statements(self) -> Body:
        random = self._random
        (given, summed), fits = random.choice(_TYPES), random.random() < 0.8 and self._threads >= 16
        rows, columns, depth = random.choice(_FITTING) if fits else (random.randint(1, 7) for _ in range(3))
        total = self._tile(rows, columns, may_turn=False)
        a, b = self._tile(rows, depth, may_turn=True), self._tile(depth, columns, may_turn=True)
        types = {total: summed, a: given, b: given}
        start = [Allocate(each.array, "shared", str(self._shapes[each.array]), types[each]) for each in types]
        product, turn = Product(total, a, b), self._name("k")
        refill = self._fill(a, given, turn)
        match random.choice(("once", "once", "twice", "loop", "loop", "read", "branch", "while")):
            case "loop":  # The total can stay in registers.
                work: Body = (For(turn, random.choice(("2", "bx % 2 + 1")), (refill, product)),)
            case "read":  # It cannot.
                work = (For(turn, "2", (refill, product, self._read_out(total))),)
            case "while":
                cell = self._name("c")
                body = Let(turn, f"{cell}[0]"), refill, product, Store(cell, "0", (f"{turn} - 1",))
                work = Allocate(cell, "local", "(1,)", "int32"), Store(cell, "0", ("2",)), While(f"{cell}[0] > 0", body)
            case "branch":
                work = self._fill(a, given), If("bx % 2 < 1", (product,))
            case how:
                work = (self._fill(a, given), product, *[Product(total, a, b)] * (how == "twice"))
        return *start, self._fill(total, summed), self._fill(b, given), *work, self._read_out(total)

    def _tile(self, rows: int, columns: int, may_turn: bool) -> Tile:
        """It may lie inside a larger array, at a place that suits matrix units or does not."""
        is_transposed = may_turn and self._random.random() < 0.4
        shape = (columns, rows) if is_transposed else (rows, columns)
        begin = self._random.choice(((0, 0),) * 6 + ((2, 0), (0, 16), (0, 8), (1, 1)))
        name, padding = self._name("t"), self._random.choice((0, 0, 0, 0, 0, 16, 8, 1))
        self._shapes[name] = shape[0] + begin[0], shape[1] + begin[1] + padding
        return Tile(name, shape, begin, is_transposed)

    def _each(self, tile: Tile, body: Callable[[str, str], Store]) -> For:
        """`body` gets the number of an element of the tile, and its index in the array."""
        step, (rows, columns) = self._name("k"), tile.shape
        number = f"({step} * threads + tx)"
        store = body(number, f"{number} // {columns} + {tile.begin[0]}, {number} % {columns} + {tile.begin[1]}")
        return For(
            step, f"({rows * columns} + threads - 1) // threads", (If(f"{number} < {rows * columns}", (store,)),)
        )

    def _fill(self, tile: Tile, dtype: str, turn: str = "0") -> For:
        """Sums of floats stay exact in any order, even in float16."""
        modulus, least = {"int8": (255, -128), "uint8": (251, 0)}.get(dtype, (7, -3))
        factor = self._random.choice((11, 23, 37))

        def store(number: str, index: str) -> Store:
            mixed = f"x[({number} + bx) % n].astype('int32') * {factor} + {number} // 3 + {turn}"
            return Store(tile.array, index, (f"(({mixed}) % {modulus} + {least}).astype({dtype!r})",))

        return self._each(tile, store)

    def _read_out(self, total: Tile) -> For:
        def store(number: str, index: str) -> Store:
            digest = f"(y[g].astype('int32') * 3 + {total.array}[{index}].astype('int32')) % 1009"
            return Store("y", "g", (f"({digest}).astype(dtype)",))

        return self._each(total, store)
