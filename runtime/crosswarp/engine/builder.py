"""Write thread IR. Every operation is defined for all operands, so no kernel can crash the process."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from crosswarp.engine import folding
from crosswarp.engine.ir import (
    BF16,
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    INTEGERS,
    Access,
    Action,
    Block,
    Constant,
    Instruction,
    Origin,
    Place,
    Program,
    Register,
    Rounding,
    Scope,
    Site,
    Space,
    Special,
    Storage,
    Trait,
    Type,
    Value,
)

Operand = Value | int | float
"""A plain number takes the type of the other operands."""

_DIVISIONS, _SHIFTS = frozenset({"udiv", "sdiv", "urem", "srem"}), frozenset({"shl", "lshr", "ashr"})
_INTEGER_OPS = frozenset({"add", "sub", "mul", "and", "or", "xor"}) | _DIVISIONS | _SHIFTS
_FLOAT_OPS = frozenset({"fadd", "fsub", "fmul", "fdiv", "frem", "fneg"})
_INTEGER_INTRINSICS = {
    **dict.fromkeys(("ctpop", "ctlz", "cttz", "bitreverse"), 1),
    **dict.fromkeys(("smin", "smax", "umin", "umax", "sadd.sat", "uadd.sat", "ssub.sat", "usub.sat"), 2),
}
_FLOAT_INTRINSICS = {
    **dict.fromkeys(("fabs", "sqrt", "floor", "ceil", "trunc", "rint", "round"), 1),
    **dict.fromkeys(("copysign", "minnum", "maxnum", "least", "greatest"), 2),
    "fma": 3,
}
_OF_OUR_OWN = frozenset({"least", "greatest"})
"""native/floats.py has these."""
_MODES = {Rounding.TOWARD_ZERO: 0, Rounding.UP: 2, Rounding.DOWN: 3}
"""As LLVM numbers them."""
_ROUNDERS = {Rounding.NEAREST_EVEN: "rint", Rounding.UP: "ceil", Rounding.DOWN: "floor"}
_SHORT = {F16: "half", BF16: "bfloat"}
MOST_STORAGES = 60_000


class Mismatch(Exception):
    """Operands have types that the operation cannot take."""


class Builder:
    def __init__(self) -> None:
        self.program = Program([], [Storage("", Space.GLOBAL)], uses_width=False)
        self.place = Place(None, 0)
        self.size = 0
        self.enter(Block())

    def emit(self, op: str, type: Type, operands: tuple[Value, ...], detail: Any = None) -> Register:
        result = Register(type)
        self.size += 1
        self._instructions.append(Instruction(op, (result,), operands, detail, self.place))
        return result

    def _effect(self, op: str, operands: tuple[Value, ...], detail: Any, results: tuple[Register, ...] = ()) -> None:
        self.size += 1 + len(results) + len(operands) // 2
        self._instructions.append(Instruction(op, results, operands, detail, self.place))

    # --- Values ---

    def constant(self, type: Type, number: int | float) -> Value:
        if not type.is_float:
            return folding.integer(type, int(number))
        return folding.real(type, number) or self.convert(self.constant(F64, number), type)

    def _alike(self, operands: Sequence[Operand]) -> tuple[Value, ...]:
        type, has_numbers = None, False
        for each in operands:
            if isinstance(each, int | float):
                has_numbers = True
            elif type is None:
                type = each.type
            elif each.type is not type:
                raise Mismatch(f"it mixes {type.name} and {each.type.name}")
        assert type
        if not has_numbers:
            return tuple(operands)  # type: ignore[arg-type]
        return tuple(self.constant(type, each) if isinstance(each, int | float) else each for each in operands)

    def op(self, name: str, *operands: Operand) -> Value:
        """An instruction or intrinsic of LLVM's, from the tables above, on operands of one type.

        Shifts take their count modulo the width. A division by zero gives an unset value.
        """
        values = self._alike(operands)
        type = values[0].type
        if name in _FLOAT_OPS or name in _FLOAT_INTRINSICS:
            return self._float_op(name, values)
        if type.is_float or len(values) != _INTEGER_INTRINSICS.get(name, 2):
            raise Mismatch(f"it applies {name} to {len(values)} of {type.name}")
        if name in _DIVISIONS:
            return self._divide(name, *values)
        if name in _SHIFTS:
            values = values[0], self.op("and", values[1], type.bits - 1)
        return self._integer_op(name, values)

    def _integer_op(self, name: str, values: tuple[Value, ...]) -> Value:
        type = values[0].type
        if len(values) == 2 and (folded := folding.binary(name, *values)):
            return folded
        if name in _INTEGER_OPS:
            return self.emit("op", type, values, name)
        zero_is_defined = (Constant(BOOL, 0),) * (name in ("ctlz", "cttz"))
        return self.emit("call", type, values + zero_is_defined, f"llvm.{name}.{type.llvm}")

    def exact(self, name: str, a: Value, b: Value) -> Value:
        """`add`, `sub` or `mul` with a sign, of which an overflow is reported. `dividend` gives `a`, for `a / b`."""
        self._alike((a, b))
        if name == "dividend":
            if isinstance(b, Constant) and b.signed != -1:
                return a
        elif isinstance(a, Constant) and isinstance(b, Constant):
            result = folding.integer(a.type, whole := getattr(operator, name)(a.signed, b.signed))
            if result.signed == whole:
                return result
        return self.emit("exact", a.type, (a, b), name)

    def _divide(self, name: str, a: Value, b: Value) -> Value:
        is_zero = self.compare("eq", b, 0)
        divisor = self.select(is_zero, 1, b)
        if name[0] == "s":  # The least number over -1 would trap.
            negates = self.compare("eq", b, -1)
            a, divisor = self.select(negates, self.op("sub", 0, a), a), self.select(negates, 1, divisor)
        return self.unset_if(is_zero, self._integer_op(name, (a, divisor)), Origin.ZERO_DIVISOR)

    def _float_op(self, name: str, values: tuple[Value, ...]) -> Value:
        type = values[0].type
        if not type.is_float or len(values) != _FLOAT_INTRINSICS.get(name, 2 - (name == "fneg")):
            raise Mismatch(f"it applies {name} to {len(values)} of {type.name}")
        if type is BF16 and name == "fma":
            a, b, c = (self.convert(each, F64) for each in values)
            return self.convert(self._sum_rounded_to_odd(self.op("fmul", a, b), c), type)
        if type.bits < 32:  # With twice the digits, rounding twice is the same as rounding once.
            wide = F64 if name == "fma" else F32
            return self.convert(self._float_op(name, tuple(self.convert(each, wide) for each in values)), type)
        if name in _FLOAT_OPS:
            return self.emit("op", type, values, name)
        return self.emit("call", type, values, "llvm." * (name not in _OF_OUR_OWN) + f"{name}.f{type.bits}")

    def _sum_rounded_to_odd(self, a: Value, b: Value) -> Value:
        """Of doubles. Rounding it again, to a narrow type, is then as rounding the exact sum."""
        total = self.op("fadd", a, b)
        part = self.op("fsub", total, a)
        error = self.op("fadd", self.op("fsub", a, self.op("fsub", total, part)), self.op("fsub", b, part))
        bits = self.to_bits(total)
        toward_zero = self.op("sub", bits, self.op("lshr", self.op("xor", bits, self.to_bits(error)), 63))
        return self.select(self.compare("one", error, 0), self.from_bits(self.op("or", toward_zero, 1), F64), total)

    def rounded(self, name: str, rounding: Rounding, *operands: Operand) -> Value:
        """`fadd`, `fsub`, `fmul`, `fdiv`, `sqrt` or `fma`."""
        if not rounding:
            return self.op(name, *operands)
        values = self._alike(operands)
        if (type := values[0].type) not in (F32, F64):
            raise Mismatch(f"it rounds {type.name} in a direction")
        return self.emit("call", type, (*values, Constant(I32, _MODES[rounding])), f"directed.{name}.f{type.bits}")

    def library(self, name: str, *operands: Operand) -> Value:
        """A function of the C library that takes and gives `double`, rounded to the type of the operands."""
        values = self._alike(operands)
        wide = tuple(self.convert(each, F64) for each in values)
        return self.convert(self.emit("call", F64, wide, name), values[0].type)

    def compare(self, predicate: str, a: Operand, b: Operand) -> Value:
        """With a predicate of LLVM's `icmp` or `fcmp`."""
        left, right = self._alike((a, b))
        if left.type.is_float:
            wide = left.type if left.type.bits >= 32 else F32
            return self.emit("op", BOOL, (self.convert(left, wide), self.convert(right, wide)), f"fcmp {predicate}")
        if isinstance(left, Constant) and isinstance(right, Constant):
            return folding.comparison(predicate, left, right)
        return self.emit("op", BOOL, (left, right), f"icmp {predicate}")

    def select(self, condition: Value, a: Operand, b: Operand) -> Value:
        chosen, other = self._alike((a, b))
        _require(condition, BOOL)
        if isinstance(condition, Constant):
            return chosen if condition.bits else other
        return self.emit("select", chosen.type, (condition, chosen, other))

    def bitcast(self, value: Value, type: Type) -> Value:
        if value.type.bits != type.bits:
            raise Mismatch(f"it takes {value.type.name} for {type.name}")
        if isinstance(value, Constant):
            return Constant(type, value.bits)
        return value if value.type is type else self.emit("cast", type, (value,), "bitcast")

    def to_bits(self, value: Value, type: Type = I64) -> Value:
        return self.convert(self.bitcast(value, INTEGERS[value.type.bits]), type)

    def from_bits(self, bits: Value, type: Type) -> Value:
        return self.bitcast(self.convert(bits, INTEGERS[type.bits]), type)

    def convert(self, value: Value, type: Type, signed: bool = False, rounding: Rounding | None = None) -> Value:
        """`signed` is about whichever side is an integer. A float that no integer can hold gives the nearest."""
        source = value.type
        if source is type:
            return value
        if source.is_float and type.is_float:
            return self._between_floats(value, type, rounding or Rounding.NEAREST_EVEN)
        if source.is_float:
            wide = value if source.bits >= 32 else self.convert(value, F32)
            whole = self.op(_ROUNDERS[rounding], wide) if rounding in _ROUNDERS else wide
            return self.emit("call", type, (whole,), f"llvm.fpto{'us'[signed]}i.sat.{type.llvm}.f{wide.type.bits}")
        if type.is_float:
            return self._from_integer(value, type, signed, rounding or Rounding.NEAREST_EVEN)
        if isinstance(value, Constant):
            return folding.integer(type, value.signed if signed else value.bits)
        return self.emit("cast", type, (value,), "trunc" if type.bits < source.bits else "sext" if signed else "zext")

    def _from_integer(self, value: Value, type: Type, signed: bool, rounding: Rounding) -> Value:
        if type.bits >= 32 and not rounding:
            return self.emit("cast", type, (value,), "sitofp" if signed else "uitofp")
        if value.type.bits < 64:
            return self.convert(self._from_integer(value, F64, signed, Rounding.NEAREST_EVEN), type, rounding=rounding)
        # A double cannot hold it, but can hold each of its halves.
        high = self.convert(self.op("and", value, -1 << 32), F64, signed)
        low = self.convert(self.op("and", value, 2**32 - 1), F64)
        if type is F64:
            return self.rounded("fadd", rounding, high, low)
        return self.convert(self._sum_rounded_to_odd(high, low), type, rounding=rounding)

    def _between_floats(self, value: Value, type: Type, rounding: Rounding) -> Value:
        source = value.type
        number = folding.number_in(value) if isinstance(value, Constant) and not rounding else None
        if number is not None and (folded := folding.real(type, number)):
            return folded
        if source in _SHORT:
            return self.convert(self.emit("call", F32, (value,), f"from_{_SHORT[source]}"), type, rounding=rounding)
        if source.bits < 32:
            wide = self.emit("call", F64, (self.to_bits(value, I32), *_format(source)), "cw_widen")
            return self.convert(wide, type, rounding=rounding)
        if type is F64 or (type is F32 and not rounding):
            return self.emit("cast", type, (value,), "fpext" if type is F64 else "fptrunc")
        if source is F32 and type in _SHORT and not rounding:
            return self.emit("call", type, (value,), f"to_{_SHORT[type]}")
        operands = (self.convert(value, F64), *_format(type), Constant(I32, int(rounding)))
        return self.from_bits(self.emit("call", I32, operands, "cw_narrow"), type)

    def flushed(self, value: Value) -> Value:
        """A denormal number becomes the zero of its sign."""
        type, sign = value.type, 1 << value.type.bits - 1
        if not isinstance(value, Constant):
            return self.emit("call", type, (value,), f"flush.{type.name}")
        return value if value.bits & sign - (sign >> type.exponent_bits) else Constant(type, value.bits & sign)

    def unset(self, type: Type, origin: Origin | str) -> Value:
        """A value that must not be used. A string is the name of the variable that it comes from."""
        return self.emit("unset", type, (), origin)

    def unset_if(self, condition: Value, value: Value, origin: Origin | str) -> Value:
        if condition == Constant(BOOL, 0):
            return value
        return self.select(condition, self.unset(value.type, origin), value)

    def settled(self, value: Value) -> Value:
        """The same bits, which count as set."""
        return self.emit("settle", value.type, (value,))

    def variable(self, value: Value) -> Register:
        """A register that may be assigned again."""
        return self.emit("copy", value.type, (value,))

    def assign(self, variable: Register, value: Operand) -> None:
        self._effect("copy", self._alike((variable, value))[1:], None, (variable,))

    def special(self, which: Special, index: int = 0) -> Value:
        self.program.uses_width |= which is Special.WIDTH
        return self.emit("special", I32, (), which + index)

    def thread_index(self) -> Value:
        """In its block, counted along x first. `Special.FLAT_ID` counts by subgroup and lane, which may differ."""
        return self.special(Special.FLAT_ID)

    # --- Memory ---

    def storage(self, storage: Storage) -> int:
        if len(self.program.storages) >= MOST_STORAGES:
            raise Mismatch(f"the kernel has more than {MOST_STORAGES} variables")
        self.program.storages.append(storage)
        return len(self.program.storages) - 1

    def load(self, address: Value, types: Sequence[Type], access: Access) -> tuple[Register, ...]:
        results = tuple(map(Register, types))
        self._effect("load", (_require(address, I64),), access, results)
        return results

    def store(self, address: Value, values: Sequence[Value], access: Access) -> None:
        self._effect("store", (_require(address, I64), *values), access)

    def move(self, target: Value, source: Value, write: Access, read: Access) -> None:
        """Copies bytes, of which each stays set or unset."""
        self._effect("move", (_require(target, I64), _require(source, I64)), (write, read))

    def forget(self, storage: int) -> None:
        """Makes all of a private variable unset."""
        self._effect("forget", (), storage)

    def check_index(self, address: Value, index: Value, extent: Value | int, site: Site) -> Value:
        """Gives the address, or one that reaches nothing if the index is reported as out of bounds."""
        return self.emit("check_index", I64, self._alike((address, _require(index, I64), extent)), site)

    def bytes_from(self, address: Value) -> Value:
        """To the end of the address's array."""
        return self.emit("ask", I64, (_require(address, I64),), "cw_bytes_from")

    def space_of(self, address: Value) -> Value:
        return self.emit("ask", I64, (_require(address, I64),), "cw_space_of")

    def peek(self, address: Value, type: Type, site: Site) -> Value:
        """The first half of an atomic. No other thread runs before `commit`."""
        return self.from_bits(self.emit("peek", I64, (_require(address, I64),), site), type)

    def commit(self, address: Value, old: Value, new: Value, site: Site) -> None:
        self._effect("commit", (address, *map(self.to_bits, self._alike((old, new)))), site)

    def fence(self, site: Site) -> None:
        self._effect("fence", (), site)

    def trap(self, note: str, is_undefined: bool = False) -> None:
        self._effect("trap", (), Site(Action.USE, self.place, note=note, is_undefined=is_undefined))

    def print(self, format: Value, arguments: Value) -> Value:
        """CUDA's `vprintf`, given two addresses."""
        return self.emit("print", I32, (_require(format, I64), _require(arguments, I64)), Site(Action.USE, self.place))

    # --- Waiting for other threads ---

    def barrier(self, site: Site, naming: Sequence[Value] = ()) -> None:
        """Lanes may name each other by a mask, after any values that they exchange.

        A block's barrier may have a number, a count and a vote. `Special.ACTIVE` then counts the votes and the voters.
        """
        if naming:
            turn = (Constant(I64, 0),) * (site.meets is Scope.BLOCK)  # native/turns.py may fill it.
            self._effect("offer", (*turn, *map(self.to_bits, naming)), None)
            site = site._replace(traits=site.traits | Trait.NAMED.value)
        self.program.uses_width |= Scope.SUBGROUP in (site.meets, site.scope)
        self._leave("wait", (), site, [after := Block()])
        self.enter(after)

    def exchange(self, values: Sequence[Value], whole: bool = False) -> None:
        """Waits for the lanes that come here too. Until its next wait, a thread can then read what they gave."""
        if len(values) >> 16:
            raise Mismatch(f"it exchanges {len(values)} values")
        self._effect("offer", tuple(map(self.to_bits, values)), None)
        traits = Trait.WHOLE.value * whole
        self.barrier(Site(Action.EXCHANGE, self.place, len(values), traits=traits, meets=Scope.SUBGROUP))

    def from_lane(self, lane: Value, position: Value | int, type: Type) -> Value:
        """One of the values that a lane gave. It is unset if the lane took no part."""
        return self.from_bits(self.emit("lane", I64, self._alike((_require(lane, I32), position))), type)

    # --- Control ---

    def come_to(self, place: Place) -> None:
        """For each instruction of the source."""
        self.place = place
        self._block.places.append(place)

    def mark_choice(self, number: int) -> None:
        """The branch or switch that comes next is the source's own."""
        self._block.choice = number

    def enter(self, block: Block) -> None:
        self.program.blocks.append(block)
        self._block, self._instructions = block, block.instructions

    def _leave(self, op: str, operands: tuple[Value, ...], detail: Any, targets: list[Block]) -> None:
        self._effect(op, operands, detail)
        self._block.targets = targets

    def jump(self, target: Block) -> None:
        self._leave("jump", (), None, [target])

    def branch(self, condition: Value, chosen: Block, other: Block) -> None:
        self._leave("branch", (_require(condition, BOOL),), None, [chosen, other])

    def switch(self, value: Value, default: Block, cases: dict[int, Block]) -> None:
        self._leave("switch", (self.to_bits(value),), tuple(cases), [default, *cases.values()])

    def end(self) -> None:
        self._leave("end", (), None, [])

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        self.branch(condition, body := Block(), after := Block())
        self.enter(body)
        yield
        self.jump(after)
        self.enter(after)

    @contextmanager
    def loop(self, start: Operand, stop: Operand, step: Operand = 1) -> Iterator[Value]:
        """Counts up, without a sign. One of the three must be a `Value`."""
        first, last, stride = self._alike((start, stop, step))
        counter = self.variable(first)
        self.jump(head := Block())
        self.enter(head)
        self.branch(self.compare("ult", counter, last), body := Block(), after := Block())
        self.enter(body)
        yield counter
        self.assign(counter, self.op("add", counter, stride))
        self.jump(head)
        self.enter(after)


def _format(type: Type) -> tuple[Constant, Constant]:
    return Constant(I32, type.exponent_bits), Constant(I32, type.bits - 1 - type.exponent_bits)


def _require(value: Value, type: Type) -> Value:
    if value.type is not type:
        raise Mismatch(f"it has {value.type.name} in place of {type.name}")
    return value
