"""The blocks of a function, their order, and which of its registers are true variables."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from crosswarp.engine import ir
from crosswarp.engine.ptx.context import items
from crosswarp.engine.ptx.syntax import Address, Body, Function, Operand, Register, Statement, Symbol, Variable, leaves
from crosswarp.engine.ptx.tables import handler_of

JUMPS = frozenset({"bra", "brx", "ret", "exit", "trap"})


@dataclass(eq=False)
class Node:
    number: int
    statements: list[Statement]
    targets: list["Node"] = field(default_factory=list)
    """Those of its jump, and then the node that follows, if it can go on to that."""
    sources: list["Node"] = field(default_factory=list)
    starts_loop: bool = False
    live: set[Register] = field(default_factory=set)
    """At its start."""


def reads_and_writes(statement: Statement) -> tuple[list[Register], list[Register]]:
    handler = handler_of(statement.opcode)
    count = 0 if statement.opcode.name in JUMPS else handler.results if handler else 1
    writes: list[Register] = []
    rest: tuple[Operand, ...] = statement.operands[count:]
    for operand in statement.operands[:count]:
        for each in items(operand):
            if isinstance(each, Register):
                writes.append(each)
            else:
                rest += (each,)
    if statement.guard:  # If it is skipped, its results keep their values.
        rest += (statement.guard, *writes)
    return [each for each in leaves(rest) if isinstance(each, Register)], writes


class Graph:
    def __init__(self, function: Function, body: Body, is_recursive: bool) -> None:
        self.is_recursive = is_recursive
        *nodes, self.exit = _nodes(body)
        back = _back_edges(nodes[0])
        self.nodes = [each for each in _in_order(nodes[0], back) if each is not self.exit]
        """Those that can be reached. Each comes after all that lead to it, but for the ends of loops."""
        self.is_reducible = all(_dominates(head, latch, nodes[0]) for latch, head in back)
        self.exit.live = {each for each in function.results if isinstance(each, Register)}
        given = [each for each in function.parameters if isinstance(each, Register)]
        assignments = self._find_live() + Counter(given)
        self.unset = sorted(nodes[0].live.difference(given), key=lambda each: each.name)
        """The registers that may be read before they are assigned."""
        self.variables = {register for register, count in assignments.items() if count > 1}.union(self.unset)
        """Any other register is only a name for one value."""
        statements = ((node, each) for node in self.nodes for each in node.statements)
        stores = [(node, each, part) for node, each in statements for part in _results_stored(function, each)]
        is_once = not is_recursive and all([node] == self.exit.sources and not each.guard for node, each, _ in stores)
        self.joined_results = [] if is_once else [part for _, _, part in stores]
        """The parts of its results, unless all are stored just before its only `ret`, where a constant can stay one."""

    def _find_live(self) -> Counter[Register]:
        assignments: Counter[Register] = Counter()
        assigned: dict[Node, set[Register]] = {}
        for node in self.nodes:
            own = assigned[node] = set()
            for reads, writes in map(reads_and_writes, node.statements):
                node.live.update(each for each in reads if each not in own)
                own.update(writes)
                assignments.update(writes)
        changed = True
        while changed:
            changed = False
            for node in reversed(self.nodes):
                before = len(node.live)
                for target in node.targets:
                    node.live |= target.live - assigned[node]
                changed |= len(node.live) != before
        return assignments


def _results_stored(function: Function, statement: Statement) -> Iterator[tuple[Variable, int, ir.Type]]:
    match statement.opcode.name, statement.operands:
        case "st", (Address(Symbol(Variable() as result), start), values) if result in function.results:
            type = ir.INTEGERS[statement.opcode.type.bits]
            yield from ((result, start + lane * type.size, type) for lane in range(len(items(values))))


def _nodes(body: Body) -> list[Node]:
    """The first is empty, so that no loop starts there. So is the last, to which `ret` goes."""
    statements = body.statements
    jumps = {position: each for position, each in enumerate(statements) if each.opcode.name in JUMPS}

    def destinations(jump: Statement) -> list[int]:
        if jump.opcode.name in ("bra", "brx"):
            return [body.labels[label.target] for label in items(jump.operands[-1])]  # type: ignore[union-attr, index]
        return [len(statements)] * (jump.opcode.name == "ret")

    starts = {0, len(statements), *(position + 1 for position in jumps)}
    starts.update(each for jump in jumps.values() for each in destinations(jump))
    spans = list(pairwise([*sorted(starts), len(statements)]))
    nodes = {start: Node(start, statements[start:end]) for start, end in spans}
    for start, end in spans[:-1]:
        jump = jumps.get(end - 1)
        ends = [*(destinations(jump) if jump else ()), *[end] * (not jump or jump.guard is not None)]
        nodes[start].targets = [nodes[each] for each in ends]
    return [Node(-1, [], [nodes[0]]), *nodes.values()]


def _back_edges(entry: Node) -> set[tuple[Node, Node]]:
    """It also fills in the sources of each node."""
    back, seen, path = set(), {entry}, {entry: iter(entry.targets)}
    while path:
        node = next(reversed(path))
        if (target := next(path[node], None)) is None:
            path.popitem()
            continue
        target.sources.append(node)
        if target in path:
            back.add((node, target))
            target.starts_loop = True
        elif target not in seen:
            seen.add(target)
            path[target] = iter(target.targets)
    return back


def _in_order(entry: Node, back: set[tuple[Node, Node]]) -> Iterator[Node]:
    """As near to the order of the text as can be."""
    ready, waits = [(entry.number, entry)], {}
    while ready:
        node = heapq.heappop(ready)[1]
        yield node
        for target in node.targets:
            if (node, target) not in back:
                if target not in waits:
                    waits[target] = sum((source, target) not in back for source in target.sources)
                waits[target] -= 1
                if not waits[target]:
                    heapq.heappush(ready, (target.number, target))


def _dominates(head: Node, latch: Node, entry: Node) -> bool:
    seen, pending = {head}, [latch]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += node.sources
    return entry not in seen
