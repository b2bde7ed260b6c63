"""Translate a function's blocks, in an order in which lanes that part meet again, with every call inlined."""

from collections import Counter
from collections.abc import Sequence

from crosswarp.engine import limits
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.ir import BOOL, Block, Constant, Place, Register
from crosswarp.engine.spirv import copies
from crosswarp.engine.spirv.context import Context, Pointer, Scalars, value
from crosswarp.engine.spirv.module import Function, Op
from crosswarp.engine.spirv.types import Type
from crosswarp.engine.spirv.variables import pass_argument

_MERGES = {"LoopMerge": 2, "SelectionMerge": 1}
"""How many labels each has."""


def _successors(c: Context, function: Function, last: Op) -> Sequence[int]:
    if last.name == "Switch":  # A case has one word or two, which only its selector's type tells.
        step = 2 + (_has_wide_selector(c, function, last))
        return last.words[1::step]
    return last.words[:1] if last.name == "Branch" else last.words[1:3] if last.name == "BranchConditional" else ()


def _has_wide_selector(c: Context, function: Function, switch: Op) -> bool:
    selector, declared = switch.words[0], c.module.declared
    ops = (declared.get(selector, switch), *function.parameters, *function.ops())
    type = next(declared[op.words[0]] for op in ops if op.words[1:2] == (selector,) and _is_integer(c, op.words[0]))
    return type.words[1] == 64


def _is_integer(c: Context, id: int) -> bool:
    return id in c.module.declared and c.module.declared[id].name == "TypeInt"


class _Graph:
    def __init__(self, c: Context, function: Function) -> None:
        blocks = function.blocks
        self.successors = {label: _successors(c, function, ops[-1]) for label, ops in blocks.items()}
        self.entrances = Counter(target for targets in self.successors.values() for target in set(targets))
        self.returns = sum(ops[-1].name.startswith("Return") for ops in blocks.values())
        positions = {label: position for position, label in enumerate(blocks)}

        def onward(label: int) -> list[int]:
            """The last of these is searched first, and so comes last in the order."""
            merges = [each for op in blocks[label][-2:-1] for each in op.words[: _MERGES.get(op.name, 0)]]
            return [*sorted(self.successors[label], key=positions.__getitem__), *reversed(merges)]

        first = next(iter(blocks))
        finished, seen, path = [], {first}, [(first, onward(first))]
        while path:
            if not path[-1][1]:
                finished.append(path.pop()[0])
            elif (label := path[-1][1].pop()) not in seen:
                seen.add(label)
                path.append((label, onward(label)))
        self.order = finished[::-1]


class _Inlined:
    def __init__(self, c: Context, function: Function, type: Type | None, caller: Place | None) -> None:
        if ("graph", function.id) not in c.memo:
            c.memo["graph", function.id] = _Graph(c, function)
        self._c, self._function, self._type, self._caller = c, function, type, caller
        self._graph: _Graph = c.memo["graph", function.id]
        self._name = c.module.names.get(function.id, f"%{function.id}").partition("(")[0]
        self._blocks: dict[int, Block] = {}
        self._incoming: dict[int, list[Register]] = {}
        self._after, self._continues = Block(), True
        """`_continues` is whether the next block goes on where the builder is."""
        self.result: Scalars | Pointer = tuple(map(Register, type.scalars)) if type else ()

    def translate(self) -> None:
        b, order, most = self._c.builder, self._graph.order, limits.INSTRUCTIONS.value
        entered = set()
        for label, following in zip(order, [*order[1:], None], strict=True):
            if not self._continues:
                if label not in self._blocks:
                    continue
                b.enter(self._blocks[label])
                entered.add(label)
            self._continues = False
            *body, last = self._function.blocks[label]
            for op in body:
                self._step(op)
                if b.size > most:
                    raise LimitExceeded(f"the kernel has too many instructions; {limits.INSTRUCTIONS.advice}")
            self._step(last, label, following)
        if self._blocks.keys() - entered:
            raise NotCheckable("the checker cannot follow a jump into the middle of a loop")
        if not self._continues:
            b.enter(self._after)

    def _step(self, op: Op, label: int | None = None, following: int | None = None) -> None:
        c = self._c
        c.op = op
        file, line = op.line or (None, op.number)
        c.builder.come_to(Place(file, line, self._name, self._caller))
        if label is not None:
            self._leave(op, label, following)
        elif op.name == "Phi":
            c.define(op.words[1], c.types[op.words[0]], tuple(map(c.builder.variable, self._registers(op))))
        elif op.name not in _MERGES:
            c.run(op)

    def _registers(self, phi: Op) -> list[Register]:
        if phi.words[1] not in self._incoming:
            self._incoming[phi.words[1]] = list(map(Register, self._c.types[phi.words[0]].scalars))
        return self._incoming[phi.words[1]]

    def _edge(self, label: int, target: int) -> None:
        for op in self._function.blocks[target]:
            if op.name != "Phi":
                break
            given = self._c[op.words[2 + 2 * op.words[3::2].index(label)]]
            for register, each in zip(self._registers(op), given, strict=True):
                self._c.builder.assign(register, each)

    def _block(self, label: int, target: int) -> Block:
        self._edge(label, target)
        return self._blocks.setdefault(target, Block())

    def _leave(self, op: Op, label: int, following: int | None) -> None:
        c, b, targets = self._c, self._c.builder, self._graph.successors[label]
        if op.name.startswith("Return"):
            return self._return(op, is_last=following is None and self._graph.returns == 1)
        if not targets:
            if op.name != "Unreachable":
                raise ValueError("a block must end with a branch or a return")
            b.trap("the compiler was promised that no thread comes here")
            return b.end()
        cases = {0: targets[-1]}
        if op.name == "Switch":
            step = (len(op.words) - 2) // max(1, len(targets) - 1)
            starts = range(2, len(op.words), step or 1)
            literals = [sum(word << 32 * n for n, word in enumerate(op.words[at : at + step - 1])) for at in starts]
            mask = (1 << c.scalar(op.words[0]).type.bits) - 1
            cases = dict(zip((each & mask for each in literals), targets[1:], strict=True))
        choice = Constant(BOOL, 0) if op.name == "Branch" else c.scalar(op.words[0])
        if not isinstance(choice, Constant):
            b.mark_choice(op.number)
            if op.name == "Switch":
                blocks = {case: self._block(label, target) for case, target in cases.items()}
                return b.switch(choice, self._block(label, targets[0]), blocks)
            return b.branch(choice, *(self._block(label, target) for target in targets))
        target = cases.get(choice.bits, targets[0])
        self._continues = target == following and self._graph.entrances[target] == 1
        return self._edge(label, target) if self._continues else b.jump(self._block(label, target))

    def _return(self, op: Op, is_last: bool) -> None:
        c = self._c
        if self._type is None:
            copies.require_finished(c)
            c.builder.end()
        elif is_last:
            self.result, self._continues = c.get(op.words[0]) if op.words else (), True
        else:
            for register, each in zip(self.result, c[op.words[0]] if op.words else (), strict=True):
                c.builder.assign(register, each)  # type: ignore[arg-type]
            c.builder.jump(self._after)


def inline(
    c: Context, function: Function, arguments: Sequence[Scalars | Pointer], type: Type | None, caller: Place | None
) -> Scalars | Pointer:
    """The kernel itself has no `type`."""
    name, active = c.module.names.get(function.id, f"%{function.id}"), c.memo.setdefault("active", set())
    if not function.blocks:
        raise NotCheckable(f"the kernel calls `{name}`, which the module does not define")
    if function.id in active:
        raise NotCheckable(f"`{name}` calls itself, which neither Vulkan nor OpenCL allows")
    active.add(function.id)
    for parameter, given in zip(function.parameters, arguments, strict=True):
        pass_argument(c, parameter, given)
    (inlined := _Inlined(c, function, type, caller)).translate()
    active.remove(function.id)
    return inlined.result


def call(c: Context, function: int, arguments: Sequence[Scalars | Pointer]) -> Scalars:
    """For an instruction that takes a function, which gives numbers."""
    op, place, callee = c.op, c.builder.place, c.module.functions[function]
    result = inline(c, callee, arguments, c.types[callee.result], place)
    c.op, c.builder.place = op, place
    if isinstance(result, Pointer):
        raise ValueError("its function must give a number")
    return result


@value("FunctionCall")
def _call(c: Context, type: Type, function: int, *arguments: int) -> Scalars | Pointer:
    op, place = c.op, c.builder.place
    c.builder.size += 1
    # llvm-spirv wraps a kernel in a function that only calls it.
    is_wrapper = c.module.is_opencl and not place.file and not place.caller and place.function.startswith("%")
    result = inline(c, c.module.functions[function], list(map(c.get, arguments)), type, None if is_wrapper else place)
    c.op = op
    return result
