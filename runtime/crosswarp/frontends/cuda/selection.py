"""Leave out host code, and the device code that one kernel cannot reach.

NVRTC takes no host code, and that is where most files need headers that are not here. Declarations are kept by name,
so that all overloads stay together. This may keep too much, and what it wrongly drops is a compile error.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from crosswarp.engine.cuda_c import command
from crosswarp.errors import CompileError
from crosswarp.frontends.cuda import headers, host_code
from crosswarp.frontends.cuda.expansion import WORD, Expansion
from crosswarp.frontends.cuda.outline import Declaration, Outline, mentions
from crosswarp.frontends.interface import OwnBlock
from crosswarp.frontends.listing import Origin, with_markers
from crosswarp.frontends.signature import ChoiceNeeded, choose_name

PROBE = "crosswarp_entry"
"""A variable that holds the kernel's address, so that Clang chooses among templates and overloads."""
_UNSPOKEN = ("operator", "begin", "end", "get")
"""What the language calls with no mention of its name."""
_ENTRY = re.compile(r"\s*(?:::)?((?:\w+\s*::\s*)*)(\w+)\s*(<.*>)?\s*(\(.*\))?\s*")
_INSTANTIATION = re.compile(r"(extern\s+)?template\s+[^<\s]")
_DECLTYPE = re.compile(r"\bdecltype\s*\([^;{]*")
_MEMBER = re.compile(r"(?:\.|->|::)\s*(\w+)")

_Edit = tuple[int, int, str]


class Program:
    """A file as one architecture sees it."""

    def __init__(self, path: Path, expansion: Expansion, architecture: int) -> None:
        self.path, self.expansion, self.text = path, expansion, "\n".join(expansion.lines)
        prologue = "".join(f"{line}\n" for line in headers.with_implied(expansion.includes, self.text))
        self.outline = Outline(prologue, self.text, command.Build(architecture))
        self.declarations = [each for each in self.outline.declarations if not _INSTANTIATION.match(each.code)]
        self.kernels = [each for each in self.declarations if each.is_kernel]

    def origin(self, position: int) -> Origin:
        return self.expansion.origins[self.text.count("\n", 0, position)]

    def uses_of(self, name: str) -> list[host_code.Use]:
        return host_code.uses_of(name, self.text, self.outline.declarations)

    @cached_property
    def by_name(self) -> dict[str, list[Declaration]]:
        """What could be device code, by each name whose mention keeps it."""
        found = defaultdict(list)
        types = {name for each in self.declarations if each.kind == "type" for name in each.names}
        for each in filter(_may_be_on_device, self.declarations):
            keys = [each.owner] if each.owner else each.names
            # The system's templates find a function by the types of its arguments.
            if each.kind == "function" and not self.expansion.system_words.isdisjoint(each.names):
                keys = [*keys, *(mentions(each.head) & types)]
            if each.extends_system:
                keys = [*keys, *(mentions(each.head) & types or [""])]
            is_assembly = re.match(r"(__)?asm", each.code)
            for key in [""] if each.kind == "directive" or is_assembly else keys:
                found[key].append(each)
        return dict(found)


def _may_be_on_device(each: Declaration) -> bool:
    if each.is_kernel or (not each.is_valid and each.names == ["operator"]):
        return False
    if each.kind == "variable":
        is_constant = re.search(r"\bconst\b", each.before_name) and not re.search(
            r"\bstd::(?!\w+_t\b)", each.before_name
        )
        return each.is_on_device or bool(is_constant) or bool(re.match(r"(__)?asm", each.code)) or "->" in each.head
    return each.is_on_device or each.kind in ("type", "directive")


class Selection:
    def __init__(self, program: Program, wanted: str | None) -> None:
        self.program = program
        self.name, self._spelled, self._parameters, kernels = _choose(program, wanted)
        self._is_template = "<" in self._spelled
        self.kept: dict[Declaration, None] = {}
        self._dropped: list[Declaration] = []
        self._mentioned = {"", *_UNSPOKEN}
        self._keep(kernels, self._mentioned | mentions(self._spelled + self._parameters))
        every = {name for each in program.declarations for name in each.names}
        reached = {name for each in self.kept for name in each.names}
        self._keep(
            [
                each
                for each in program.declarations
                if each.kind == "assertion" and mentions(each.code) & every <= reached
            ],
            set(),
        )

    def _keep(self, found: Sequence[Declaration], names: set[str]) -> None:
        while found or names:
            for each in found:
                if each not in self.kept:
                    self.kept[each] = None
                    self._dropped += (dropped := list(self._host_members(each)))
                    code = _edited(each.code, [(one.start, one.stop, "") for one in dropped], each.start)
                    names |= mentions(code) - self._mentioned
            self._mentioned |= names
            found, names = [each for name in names for each in self.program.by_name.get(name, ())], set()

    def _host_members(self, whole: Declaration) -> Iterator[Declaration]:
        for each in whole.members:
            # These decide the layout of the class, and whether it can be in shared memory.
            is_inert = re.search(r"=\s*(default|delete|0)\s*;$|\{\s*\}$", each.code) and not re.search(
                r"\bstd\b", each.code
            )
            is_host = each.kind == "function" and not each.is_on_device and not (is_inert and each.is_valid)
            if is_host:
                yield each
            else:
                yield from self._host_members(each)

    @cached_property
    def source(self) -> str:
        """It needs none of the user's files, and both Clang and NVRTC take it."""
        program = self.program
        spans = sorted([*program.outline.frames, *((each.start, each.stop) for each in self.kept)])
        gaps = zip([0, *(stop for _, stop in spans)], [*(start for start, _ in spans), len(program.text)], strict=True)
        edits = [(start, stop, "") for start, stop in gaps if start < stop]
        asked = {name for each in self.kept for text in _DECLTYPE.findall(each.code) for name in _MEMBER.findall(text)}
        edits += [(each.start, each.stop, _remains(each, asked)) for each in self._dropped]
        # Compilers do not agree on the symbols of what is private to a file.
        edits += [(start, start + len("namespace"), "inline namespace unnamed") for start in program.outline.unnamed]
        edits += [edit for each in self.kept for edit in self._exported(each)]
        lines = _edited(program.text, edits, 0, keep=r"#pragma pack.*").split("\n")
        body = with_markers(zip(program.expansion.origins, map(str.rstrip, lines), strict=True))
        body = re.sub(r"(?m)^(#line .*\n)+(?=#line )", "", body)
        types = {name for each in self.kept if each.kind == "type" and not each.extends_system for name in each.names}
        in_symbols = types | mentions(self._spelled)
        return headers.portable(program.expansion.includes, body + self._entry(), self._mentioned - types, in_symbols)

    def own_block(self) -> OwnBlock | None:
        """That of the host's first launch of it that tells. With overloads, that may be another kernel's."""
        qualified, bracket, rest = self._spelled.partition("<")
        name, arguments = qualified.rpartition(":")[2].strip(), "".join((bracket + rest).split())
        positions: dict[tuple[int, ...], int] = {}
        for use in self.program.uses_of(name):
            if use.block and "".join(use.arguments.split()) in (arguments, ""):
                positions.setdefault(use.block, use.position)
        if not positions:
            return None
        first, *others = positions
        origin = "the launch at {}:{}".format(*self.program.origin(positions[first]))
        is_alone = sum(each.names[0] == name and "{" in each.code for each in self.program.kernels) == 1
        return OwnBlock(first, origin, is_alone, tuple(others))

    def _exported(self, each: Declaration) -> Iterator[_Edit]:
        is_variable = each.kind == "variable" and re.search(r"__(constant|device|managed)__", each.head)
        if each.is_kernel or (is_variable and "__shared__" not in each.head):
            others = (one for one in self.kept if one is not each and one.names == each.names)
            # A variable that another file defines has no value here either.
            words = 'static|extern(?!\\s*")' if is_variable and not any(others) and "[]" not in each.code else "static"
            for found in re.finditer(rf"\b({words})\b", self.program.text[each.start : each.at]):
                yield each.start + found.start(), each.start + found.end(), ""

    def _entry(self) -> str:
        kernel, parameters = self._spelled, self._parameters
        address = f"static_cast<void (*){parameters}>(&{kernel})" if parameters else f"&{kernel}"
        declared = f"void {kernel}{parameters}" if parameters else f"decltype({kernel}) {kernel}"
        instance = f"#else\ntemplate __global__ {declared};\n" * self._is_template
        return f'#line 1 "the entry"\n#ifndef __CUDACC_RTC__\n__device__ auto {PROBE} = {address};\n{instance}#endif\n'


def _remains(member: Declaration, asked: set[str]) -> str:
    """A virtual function has its place in the class whatever it does. And a template may ask whether one is there."""
    is_asked = not asked.isdisjoint(member.names) and "auto" not in member.before_name and ":" not in member.head
    counts = (re.search(r"\b(virtual|override)\b", member.head) or is_asked) and member.is_valid
    return f"{' '.join(member.head.rstrip(';').split())};" if counts and "std" not in mentions(member.head) else ""


def _edited(text: str, edits: Sequence[_Edit], offset: int, keep: str = "") -> str:
    """Lines keep their numbers, and mostly their columns."""
    parts, position = [], 0
    for start, stop, replacement in sorted(edits):
        *whole, last = text[start - offset : stop - offset].split("\n")
        kept = [line if keep and re.fullmatch(keep, line.strip()) else "" for line in (*whole, last)]
        parts += [text[position : start - offset], replacement, "\n".join(kept), " " * len(last) * (not replacement)]
        position = stop - offset
    return "".join([*parts, text[position:]])


def _choose(program: Program, wanted: str | None) -> tuple[str, str, str, list[Declaration]]:
    """The kernel's name for people and for the compiler, its list of parameters if given, and its declarations."""
    defined = [each for each in program.kernels if "{" in each.code or each.kind == "unknown" or not each.is_valid]
    parts = _ENTRY.fullmatch(wanted or "")
    names = list(dict.fromkeys(each.names[0] for each in defined))
    if not names and "__global__" in program.text:
        raise CompileError(
            f"{program.path} defines no kernel that Clang can read; look for a bracket that is not closed"
        )
    name = choose_name(program.path, names, parts[2] if parts else wanted)
    qualifier, _, arguments, parameters = parts.groups("") if parts else ("", "", "", "")
    scopes = list(dict.fromkeys(each.scope for each in defined if each.names[0] == name))
    if not qualifier and () not in scopes:
        if len(scopes) > 1:
            choices = ["::".join((*scope, name)) for scope in scopes]
            raise ChoiceNeeded(f"name one of the kernels of {program.path}: {', '.join(choices)}", choices)
        qualifier = "".join(f"{each}::" for each in scopes[0])
    scope = tuple(WORD.findall(qualifier))
    same = [each for each in program.kernels if each.names[0] == name and (each.scope == scope or scope not in scopes)]
    plain = [each for each in same if each in defined and not each.code.startswith("template")]
    if not arguments and not plain and not parameters:
        raise _choice_of_arguments(program, qualifier, same[0])
    if not arguments and not parameters and sum("{" in each.code for each in plain) > 1:
        choices = [" ".join(each.head[len(each.before_name) :].split()) for each in plain]
        message = f"kernel `{name}` is overloaded; give its parameters too, as in `{'` or `'.join(choices)}`"
        raise ChoiceNeeded(message, [qualifier + each for each in choices])
    expanded = program.expansion.expanded
    arguments = expanded(arguments) if plain or arguments else "<>"
    return wanted or name, f"{qualifier}{name}{arguments}", expanded(parameters), same


def _choice_of_arguments(program: Program, qualifier: str, template: Declaration) -> ChoiceNeeded:
    name = template.names[0]
    made = list(dict.fromkeys(f"{qualifier}{name}{use.arguments}" for use in program.uses_of(name) if use.arguments))
    needed = [each for each in host_code.template_parameters(template.head) if "=" not in each and "..." not in each]
    guesses = ["float" if re.match(r"class|typename", each) else "true" * each.startswith("bool") for each in needed]
    guessed = [f"{qualifier}{name}<{', '.join(guesses)}>"] * all(guesses)
    message = f"kernel `{name}` is a template; give its arguments too, as in `{(*made, f'{name}<float, 256>')[0]}`"
    return ChoiceNeeded(message, made or guessed, are_guessed=not made)
