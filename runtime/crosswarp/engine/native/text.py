"""Write a program as LLVM IR: one function, which returns when its thread must wait and is called again to go on.

What must outlast a wait lives in the thread's frame. So a thread needs no stack of its own.
"""

from crosswarp.engine.ir import (
    BOOL,
    Access,
    Action,
    Block,
    Constant,
    Instruction,
    Program,
    Register,
    Site,
    Space,
    Trait,
    Type,
    Value,
    address_of,
)
from crosswarp.engine.native import helpers, windows
from crosswarp.engine.native.liveness import analyze
from crosswarp.engine.native.unset import Origins, may_be_private

ENTRY = "kernel"
_OFFER_BYTES = 16
_LONGEST_BLOCK = 500
"""LLVM takes time as the square of a block's length."""
_ARITHMETIC = {"add": "addition", "sub": "subtraction", "mul": "multiplication", "dividend": "division"}


def _rounded(size: int, unit: int = 16) -> int:
    return -(-size // unit) * unit


def _literal(value: Constant) -> str:
    type = value.type
    if type.llvm == "double":
        return f"0x{value.bits:016X}"
    return f"bitcast (i32 {value.bits} to float)" if type.llvm == "float" else str(value.bits)


class Writer:
    def __init__(self, program: Program, origins: Origins) -> None:
        self.sites: dict[Site, int] = {}
        self.points = [0]
        """The site of each."""
        self.offers = self.windows = 0
        self._program, self._origins, self._liveness = program, origins, analyze(program)
        self._labels = {block: f"b{number}" for number, block in enumerate(program.blocks)}
        self._called: dict[str, str] = {}
        self._lines: list[str] = []
        self._resumes: list[str] = []
        self._values = 0
        self._may_escape = False
        self._lay_out_variables()
        self._lay_out_registers()
        for block in program.blocks:
            self._write_block(block)

    def text(self, has_halves: bool) -> str:
        variables = "ptr %variables" if self._may_escape else "ptr noalias %variables"
        return "\n".join(
            [
                *helpers.preamble(self._called, has_halves),
                f"define i32 @{ENTRY}(ptr %e, ptr noalias %frame, {variables}, i32 %point) nounwind {{",
                *self._entry,
                f"switch i32 %point, label %start [{' '.join(self._resumes)}]",
                *self._lines,
                "}",
            ]
        )

    def _lay_out_variables(self) -> None:
        accesses = [
            each.detail
            for block in self._program.blocks
            for each in block.instructions
            if each.op in ("load", "store") and self._is_private(each.detail)
        ]
        self.homes, end = {}, max((access.site.size for access in accesses), default=0)
        for number, storage in enumerate(self._program.storages):
            if storage.space is Space.PRIVATE and storage.size:
                self.homes[number] = start = _rounded(end, min(128, 1 << (storage.size - 1).bit_length()))
                end = start + storage.size
        self.variable_bytes = _rounded(end)

    def _space_of(self, access: Access) -> Space:
        return self._program.storages[access.storage].space

    def _is_private(self, access: Access) -> bool:
        return self._space_of(access) is Space.PRIVATE

    def _lay_out_registers(self) -> None:
        liveness, lasting = self._liveness, 0
        for block in self._program.blocks:
            if block.instructions[-1].op == "wait":
                lasting |= liveness.at_end(block)
        self._slots = {register: f"%r{number}" for number, register in enumerate(liveness.bits)}
        self._entry, end = [], 0
        for register in sorted(liveness.bits, key=lambda each: -each.type.bits):
            if lasting & liveness.bits[register]:
                self._entry.append(f"{self._slots[register]} = getelementptr i8, ptr %frame, i64 {end}")
                end += register.type.size
            else:
                self._entry.append(f"{self._slots[register]} = alloca {register.type.llvm}")
        self.frame_bytes = _rounded(end)
        self._lines.append("start:")
        # Only an invalid module reads a register that was never assigned, but LLVM would make anything of that.
        for register in liveness.registers(liveness.at_start[self._program.blocks[0]]):
            self._lines.append(f"store {register.type.llvm} zeroinitializer, ptr {self._slots[register]}")
        self._lines.append("br label %b0")

    def _write_block(self, block: Block) -> None:
        self._lines.append(f"{self._labels[block]}:")
        self._block = block
        self._names: dict[Register, str] = {}
        self._assigned: dict[Register, None] = {}
        for position, each in enumerate(block.instructions, 1):
            if not position % _LONGEST_BLOCK:
                label = f"{self._labels[block]}.{position}"
                self._lines += [f"br label %{label}", f"{label}:"]
            getattr(self, f"_{each.op}")(each)

    # --- Names ---

    def _new(self, expression: str) -> str:
        self._values += 1
        self._lines.append(f"%v{self._values} = {expression}")
        return f"%v{self._values}"

    def _name(self, value: Value) -> str:
        if isinstance(value, Constant):
            return _literal(value)
        if value not in self._names:
            self._names[value] = self._new(f"load {value.type.llvm}, ptr {self._slots[value]}")
        return self._names[value]

    def _typed(self, value: Value) -> str:
        return f"{value.type.llvm} {self._name(value)}"

    def _give(self, register: Register, name: str) -> None:
        self._names[register] = name
        if register in self._slots:
            self._assigned[register] = None

    def _leave(self, line: str) -> None:
        live = self._liveness.at_end(self._block)
        for register in self._assigned:
            if live & self._liveness.bits[register]:
                self._lines.append(f"store {self._typed(register)}, ptr {self._slots[register]}")
        self._lines.append(line)

    def _site(self, site: Site) -> str:
        return f"i32 {self.sites.setdefault(site, len(self.sites))}"

    def _at(self, pointer: str, offset: int | str) -> str:
        return self._new(f"getelementptr i8, ptr {pointer}, i64 {offset}") if offset else pointer

    def _invoke(self, result: str, function: str, *arguments: str) -> str:
        if function not in self._called:
            self._called[function] = f"{result} @{function}({', '.join(each.split()[0] for each in arguments)})"
        call = f"call {result} @{function}({', '.join(arguments)})"
        if result != "void":
            return self._new(call)
        self._lines.append(call)
        return ""

    # --- Values ---

    def _copy(self, each: Instruction) -> None:
        self._give(each.results[0], self._name(each.operands[0]))

    _settle = _copy

    def _unset(self, each: Instruction) -> None:
        self._give(each.results[0], _literal(Constant(each.results[0].type, 0)))

    def _op(self, each: Instruction) -> None:
        operands = ", ".join(map(self._name, each.operands))
        self._give(each.results[0], self._new(f"{each.detail} {each.operands[0].type.llvm} {operands}"))

    def _exact(self, each: Instruction) -> None:
        type = each.results[0].type
        note = f"the result of a signed {_ARITHMETIC[each.detail]} does not fit {type.bits} bits"
        site = self._site(Site(Action.USE, each.place, note=note, is_undefined=True))
        function = f"exact_{each.detail}_{type.llvm}"
        self._give(each.results[0], self._invoke(type.llvm, function, "ptr %e", *map(self._typed, each.operands), site))

    def _select(self, each: Instruction) -> None:
        self._give(each.results[0], self._new(f"select {', '.join(map(self._typed, each.operands))}"))

    def _cast(self, each: Instruction) -> None:
        [result] = each.results
        self._give(result, self._new(f"{each.detail} {self._typed(each.operands[0])} to {result.type.llvm}"))

    def _call(self, each: Instruction) -> None:
        [result] = each.results
        self._give(result, self._invoke(result.type.llvm, each.detail, *map(self._typed, each.operands)))

    def _special(self, each: Instruction) -> None:
        self._give(each.results[0], self._new(f"load i32, ptr {self._at('%e', helpers.SPECIALS + 4 * each.detail)}"))

    def _spins(self, each: Instruction) -> None:
        self._give(each.results[0], self._read(BOOL, self._at("%e", helpers.SPINNING)))

    def _yields(self, each: Instruction) -> None:
        self._give(each.results[0], self._read(BOOL, self._at("%e", helpers.YIELDING)))

    def _ask(self, each: Instruction) -> None:
        self._give(each.results[0], self._invoke("i64", each.detail, "ptr %e", self._typed(each.operands[0])))

    # --- Memory ---

    def _read(self, type: Type, pointer: str) -> str:
        if type is BOOL:
            return self._new(f"icmp ne i8 {self._new(f'load i8, ptr {pointer}')}, 0")
        return self._new(f"load {type.llvm}, ptr {pointer}, align 1")

    def _reach(self, each: Instruction, function: str) -> str:
        access, address = each.detail, self._typed(each.operands[0])
        if not self._is_private(access):
            self._may_escape |= may_be_private(self._program, each)
            where = "ptr %e", address, self._site(access.site)
            if each.op == "load" and (reader := windows.reader(access.site, self._space_of(access))):
                tells_origins = len(each.results) > len(access.offsets)
                facts = f"i64 {self.windows}", f"i64 {access.site.alignment - 1}", f"i1 {tells_origins:d}"
                self.windows += 1
                return self._invoke("ptr", reader, *where, *facts)
            return self._invoke("ptr", function, *where)
        starts = max(0, self._program.storages[access.storage].size - access.site.size + 1)
        base, home = address_of(access.storage), self.homes.get(access.storage, 0)
        if isinstance(fixed := each.operands[0], Constant) and 0 <= fixed.bits - base < starts:
            return self._at("%variables", home + fixed.bits - base)
        limits = (f"i64 {number}" for number in (base, starts, home))
        return self._at(
            "%variables", self._invoke("i64", "locate", "ptr %e", address, *limits, self._site(access.site))
        )

    def _load(self, each: Instruction) -> None:
        pointer, offsets = self._reach(each, "cw_read"), each.detail.offsets
        for offset, result in zip(offsets, each.results, strict=False):
            self._give(result, self._read(result.type, self._at(pointer, offset)))
        if len(each.results) == len(offsets):
            return
        if self._is_private(each.detail):
            origins = self._at(pointer, self.variable_bytes)
        else:
            origins = self._new(f"load ptr, ptr {self._at('%e', helpers.ORIGINS)}")
        for offset, twin in zip(offsets, each.results[len(offsets) :], strict=True):
            self._give(twin, self._new(f"load i8, ptr {self._at(origins, offset)}"))

    def _store(self, each: Instruction) -> None:
        self._stored = pointer = self._reach(each, "cw_write")
        for offset, value in zip(each.detail.offsets, each.operands[1:], strict=True):
            typed = f"i8 {self._new(f'zext {self._typed(value)} to i8')}" if value.type is BOOL else self._typed(value)
            self._lines.append(f"store {typed}, ptr {self._at(pointer, offset)}, align 1")
        if self._is_private(each.detail):
            self._fill(self._at(pointer, self.variable_bytes), "0", each.detail.site.size)

    def _move(self, each: Instruction) -> None:
        self._may_escape |= any(self._is_private(side) or side.site.traits & Trait.ANY_SPACE for side in each.detail)
        sites = (self._site(side.site) for side in each.detail)
        self._invoke("void", "cw_move", "ptr %e", *map(self._typed, each.operands), *sites)

    def _store_unset(self, each: Instruction) -> None:
        """Assumes that it follows its store."""
        (access, offset, size), (address, twin) = each.detail, each.operands
        if self._is_private(access):
            self._fill(self._at(self._stored, self.variable_bytes + offset), self._name(twin), size)
        else:
            where = self._typed(address), f"i64 {offset}", f"i32 {size}"
            self._invoke("void", "store_unset", "ptr %e", *where, self._typed(twin), self._site(access.site))

    def _fill(self, pointer: str, byte: str, size: int) -> None:
        if size in (1, 2, 4, 8):
            type = f"i{8 * size}"
            if byte != "0" and size > 1:
                byte = self._new(f"mul {type} {self._new(f'zext i8 {byte} to {type}')}, {256**size // 255}")
            self._lines.append(f"store {type} {byte}, ptr {pointer}, align 1")
        else:
            self._invoke("void", "llvm.memset.p0.i64", f"ptr {pointer}", f"i8 {byte}", f"i64 {size}", "i1 0")

    def _forget(self, each: Instruction) -> None:
        storage = self._program.storages[each.detail]
        if storage.size:
            home = self.homes[each.detail]
            self._fill(self._at("%variables", home), "0", storage.size)
            origin = str(self._origins.number(storage.name))
            self._fill(self._at("%variables", self.variable_bytes + home), origin, storage.size)

    def _with_site(self, result: str, function: str, each: Instruction) -> str:
        return self._invoke(result, function, "ptr %e", *map(self._typed, each.operands), self._site(each.detail))

    def _check_index(self, each: Instruction) -> None:
        self._give(each.results[0], self._with_site("i64", "check_index", each))

    def _peek(self, each: Instruction) -> None:
        self._may_escape |= bool(each.detail.traits & Trait.ANY_SPACE)
        self._give(each.results[0], self._with_site("i64", "cw_peek", each))

    def _commit(self, each: Instruction) -> None:
        address, *values = map(self._typed, each.operands)
        self._invoke("void", "cw_commit", "ptr %e", address, self._site(each.detail), *values)

    def _fence(self, each: Instruction) -> None:
        self._with_site("void", "cw_fence", each)

    def _trap(self, each: Instruction) -> None:
        self._with_site("void", "cw_trap", each)

    def _print(self, each: Instruction) -> None:
        self._may_escape = True
        self._give(each.results[0], self._with_site("i32", "cw_print", each))

    def _require(self, each: Instruction) -> None:
        self._with_site("void", "require", each)

    # --- Lanes ---

    def _offer(self, each: Instruction) -> None:
        count = len(each.operands) if each.detail is None else each.detail
        self.offers = max(self.offers, count)
        offers = self._new(f"load ptr, ptr {self._at('%e', helpers.OFFER)}")
        for position, value in enumerate(each.operands[:count]):
            twin = "i8 0" if each.detail is None else self._typed(each.operands[count + position])
            self._lines.append(f"store {self._typed(value)}, ptr {self._at(offers, _OFFER_BYTES * position)}")
            self._lines.append(f"store {twin}, ptr {self._at(offers, _OFFER_BYTES * position + 8)}")

    def _lane(self, each: Instruction) -> None:
        offer = self._invoke("ptr", each.detail or "cw_lane", "ptr %e", *map(self._typed, each.operands))
        for offset, result in zip((0, 8), each.results, strict=False):
            self._give(result, self._read(result.type, self._at(offer, offset)))

    # --- Control ---

    def _targets(self) -> list[str]:
        return [f"label %{self._labels[target]}" for target in self._block.targets]

    def _count(self, each: Instruction) -> None:
        request = self._new(f"load ptr, ptr {self._at('%e', helpers.REQUEST)}")
        counts = self._new(f"load ptr, ptr {self._at(request, 8)}")
        counter = self._new(f"getelementptr i64, ptr {counts}, {self._typed(each.operands[0])}")
        self._lines.append(
            f"store i64 {self._new('add i64 1, ' + self._new(f'load i64, ptr {counter}'))}, ptr {counter}"
        )

    def _burn(self, each: Instruction) -> None:
        left = self._new(f"sub i64 {self._new('load i64, ptr %e')}, {each.detail}")
        request = self._new(f"load ptr, ptr {self._at('%e', helpers.REQUEST)}")
        left = self._new(f"or i64 {left}, {self._new(f'load volatile i64, ptr {request}')}")
        label = self._labels[self._block]
        self._lines += [
            f"store i64 {left}, ptr %e",
            f"br i1 {self._new(f'icmp slt i64 {left}, 0')}, label %{label}.out, label %{label}.on",
            f"{label}.out:",
            f"call void @cw_exhausted(ptr %e, {self._site(Site(Action.USE, each.place))})",
            "ret i32 0",
            f"{label}.on:",
        ]

    def _jump(self, each: Instruction) -> None:
        self._leave(f"br {self._targets()[0]}")

    def _branch(self, each: Instruction) -> None:
        self._leave(f"br {self._typed(each.operands[0])}, {', '.join(self._targets())}")

    def _switch(self, each: Instruction) -> None:
        default, *others = self._targets()
        cases = " ".join(f"i64 {value}, {target}" for value, target in zip(each.detail, others, strict=True))
        self._leave(f"switch {self._typed(each.operands[0])}, {default} [{cases}]")

    def _wait(self, each: Instruction) -> None:
        self._resumes.append(f"i32 {len(self.points)}, {self._targets()[0]}")
        self._leave(f"ret i32 {len(self.points)}")
        self.points.append(self.sites.setdefault(each.detail, len(self.sites)))

    def _end(self, each: Instruction) -> None:
        self._lines.append("ret i32 0")
