"""Write into a function's IR what the engine must know, and what the back end would otherwise drop.

It is all said in inline PTX, which the back end passes on unread. ptx/marks.py has the instructions.

- A variable that is only read and assigned gets a register. So no read is dropped, and an unset one has a name.
- Any other variable gets a `.local` of its own, in place of a part of the function's frame.
- Signed arithmetic, a subscript, a copy of a structure and a missing `return` become `cw.` instructions.
- So does the read with which an assignment to a bit-field starts, since that is no use of what it reads.
- An integer that is read goes through a `mov`, or the back end would read only the bytes that are used.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import count, islice

from crosswarp.engine.nvptx.types import Types, split, typed

LOCAL = r'%(?:"[^"]*"|[-\w$.]+)'
GLOBAL = r'@("[^"]*"|[-\w$.]+)'
_GLOBAL = re.compile(GLOBAL)
_LOCAL = re.compile(LOCAL)
_INSTRUCTION = re.compile(rf"\s+(?:({LOCAL}) = )?(?:(?:tail|musttail|notail) )?(\w+) ?(.*?)((?:, ![\w.]+ !\d+)*)")
_PLAIN_USE = re.compile(rf"^\s+(?:{LOCAL} = load|store) (\w+)[^,]*, ptr ({LOCAL}), align", re.MULTILINE)
_REPLACED_FIELD = re.compile(r"%bf\.clear\d* = and i\d+ (%bf\.load\d*),.*\n\s*%bf\.set")
_BY_VALUE = re.compile(r" byval\((%\"[^\"]*\"|[^()]*)\)")
_TRANSFER = re.compile(r"void @llvm\.mem(cpy|move|set)[\w.]*\((.*)")
_ASSEMBLY = re.compile(r'(.*? asm [a-z ]*"[^"]*", ")([^"]*)("\()(.*)')
_CALL = re.compile(rf"(.*?{GLOBAL}\()(.*)")
_ATOMIC = re.compile(r"_ZL?\d+atomic[A-Z]")
_SHORT_SWAP = re.compile(rf"(ptr {LOCAL}), (i16 {LOCAL}), (i16 {LOCAL}) seq_cst")
_ASSIGNMENT = re.compile(r"_ZN.*aSE")
_ATTRIBUTES = re.compile(r"(?:(?:align \d+|noundef|nonnull|dereferenceable\(\d+\)|signext|zeroext) )*")
_REGISTERS = {"i8": "h", "i16": "h", "i32": "r", "i64": "l", "ptr": "l", "float": "f", "double": "d"}
_INTEGERS = ("i8", "i16", "i32", "i64")
_BITS = {"h": 16, "r": 32, "f": 32, "l": 64, "d": 64}
_SHORTEST_FIXED = 2
"""An array that ends a structure and is shorter may go on past it."""


class Marker:
    def __init__(
        self,
        types: Types,
        globals: Mapping[str, str],
        name: Callable[[str, str], str],
        is_library: Callable[[str], bool],
    ) -> None:
        """`globals` has their types. `name` makes a variable's symbol. `is_library` takes a line's metadata."""
        self._types, self._name, self._is_library, self._globals = types, name, is_library, globals
        self._fresh = (f"%cw.{number}" for number in count())

    def mark(self, header: str, body: str, source_names: dict[str, str]) -> Iterator[str]:
        # A number cannot move from a parameter to its copy.
        for number in re.findall(rf"{_BY_VALUE.pattern} align \d+ %(\d+)", header):
            header, body = (re.sub(rf"%{number[1]}\b", f"%unnamed.{number[1]}", each) for each in (header, body))
        self._source_names = source_names
        self._pointees: dict[str, str] = {}
        self._locals: dict[str, str] = {}
        self._indices: dict[str, list[tuple[str, int]]] = {}
        self._registers: dict[str, str] = {}
        self._plain = Counter((name, type) for type, name in _PLAIN_USE.findall(body))
        self._mentions = Counter(_LOCAL.findall(body))
        self._replaced_fields = set(_REPLACED_FIELD.findall(body))
        self._returns_value = " void @" not in header
        header, copies = (header, []) if " ptx_kernel " in header else self._copy_by_value(header)
        lines = body.split("\n")
        is_labelled = not lines[0].startswith(" ")
        yield from (header, *lines[:is_labelled], *copies)
        self._lines = lines = lines[is_labelled:]
        for self._position, line in enumerate(lines):
            found = _INSTRUCTION.fullmatch(line)
            if found and found[2] in _MARKERS:
                self._debug = "".join(re.findall(r", !dbg !\d+", found[4]))
                yield from _MARKERS[found[2]](self, found[1], found[3], line) or [line]
            else:
                yield line
        yield "}"

    def _assembly(self, text: str, *operands: str, result: str = "", type: str = "void") -> str:
        inputs = [_REGISTERS[each.partition(" ")[0]] for each in operands]
        constraints = ",".join([f"={_REGISTERS[type]}", *inputs] if result else inputs)
        call = f'call {type} asm sideeffect "{text}", "{constraints}"({", ".join(operands)}){self._debug}'
        return f"  {result} = {call}" if result else f"  {call}"

    # --- Variables ---

    def _symbol(self, variable: str, type: str) -> str:
        return self._name(self._source_names.get(variable) or variable[1:].strip('"').removesuffix(".addr"), type)

    def _local(self, variable: str, type: str, alignment: str) -> str:
        self._pointees[variable] = self._locals[variable] = type
        symbol, size = self._symbol(variable, type), max(1, self._types.layout(type).size)
        text = f".local .align {alignment} .b8 {symbol}[{size}]; mov.b64 $0, {symbol};"
        return self._assembly(text, result=variable, type="ptr")

    def _copy_by_value(self, header: str) -> tuple[str, list[str]]:
        """The back end would copy a structure in words, whatever its members."""
        lines, self._debug = [], ""
        for found in re.finditer(rf"{_BY_VALUE.pattern} align (\d+) ({LOCAL})", header):
            type, alignment, variable = found.groups()
            header = header.replace(found[0], f" {(given := next(self._fresh))}", 1)
            text = f"cw.copy.padded $0, $1, {self._types.layout(type).size}, 1, 1;"
            lines += [self._local(variable, type, alignment), self._assembly(text, f"ptr {variable}", f"ptr {given}")]
        return header, lines

    def _alloca(self, result: str, rest: str, line: str) -> list[str]:
        type, *others = split(rest)
        if len(others) != 1:  # Its size is not a constant.
            return []
        if type in _REGISTERS and self._plain[result, type] == self._mentions[result] - 1:
            self._registers[result] = symbol = self._symbol(result, type)
            return [self._assembly(f".reg .b{_BITS[_REGISTERS[type]]} {symbol};")]
        return [self._local(result, type, others[0].removeprefix("align "))]

    def _load(self, result: str, rest: str, line: str) -> list[str]:
        type, pointer, *_ = split(rest)
        if symbol := self._registers.get(pointer[4:]):
            return [self._assembly(f"mov.b{_BITS[_REGISTERS[type]]} $0, {symbol};", result=result, type=type)]
        if result in self._replaced_fields and type in _REGISTERS and not pointer.startswith("ptr addrspace("):
            return [self._assembly(f"cw.around.b{type[1:]} $0, $1;", pointer, result=result, type=type)]
        if type not in _INTEGERS:
            return self._with_indices_checked(line, pointer, "")
        line = line.replace(result, whole := next(self._fresh), 1)
        move = self._assembly(f"mov.b{_BITS[_REGISTERS[type]]} $0, $1;", f"{type} {whole}", result=result, type=type)
        return [*(self._with_indices_checked(line, pointer, "") or [line]), move]

    def _store(self, result: None, rest: str, line: str) -> list[str]:
        value, pointer, *_ = split(rest)
        if symbol := self._registers.get(pointer[4:]):
            return [self._assembly(f"mov.b{_BITS[_REGISTERS[value.partition(' ')[0]]]} {symbol}, $0;", value)]
        return self._with_indices_checked(line, pointer, ".write")

    # --- Subscripts and copies ---

    def _getelementptr(self, result: str, rest: str, line: str) -> None:
        type, base, *steps = split(re.sub(r"^(?:(?:inbounds|nuw|nusw) )*", "", rest))
        checks = list(self._subscripts(base[4:])) if steps[0].endswith(" 0") and steps[1:] else []
        # The first subscript of a variable needs no check of its own.
        symbol = _GLOBAL.search(base) if "getelementptr" not in base else None
        is_whole_variable = type == (self._globals.get(symbol[0]) if symbol else self._locals.get(base[4:]))
        for step in steps[1:]:
            index = step.rpartition(" ")[2]
            if array := self._types.array(type):
                extent, type = array
                is_known = index.isdecimal() and int(index) < extent
                if extent >= _SHORTEST_FIXED and not is_known and not is_whole_variable and step.startswith("i64 "):
                    checks.append((step, extent))
            elif members := self._types.members(type):
                type = members[int(index)]
            is_whole_variable = False
        self._pointees[result], self._indices[result] = type, checks

    def _subscripts(self, pointer: str) -> list[tuple[str, int]]:
        """Constant ones of a module's variable stand in the operand itself."""
        if pointer.startswith("getelementptr") and pointer not in self._indices:
            self._getelementptr(pointer, pointer.partition("(")[2], "")
        return self._indices.get(pointer, [])

    def _checked(self, pointer: str, suffix: str) -> tuple[str, list[str]]:
        """A pointer may stand past the end of a row. It is an access through it that is wrong."""
        lines = []
        for index, extent in self._subscripts(pointer):
            text, given, pointer = f"cw.index{suffix} $0, $1, $2, {extent};", pointer, next(self._fresh)
            lines.append(self._assembly(text, f"ptr {given}", index, result=pointer, type="ptr"))
        return pointer, lines

    def _with_indices_checked(self, line: str, pointer: str, suffix: str) -> list[str]:
        checked, lines = self._checked(pointer[4:], suffix)
        before, _, after = line.rpartition(f", {pointer},")
        return [*lines, f"{before}, ptr {checked},{after}"] if lines and before else []

    def _transfer(self, kind: str, arguments: list[str]) -> list[str]:
        if any(each.startswith("ptr addrspace(") for each in arguments):
            return []
        length = arguments[2].rpartition(" ")[2]
        pointers = [_bare(each) for each in arguments[: 1 if kind == "set" else 2]]
        alignments = ", ".join(
            (re.findall(r"^ptr [a-z ]*align (\d+)", a) or ["1"])[0] for a in arguments[: len(pointers)]
        )
        checked = [self._checked(*pair) for pair in zip(pointers, (".write", ""), strict=False)]
        operands = [f"ptr {pointer}" for pointer, _ in checked] + [f"i8 {_bare(arguments[1])}"] * (kind == "set")
        name = (
            "fill"
            if kind == "set"
            else "copy" + ".padded" * (length.isdecimal() and self._is_padded(pointers, int(length)))
        )
        transfer = self._assembly(f"cw.{name} $0, $1, $2, {alignments};", *operands, f"i64 {length}")
        return [*(line for _, lines in checked for line in lines), transfer]

    def _is_padded(self, pointers: list[str], size: int) -> bool:
        """Where neither side has a type of that size, any structure may be the one."""
        layouts = [self._types.layout(self._pointees[each]) for each in pointers if each in self._pointees]
        fitting = [each.is_padded for each in layouts if each.size == size]
        return any(fitting) if fitting else self._types.some_is_padded(size)

    # --- The rest ---

    def _call(self, result: str | None, rest: str, line: str) -> list[str]:
        if transfer := _TRANSFER.match(rest):
            return self._transfer(transfer[1], split(transfer[2]))
        if rest.startswith("void @llvm.trap()") and self._ends_without_value(self._position + 1):
            return [self._assembly("cw.unreachable.return;")]
        if assembly := _ASSEMBLY.match(line):
            return [_with_late_constants(assembly)]
        return self._with_references_checked(_BY_VALUE.sub("", line))

    def _with_references_checked(self, line: str) -> list[str]:
        """To pass an element by reference, to call its method or to give it to an atomic is to access it."""
        if not (call := _CALL.match(line)):
            return [line]
        lines: list[str] = []
        rest = call[3]
        for position, argument in enumerate(split(rest)):
            is_atomic = not position and _ATOMIC.match(call[2])
            if argument.startswith("ptr ") and (is_atomic or " dereferenceable(" in argument):
                is_written = is_atomic or (not position and _ASSIGNMENT.match(call[2]))
                checked, checks = self._checked(_bare(argument), ".write" if is_written else "")
                if checks:
                    lines, rest = [*lines, *checks], re.sub(rf"{re.escape(argument)}(?=[,)])", f"ptr {checked}", rest)
        return [*lines, call[1] + rest]

    def _ends_without_value(self, position: int) -> bool:
        return (
            self._returns_value
            and self._lines[position].lstrip().startswith("unreachable")
            and not self._is_library(self._debug)
        )

    def _unreachable(self, result: None, rest: str, line: str) -> list[str]:
        return [self._assembly("cw.unreachable;"), line]

    def _arithmetic(self, result: str, rest: str, line: str) -> list[str]:
        if not (found := re.search(r"= (\w+) (?:nuw )?nsw i(32|64) ([^,()]+), ([^,()]+)", line)):
            return []
        name, bits, a, b = found.groups()
        text = f"cw.{name}.s{bits} $0, $1, $2;"
        return [self._assembly(text, f"i{bits} {a}", f"i{bits} {b}", result=result, type=f"i{bits}")]

    def _division(self, result: str, rest: str, line: str) -> list[str]:
        """The least number over -1 does not fit."""
        if not (found := re.fullmatch(r"i(32|64) ([^,()]+), (%[^,()]+|-1)", rest)):
            return []
        bits, a, b = found.groups()
        text, checked = f"cw.dividend.s{bits} $0, $1, $2;", next(self._fresh)
        check = self._assembly(text, f"i{bits} {a}", f"i{bits} {b}", result=checked, type=f"i{bits}")
        return [check, line.replace(f" i{bits} {a},", f" i{bits} {checked},", 1)]

    def _atomic(self, result: str, rest: str, line: str) -> list[str]:
        """Clang's headers ask for the strongest order, where CUDA's `atomicAdd` and its kin have none."""
        if not self._is_library(self._debug):
            return []
        if not (found := _SHORT_SWAP.match(rest)):
            return [line.replace(" seq_cst", " monotonic")]
        # The back end would swap the whole word, and so touch a neighbour.
        old, is_same, pair = islice(self._fresh, 3)
        return [
            self._assembly("atom.cas.b16 $0, [$1], $2, $3;", *found.groups(), result=old, type="i16"),
            f"  {is_same} = icmp eq {found[2]}, {old}",
            f"  {pair} = insertvalue {{ i16, i1 }} poison, i16 {old}, 0",
            f"  {result} = insertvalue {{ i16, i1 }} {pair}, i1 {is_same}, 1",
        ]


_MARKERS: dict[str, Callable[..., list[str] | None]] = {
    "alloca": Marker._alloca,
    "load": Marker._load,
    "store": Marker._store,
    "getelementptr": Marker._getelementptr,
    "call": Marker._call,
    "unreachable": Marker._unreachable,
    **dict.fromkeys(("sdiv", "srem"), Marker._division),
    **dict.fromkeys(("add", "sub", "mul"), Marker._arithmetic),
    **dict.fromkeys(("atomicrmw", "cmpxchg"), Marker._atomic),
}
"""Each takes the result, the operands and the whole line, and gives the lines that replace it, if any."""


def _bare(argument: str) -> str:
    rest = typed(argument)[1]
    return rest[_ATTRIBUTES.match(rest).end() :]  # type: ignore[union-attr]


def _with_late_constants(assembly: re.Match[str]) -> str:
    """An operand that is constant only after inlining goes in a register, through which the engine follows it."""
    arguments, constraints = iter(split(assembly[4])), []
    for constraint in filter(None, assembly[2].split(",")):
        is_given = not constraint.startswith(("=", "~")) or "*" in constraint
        type, _, value = next(arguments).partition(" ") if is_given else ("", "", "")
        constraints.append(
            _REGISTERS.get(type, constraint) if constraint in ("n", "i") and "%" in value else constraint
        )
    return f"{assembly[1]}{','.join(constraints)}{assembly[3]}{assembly[4]}"
