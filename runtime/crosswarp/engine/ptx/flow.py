"""Translate a function's statements and jumps, and inline its calls."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from crosswarp.engine import ir, limits
from crosswarp.engine.builder import Mismatch
from crosswarp.engine.errors import LimitExceeded, NotCheckable
from crosswarp.engine.ir import BOOL, I32, I64, INTEGERS, Block, Constant, Place, Value, address_of
from crosswarp.engine.ptx.context import Context, items
from crosswarp.engine.ptx.frame import Frame, Parts, part_at
from crosswarp.engine.ptx.graph import JUMPS, Graph, Node, reads_and_writes
from crosswarp.engine.ptx.module import Module
from crosswarp.engine.ptx.recursion import DEEPEST, Recursion
from crosswarp.engine.ptx.syntax import Function, Location, Operand, Register, Statement, Symbol, Variable
from crosswarp.engine.ptx.tables import EXTERNALS, handler_of
from crosswarp.engine.ptx.variables import Variables

_FEATURES = {
    "allocation in a kernel": ("malloc", "free", "_Znwm", "_Znam", "_ZdlPv", "_ZdaPv"),
    "launches from a kernel": ("cudaLaunchDevice", "cudaGetParameterBuffer", "__cudaCDP2"),
}
_NOT_RUN = {
    "bulk copies (TMA)": "bulk|tensormap",
    "the matrix products of warpgroups (wgmma and tcgen05)": "wgmma|tcgen05",
    "clusters": "cluster|mapa|getctarank",
}


class _ExternalCall:
    def __init__(self, c: Context, name: str, arguments: Sequence[Parts]) -> None:
        self.name, self._c, self._arguments = name, c, arguments
        self.results: list[Parts] = []

    def argument(self, position: int, type: ir.Type) -> Value:
        return part_at(self._c.builder, self._arguments[position], 0, type)

    def give(self, value: Value, signed: bool = False) -> None:
        b = self._c.builder
        if value.type.bits < 32:
            value = b.convert(b.bitcast(value, INTEGERS[value.type.bits]), I32, signed)
        self.results = [{0: value}]


class Inliner:
    def __init__(self, c: Context, module: Module, entry: str) -> None:
        self.statement: Statement | None = None
        """The one that is being translated."""
        self._c, self._b, self._module, self._reach = c, c.builder, module, module.reached(entry)
        self._variables = Variables(c, module, self._reach)
        self._graphs: dict[Function, Graph] = {}
        self._callees = {function: set(self._called_by(function)) for function in self._reach.functions}
        self._recursions: dict[Frame, Recursion] = {}
        self._needed: dict[Frame, tuple[Node, int]] = {}
        """Where each frame is. A recursive call keeps the registers that are needed from there on."""
        self._frame: Frame | None = None
        self._limit = limits.INSTRUCTIONS.value
        c.symbol = lambda symbol: self._variables.value(symbol, self.frame)

    @property
    def frame(self) -> Frame:
        assert self._frame
        return self._frame

    def _called_by(self, function: Function) -> Iterator[Function]:
        for each in self._module.body(function).statements:
            if each.opcode.name == "call":
                yield from self._candidates(*each.operands)

    def _candidates(self, results: Operand, target: Operand, arguments: Operand) -> list[Function]:
        if isinstance(target, Symbol):
            return [each for each in self._module.named_by((target,)) if isinstance(each, Function)]
        wanted = _sizes(items(results)), _sizes(items(arguments))
        return [
            f for f in self._reach.addressed if (_sizes(f.results), _sizes(f.parameters)) == wanted and not f.is_kernel
        ]

    def _is_recursive(self, function: Function) -> bool:
        seen, pending = set(), list(self._callees[function])
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                pending += self._callees[each]
        return function in seen

    # --- Functions ---

    def inline(self, function: Function, arguments: Sequence[Parts] | None) -> list[Parts]:
        """A kernel has its arguments in memory."""
        c, b, body = self._c, self._b, self._module.body(function)
        if function not in self._graphs:
            self._graphs[function] = Graph(function, body, self._is_recursive(function))
        graph, caller, place = self._graphs[function], self._frame, b.place
        frame = Frame(b, function, graph, caller, self._module.source_name(function.name))
        self._frame = c.frame = frame
        if frame.is_recursive:
            depth = next((each.depth for each in self._recursions.values()), None)
            self._recursions[frame] = Recursion(c, depth)
        for variable in (each for each in body.variables if each.space == "local"):
            frame.locals[variable] = self._local(variable)
        if arguments is not None:
            self._pass(frame, arguments)
        if frame.is_recursive:
            b.jump(self._recursions[frame].start)
            b.enter(self._recursions[frame].start)
        for register in graph.unset:
            frame.set(register, b.unset(INTEGERS[register.bits], self._module.source_name(register.name)))
        self._run(graph)
        if frame.is_recursive:
            self._recursions.pop(frame).leave()
        results = self._results(frame)
        self._frame, b.place = caller, place
        c.frame = caller or frame
        return results

    def _local(self, variable: Variable) -> Callable[[], Value]:
        if recursion := self._recursions.get(self.frame):
            return partial(recursion.part_of, self._variables.local(variable, DEEPEST), variable.size)
        return partial(Constant, I64, address_of(self._variables.local(variable)))

    def _pass(self, frame: Frame, arguments: Sequence[Parts]) -> None:
        b = self._b
        for parameter, parts in zip(frame.function.parameters, arguments, strict=True):
            if isinstance(parameter, Register):
                frame.set(parameter, part_at(b, parts, 0, INTEGERS[parameter.bits]))
            elif not frame.is_recursive:
                frame.parameters[parameter] = parts
            else:
                own = frame.parameters.setdefault(
                    parameter, {at: frame.new_variable(v.type) for at, v in parts.items()}
                )
                for offset, variable in own.items():
                    b.assign(variable, part_at(b, parts, offset, variable.type))  # type: ignore[arg-type]

    def _results(self, frame: Frame) -> list[Parts]:
        found = (
            {0: frame.get(r)} if isinstance(r, Register) else frame.parameters.get(r, {})
            for r in frame.function.results
        )
        return [{offset: frame.lasting(value) for offset, value in parts.items()} for parts in found]

    def _call(self, results: Operand, target: Operand, arguments: Operand) -> None:
        c, b, frame = self._c, self._b, self.frame
        given = [
            dict(frame.parameters.get(each.target, {}))
            if isinstance(each, Symbol) and isinstance(each.target, Variable)
            else {0: frame.lasting(c.read_whole(each))}
            for each in items(arguments)
        ]
        candidates = self._candidates(results, target, arguments)
        if isinstance(target, Symbol):
            if not candidates:
                raise Mismatch("it calls a function that is not declared")
            self._receive(results, self._call_one(candidates[0], given))
            return
        joined: list[Parts] = [{} for _ in items(results)]
        cases = {self._variables.address_of_function(each): Block() for each in candidates}
        b.switch(c.read(target, I64), wild := Block(), cases)
        after = Block()
        for function, block in zip(candidates, cases.values(), strict=True):
            b.enter(block)
            for into, parts in zip(joined, self._call_one(function, given), strict=True):
                into |= {} if into else {offset: ir.Register(value.type) for offset, value in parts.items()}
                for offset, variable in into.items():
                    b.assign(variable, part_at(b, parts, offset, variable.type))  # type: ignore[arg-type]
            b.jump(after)
        b.enter(wild)
        b.trap("it calls through a pointer that is null, or that leads to no function of its type", is_undefined=True)
        b.end()
        b.enter(after)
        self._receive(results, joined)

    def _receive(self, results: Operand, values: Sequence[Parts]) -> None:
        for result, parts in zip(items(results), values, strict=False):
            if isinstance(result, Symbol) and isinstance(result.target, Variable):
                self.frame.parameters[result.target] = parts
            elif isinstance(result, Register):
                self.frame.set(result, part_at(self._b, parts, 0, INTEGERS[result.bits]))

    def _call_one(self, function: Function, arguments: Sequence[Parts]) -> list[Parts]:
        if function.is_kernel:
            raise Mismatch("it calls a kernel")
        if function.span:
            active = next((each for each in self._recursions if each.function is function), None)
            return self._call_again(active, arguments) if active else self.inline(function, arguments)
        if function.name not in EXTERNALS:
            name = self._module.source_name(function.name)
            feature = next((key for key, names in _FEATURES.items() if function.name.startswith(names)), None)
            reason = f"the checker does not run {feature}" if feature else "its file does not define that"
            raise NotCheckable(f"the kernel calls `{name}`, and {reason}")
        EXTERNALS[function.name](self._c, call := _ExternalCall(self._c, function.name, arguments))
        return call.results

    def _call_again(self, active: Frame, arguments: Sequence[Parts]) -> list[Parts]:
        frames = list(self._recursions)
        kept = [each for frame in frames[frames.index(active) :] for each in self._still_needed(frame)]
        recursion = self._recursions[active]
        with recursion.keeping(kept):
            self._pass(active, arguments)
            recursion.call_again()
            return self._results(active)

    def _still_needed(self, frame: Frame) -> list[ir.Register]:
        node, position = self._needed[frame]
        later = {each for statement in node.statements[position:] for each in reads_and_writes(statement)[0]}
        later.update(*(target.live for target in node.targets))
        values = [value for register, value in frame.values.items() if register in later]
        values += [v for each in frame.function.parameters for v in frame.parameters.get(each, {}).values()]  # type: ignore[arg-type]
        return [each for each in (*values, self._recursions[frame].ticket) if isinstance(each, ir.Register)]

    # --- Statements ---

    def _run(self, graph: Graph) -> None:
        """A node that only one other jumps to continues that one's block. One that none jumps to is left out."""
        b, frame = self._b, self.frame
        blocks: dict[Node, Block] = {} if graph.is_reducible else {node: Block() for node in graph.nodes[1:]}
        open_to: Node | None = graph.nodes[0]
        for node in (*graph.nodes, graph.exit):
            if open_to is not None and (open_to is not node or node.starts_loop or node in blocks):
                if open_to is not node and node not in blocks and node is not graph.exit:
                    continue
                b.jump(blocks.setdefault(open_to, Block()))
                open_to = None
            if open_to is None:
                if node not in blocks and node is not graph.exit:
                    continue
                b.enter(blocks.setdefault(node, Block()))
            if node is graph.exit:
                return
            open_to = node.targets[0] if node.targets else None
            for position, statement in enumerate(node.statements):
                self._needed[frame], self.statement = (node, position), statement
                if not statement.location or statement.location.line:  # Line 0 is code that stands for no line.
                    b.come_to(self._place(statement))
                if statement.opcode.name in JUMPS:
                    open_to = self._jump(statement, node, blocks)
                else:
                    self._guarded(statement, partial(self._statement, statement))
            if b.size > self._limit:
                raise LimitExceeded(f"the kernel has too many instructions to check; {limits.INSTRUCTIONS.advice}")

    def _jump(self, jump: Statement, node: Node, blocks: dict[Node, Block]) -> Node | None:
        """Gives the node that the open block leads to, if it is still open."""
        c, b, name = self._c, self._b, jump.opcode.name
        condition = c.read(jump.guard, BOOL) if jump.guard else Constant(BOOL, 1)
        if isinstance(condition, Constant):
            if not condition.bits:
                return node.targets[-1]
            if name in ("bra", "ret"):
                return node.targets[0]
        else:
            taken = blocks.setdefault(node.targets[0], Block()) if name in ("bra", "ret") else Block()
            b.mark_choice(jump.line)
            b.branch(condition, taken, blocks.setdefault(node.targets[-1], Block()))
            if name in ("bra", "ret"):
                return None
            b.enter(taken)
        if name == "brx":
            targets = node.targets[: len(items(jump.operands[1]))]
            cases = {index: blocks.setdefault(target, Block()) for index, target in enumerate(targets)}
            index = c.read(jump.operands[0], I32)
            with b.when(b.compare("uge", index, len(cases))):
                b.trap("it jumps with an index that is outside its table", is_undefined=True)
                c.end_thread()
            b.mark_choice(jump.line)
            b.switch(index, cases[0], cases)
            return None
        if name == "trap":
            b.trap("it executes `trap`, as `__trap()` does")
        b.end()
        return None

    def _guarded(self, statement: Statement, action: Callable[[], None]) -> None:
        condition = self._c.read(statement.guard, BOOL) if statement.guard else None
        if isinstance(condition, ir.Register):
            with self._b.when(condition):
                action()
        elif condition is None or condition.bits:
            action()

    def _statement(self, statement: Statement) -> None:
        if handler := handler_of(op := statement.opcode):
            handler.run(self._c, op, *statement.operands)
        elif op.name == "call":
            self._call(*statement.operands)
        else:
            feature = next((name for name, words in _NOT_RUN.items() if re.search(words, op.text)), None)
            reason = f", since it does not run {feature}" if feature else ""
            raise NotCheckable(f"the checker cannot run the PTX instruction `{op.text}`{reason}")

    def _place(self, statement: Statement) -> Place:
        frame, location = self.frame, statement.location
        if location is None or location.file not in self._module.files:
            if self._module.files:  # A prologue, or a function with no lines.
                return frame.called_at or Place(None, statement.line)
            return Place(None, statement.line, frame.name, frame.called_at)
        if location not in frame.places:
            frame.places[location] = self._place_of(location)
        return frame.places[location]

    def _place_of(self, location: Location) -> Place:
        caller = self._place_of(location.inlined_at) if location.inlined_at else self.frame.called_at
        name = "an inlined function" if location.inlined_at else self.frame.name
        return Place(self._module.files.get(location.file), location.line, name, caller)


def _sizes(parameters: Sequence[Operand | Variable]) -> list[int]:
    named = (each.target if isinstance(each, Symbol) else each for each in parameters)
    return [each.size if isinstance(each, Variable) else getattr(each, "bits", 32) // 8 for each in named]
