"""Read a PTX module. The body of a function is read when it is first asked for."""

import json
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from crosswarp.engine.errors import InvalidModule, NotCheckable
from crosswarp.engine.ptx.body import BodyReader
from crosswarp.engine.ptx.operands import NAME, Scope, split, whole
from crosswarp.engine.ptx.syntax import Body, Function, Operand, Register, Symbol, Variable, leaves

NAMES_MARK = "// crosswarp names: "
"""Starts a line of JSON that gives a symbol its name in the source, and the size of its elements."""

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PART = re.compile(
    rf"""\s*(?:
        \.(?P<setting>version|target|address_size)\s+(?P<value>[\w.]+)(?:\s*,\s*\w+)*
      | \.file\s+(?P<file>\d+)(?P<path>(?:\s*{_STRING})+)(?:\s*,\s*\d+)*
      | \.section\s+[.\w]+\s*\{{[^}}]*\}}
      | \.pragma\s*(?:{_STRING}[\s,]*)+;
      | \.alias\s+(?P<alias>{NAME})\s*,\s*(?P<original>{NAME})\s*;
      | (?:\.(?:visible|extern|weak)\s+)*\.(?P<kind>entry|func)\s*(?:\.attribute\s*\([^)]*\)+\s*)?
        (?:\((?P<results>[^)]*)\)\s*)?(?P<name>{NAME})\s*(?:\((?P<parameters>[^)]*)\))?
        (?P<directives>(?:\.pragma[^;{{]*;|[^;{{])*+)(?P<opening>[;{{])
      | (?P<declaration>\.[^;]*);
    )""",
    re.VERBOSE,
)
_BRACE = re.compile(r"[{}]")
_MANGLED = re.compile(r"(\d+)([A-Za-z_].*)")


class Reach(NamedTuple):
    functions: list[Function]
    variables: list[Variable]
    addressed: list[Function]
    """Those whose address is taken."""


class Module:
    def __init__(self, text: str) -> None:
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        self.files: dict[int, str] = {}
        self.architecture = 0
        self._names = _names_in(text)
        self._text = text = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
        self._scope, self._line = Scope(), 1
        self._starts: dict[Function, tuple[Scope, int]] = {}
        self._bodies: dict[Function, Body] = {}
        position = 0
        try:
            while found := _PART.match(text, position):
                self._line += text.count("\n", position, found.end())
                position = self._add(found)
                self._line += text.count("\n", found.end(), position)
            if rest := text[position:].strip():
                self._line += text.count("\n", position, text.index(rest[0], position))
                raise ValueError(f"`{rest.splitlines()[0][:80]}` is not a directive")
        except (ValueError, RecursionError) as error:
            raise InvalidModule(f"this PTX is not valid at line {self._line}: {error}") from None
        if not self.architecture:
            raise InvalidModule("this is not PTX: it has no `.target`, such as `.target sm_80`")

    def _add(self, found: re.Match[str]) -> int:
        """Gives the position after it."""
        if found["kind"]:
            return self._function(found)
        if found["declaration"]:
            self.variables |= {v.name: v for v in self._scope.declare(found["declaration"]) if isinstance(v, Variable)}
        elif found["file"]:
            *folders, name = map(_unquoted, re.findall(_STRING, found["path"]))
            self.files[int(found["file"])] = posixpath.join(*folders, name).removeprefix("./")
        elif found["alias"] and found["original"] in self.functions:
            self.functions[found["alias"]] = self.functions[found["original"]]
        elif found["setting"] == "target":
            self.architecture = whole(found["value"].rpartition("_")[2].rstrip("af"))
        elif found["setting"] == "address_size" and found["value"] != "64":
            raise NotCheckable("the checker runs only PTX whose addresses have 64 bits")
        return found.end()

    def _function(self, found: re.Match[str]) -> int:
        scope, end = Scope(self._scope), found.end()

        def declared(text: str | None) -> tuple[Variable | Register, ...]:
            return tuple(each for part in split(text or "") for each in scope.declare(part))

        if found["opening"] == "{":
            depth = 1
            for brace in _BRACE.finditer(self._text, end):
                if not (depth := depth + (1 if brace[0] == "{" else -1)):
                    end = brace.end()
                    break
            else:
                raise ValueError(f"`{found['name']}` has no closing brace")
        listed = re.findall(r"\.(\w+)([\d\s,]*)", found["directives"])
        directives = {name: tuple(map(whole, split(values))) for name, values in listed}
        span = (found.end(), end - 1) if found["opening"] == "{" else None
        parameters, results = declared(found["parameters"]), declared(found["results"])
        if found["kind"] == "entry" and not all(isinstance(each, Variable) for each in parameters):
            raise ValueError("a kernel's parameter cannot be a register")
        function = Function(found["name"], found["kind"] == "entry", parameters, results, directives, span)
        if span or function.name not in self.functions:
            self.functions[function.name], self._starts[function] = function, (scope, self._line)
        return end

    def body(self, function: Function) -> Body:
        if function not in self._bodies:
            span = function.span
            self._bodies[function] = BodyReader(self._text, span, *self._starts[function]).body if span else Body()
        return self._bodies[function]

    def named_by(self, operands: tuple[Operand, ...]) -> Iterator[Function | Variable]:
        for each in leaves(operands):
            if isinstance(each, Symbol):
                target = each.target
                if (
                    found := self.functions.get(target) or self.variables.get(target)
                    if isinstance(target, str)
                    else target
                ):
                    yield found

    def reached(self, entry: str) -> Reach:
        """What a kernel can reach, with the kernel first."""
        found: list[Function | Variable] = [self.functions[entry]]
        seen = set(found)
        addressed: dict[Function, None] = {}
        for user in found:
            uses: list[tuple[tuple[Operand, ...], bool]]
            if isinstance(user, Variable):
                uses = [(user.initial, False)]
            else:
                uses = [(each.operands, each.opcode.name == "call") for each in self.body(user).statements]
            for operands, is_call in uses:
                for used in self.named_by(operands):
                    if isinstance(used, Function) and not is_call:
                        addressed[used] = None
                    if used not in seen:
                        seen.add(used)
                        found.append(used)
        functions = [each for each in found if isinstance(each, Function)]
        return Reach(functions, [each for each in found if isinstance(each, Variable)], list(addressed))

    def source_name(self, symbol: str) -> str:
        """Without our own table, a name of C++ is taken to be the last that its symbol spells before any arguments."""
        if known := self._names.get(symbol, ("", 0))[0]:
            return known
        if not symbol.startswith("_Z"):
            return symbol
        name, rest = symbol, symbol.rpartition("E")[2] if symbol.startswith("_ZZ") else symbol[2:].lstrip("NKL")
        while found := _MANGLED.match(rest):
            name, rest = found[2][: int(found[1])], found[2][int(found[1]) :] * symbol.startswith("_ZN")
        return name

    def element_bytes(self, variable: Variable) -> int:
        return self._names[variable.name][1] if variable.name in self._names else variable.type.whole.size


def _names_in(text: str) -> dict[str, tuple[str, int]]:
    _, mark, table = text.rpartition("\n" + NAMES_MARK)
    try:
        return {key: (str(name), max(1, int(size))) for key, (name, size) in json.loads(table).items()} if mark else {}
    except (ValueError, TypeError, AttributeError, OverflowError):
        raise InvalidModule("the table of names at the end of this PTX is damaged") from None


def _unquoted(string: str) -> str:
    """Bytes outside ASCII are written in octal."""
    escape = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
    spelled = escape.sub(lambda found: found[2] or bytes([int(found[1], 8)]), string[1:-1].encode())
    return spelled.decode(errors="surrogateescape")
