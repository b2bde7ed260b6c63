"""Litmus tests: two threads run a few accesses each, and some of their outcomes are forbidden.

One launch runs thousands of pairs, each on locations of its own. The two threads of a pair first wait for each other,
but only for so long, and give up on a lock likewise. So no kernel needs a promise that another thread makes progress.

Each test has the weakest orders that forbid its outcome, and hands over a plain `note` where it can. So the checker
finds a race if an order or a scope is any weaker.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crosswarp import te, tir

THREADS, MOST_ROUNDS, NOISE_WORDS = 64, 16, 256
X, Y, NOTE, OTHER_NOTE, ARRIVED = PLACES = range(5)
_LINE = 32
"""Words between those that the stress updates, so that each has a cache line."""
_LOCK_TRIES = 16

Outcome = tuple[int, int]
"""What the first and the second thread of a pair report."""


@dataclass(frozen=True)
class Pair:
    """The locations of one pair, as a thread sees them.

    The `style` is `orders`, `fences` around relaxed atomics, or `relaxed`: the control, in which nothing is ordered.
    """

    ib: tir.ir_builder.IRBuilder
    cells: tir.ir_builder.BufferView
    at: tuple[tir.Expr, ...]
    scope: str
    style: str

    def atomic(
        self,
        op: str,
        place: int,
        value: tir.Expr | int | None = None,
        order: str = "relaxed",
        expected: int | None = None,
    ) -> tir.Expr:
        is_fenced, own = self.style == "fences", order if self.style == "orders" else "relaxed"
        if is_fenced and order == "release":
            self.ib.fence(order, self.scope)
        old = self.ib.atomic(op, self.cells, (place, *self.at), value, expected=expected, scope=self.scope, order=own)
        if is_fenced and (order == "acquire" or (op, order) == ("store", "seq_cst")):
            self.ib.fence(order, self.scope)
        return old

    def write(self, place: int, value: tir.Expr | int) -> None:
        """In the control a plain access would race, so there it is atomic."""
        if self.style == "relaxed":
            self.atomic("store", place, value)
        else:
            self.cells[place, *self.at] = value

    def read(self, place: int, only_if: tir.Expr) -> tir.Expr:
        """Or else 0."""
        note = self.variable("note")
        with self.ib.if_scope(only_if):
            note[0] = self.atomic("load", place) if self.style == "relaxed" else self.cells[place, *self.at]
        return self.ib.let("note", note[0])

    def variable(self, name: str) -> tir.ir_builder.BufferView:
        held = self.ib.allocate("int32", (1,), name)
        held[0] = 0
        return held


@dataclass(frozen=True)
class Litmus:
    program: Callable[[Pair, int], tir.Expr]
    """For the first thread, 0, or the second. Gives its report."""
    in_turn: frozenset[Outcome]
    """The outcomes of one thread running after the other."""
    overlapping: frozenset[Outcome]
    """The other ones that are allowed."""
    has_orders: bool = True
    """If not, its control would be the same program."""


def message_passing(pair: Pair, role: int) -> tir.Expr:
    """Whoever sees the flag `Y` sees the data `X` and the note. The reader reports a bit for each, from 0."""
    if not role:
        pair.write(NOTE, 1)
        pair.atomic("store", X, 1)
        pair.atomic("store", Y, 1, "release")
        return tir.const(0)
    flag = pair.atomic("load", Y, order="acquire")
    return flag + 2 * pair.atomic("load", X) + 4 * pair.read(NOTE, flag.equal(1))


def store_buffering(pair: Pair, role: int) -> tir.Expr:
    """Each sets its own location and then looks at the other's. At least one must see it set, which is bit 0.

    Both steps are updates, for which acquire and release are enough. Bit 1 says that the other had looked already, and
    bit 2 that its note came with that.
    """
    pair.write((NOTE, OTHER_NOTE)[role], 1)
    looked = pair.atomic("add", (X, Y)[role], 1, "acquire") & 2
    seen = pair.atomic("add", (Y, X)[role], 2, "release") & 1
    return seen + looked + 4 * pair.read((OTHER_NOTE, NOTE)[role], looked.equal(2))


def store_buffering_seq_cst(pair: Pair, role: int) -> tir.Expr:
    """The same with a store and a load, which only sequential consistency keeps in order."""
    pair.atomic("store", (X, Y)[role], 1, "seq_cst")
    return pair.atomic("load", (Y, X)[role], order="seq_cst")


def coherence(pair: Pair, role: int) -> tir.Expr:
    """One stores 1 and then 2, and must read 2. The other's two loads, reported as two digits, must not go back."""
    if not role:
        pair.atomic("store", X, 1)
        pair.atomic("store", X, 2)
        return pair.atomic("load", X)
    return 10 * pair.atomic("load", X) + pair.atomic("load", X)


def lock_hand_over(pair: Pair, role: int) -> tir.Expr:
    """Each counts itself under a lock, and reports the count, or 0 if it gave up. 10 is added if it had to wait.

    The lock is released in the turn in which it is taken, since the lanes of a warp may leave a loop only together.
    """
    ib, count, refusals = pair.ib, pair.variable("count"), pair.variable("refusals")
    with ib.while_loop(count[0].equal(0) & (refusals[0] < _LOCK_TRIES)):
        is_taken = pair.atomic("compare_exchange", X, 1, "acquire", expected=0).equal(0)
        with ib.if_scope(is_taken):
            count[0] = pair.read(NOTE, is_taken) + 1
            pair.write(NOTE, count[0])
            pair.atomic("store", X, 0, "release")
        with ib.else_scope():
            refusals[0] += 1
    return count[0] + tir.select(refusals[0] > 0, 10, 0)


def _either_way(*outcomes: Outcome) -> frozenset[Outcome]:
    return frozenset(outcomes) | {(second, first) for first, second in outcomes}


TESTS = {
    test.program.__name__: test
    for test in (
        Litmus(message_passing, frozenset({(0, 0), (0, 7)}), frozenset({(0, 2)})),
        Litmus(store_buffering, _either_way((0, 7)), _either_way((1, 1))),
        Litmus(store_buffering_seq_cst, _either_way((0, 1)), _either_way((1, 1))),
        Litmus(
            coherence, frozenset({(2, 0), (2, 22)}), frozenset({(2, 1), (2, 2), (2, 11), (2, 12)}), has_orders=False
        ),
        Litmus(lock_hand_over, _either_way((1, 2)), _either_way((1, 12), (1, 10))),
    )
}


def kernel(names: Sequence[str], scope: str, memory: str, style: str) -> tir.PrimFunc:
    """Runs the test at position `which` of `names`. The threads of a pair are `distance` apart in the grid.

    `cells` and `noise` start as zeros. Each thread waits up to `patience` turns for the other, and then disturbs the
    memory system up to `stress` times, which also puts the two out of step by an amount that changes with the round.
    `stress` is a power of two less one, below 64. The two change roles in each round.
    """
    ib = tir.ir_builder.create()
    rounds, pairs = te.var("rounds"), te.var("pairs")
    cells = ib.argument("cells", (len(PLACES), rounds, pairs), "int32")
    noise, reports = ib.argument("noise", (NOISE_WORDS,), "int32"), ib.argument("reports", (rounds, pairs, 2), "int32")
    which, apart, patience, stress = map(ib.scalar, ("which", "distance", "patience", "stress"))
    bx, tx = ib.thread("blockIdx.x", pairs * 2 // THREADS), ib.thread("threadIdx.x", THREADS)
    thread, distance = bx * THREADS + tx, te.max(apart, 1)
    half = ib.let("half", thread // distance % 2)
    number = ib.let("number", thread // (2 * distance) * distance + thread % distance)
    if memory == "shared":
        cells = ib.allocate("int32", (len(PLACES), MOST_ROUNDS, THREADS // 2), "own_cells", scope="shared")
        with ib.for_range(0, len(PLACES) * MOST_ROUNDS // 2, "row") as row:
            cells[row * THREADS + tx] = 0
        ib.emit(tir.storage_sync("shared"))
    with ib.for_range(0, rounds, "round") as turn:
        pair = Pair(ib, cells, (turn, number % (THREADS // 2) if memory == "shared" else number), scope, style)
        role = ib.let("role", (half + turn) % 2)
        arrived, waited = pair.variable("arrived"), pair.variable("waited")
        arrived[0] = pair.atomic("add", ARRIVED, 1) + 1
        with ib.while_loop((arrived[0] < 2) & (waited[0] < patience)):
            arrived[0] = pair.atomic("load", ARRIVED)
            waited[0] += 1
        with ib.for_range(0, (turn + number * (half + 1)) & stress & 63, "step") as step:
            ib.atomic("add", noise, (number + step) * _LINE % NOISE_WORDS, 1)
        for position, name in enumerate(names):
            for side in range(2):
                with ib.if_scope(which.equal(position) & role.equal(side)):
                    reports[turn, number, side] = TESTS[name].program(pair, side)
    return ib.function("litmus")
