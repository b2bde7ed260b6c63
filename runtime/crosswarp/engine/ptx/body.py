"""Read the body of a function."""

import re

from crosswarp.engine.errors import InvalidModule
from crosswarp.engine.ptx.operands import NAME, Scope, split
from crosswarp.engine.ptx.syntax import (
    Body,
    Location,
    Not,
    Operand,
    Register,
    Statement,
    Symbol,
    Variable,
    Vector,
    opcode,
)

_PART = re.compile(
    rf"""\s*(?:
        (?P<brace>[{{}}])
      | \.loc\s+(?P<location>\d+\s+\d+\s+\d+)(?:[^\n]*?inlined_at\s+(?P<caller>\d+\s+\d+\s+\d+))?(?:[ \t]*,[^\n]*)?
      | (?P<label>{NAME})\s*:(?!:)(?:\s*\.(?P<table>branchtargets|calltargets|callprototype)\b(?P<targets>[^;]*);)?
      | (?:@\s*(?P<guard>!?\s*{NAME})\s+)?(?P<opcode>[a-z][\w.:]*)(?P<operands>[^;]*);
      | (?P<directive>\.(?:"[^"\n]*"|[^;"])*);
      | ;
    )""",
    re.VERBOSE,
)


class BodyReader:
    def __init__(self, text: str, span: tuple[int, int], scope: Scope, line: int) -> None:
        self.body = Body()
        self._scope = self._outermost = Scope(scope)
        self._line = line
        self._location: Location | None = None
        self._locations: dict[tuple[int, ...], Location] = {}
        self._jumps: list[tuple[int, Scope]] = []
        self._tables: dict[str, tuple[list[str], Scope]] = {}
        position, end = span
        try:
            while found := _PART.match(text, position, end):
                self._line += text.count("\n", position, position := found.end())
                self._add(found)
            if rest := text[position:end].strip():
                self._line += text.count("\n", position, text.index(rest[0], position))
                raise ValueError(f"`{rest.splitlines()[0][:80]}` is not a statement")
            self._resolve_labels()
        except (ValueError, RecursionError) as error:
            raise InvalidModule(f"this PTX is not valid at line {self._line}: {error}") from None

    def _add(self, found: re.Match[str]) -> None:
        if found["opcode"]:
            self._instruction(found["opcode"], found["operands"], found["guard"])
        elif found["location"]:
            key = tuple(map(int, found["location"].split()))
            caller = tuple(map(int, found["caller"].split())) if found["caller"] else None
            inlined_at = caller and (self._locations.get(caller) or Location(caller[0], caller[1]))
            self._location = self._locations[key] = Location(key[0], key[1], inlined_at or None)
        elif found["brace"]:
            self._scope = Scope(self._scope) if found["brace"] == "{" else self._scope.parent or self._outermost
        elif label := found["label"]:
            if label in self._scope.labels:
                raise ValueError(f"there are two labels `{label}`")
            self._scope.labels[label] = unique = f"{label}:{found.start()}"
            if found["table"] == "branchtargets":
                self._tables[unique] = split(found["targets"]), self._scope
            elif not found["table"]:
                self.body.labels[unique] = len(self.body.statements)
        elif (directive := found["directive"]) and not directive.startswith(".pragma"):
            self.body.variables += [each for each in self._scope.declare(directive) if isinstance(each, Variable)]

    def _instruction(self, text: str, rest: str, guarded_by: str | None) -> None:
        op, scope = opcode(text), self._scope
        guard = scope.operand(guarded_by) if guarded_by else None
        if not isinstance(guard, Register | Not | None):
            raise ValueError(f"`{guarded_by}` is not a predicate")
        operands = self._of_call(split(rest)) if op.name == "call" else tuple(map(scope.operand, split(rest)))
        if op.name in ("bra", "brx"):
            self._jumps.append((len(self.body.statements), scope))
        self.body.statements.append(Statement(op, operands, guard, self._line, self._location))

    def _of_call(self, parts: list[str]) -> tuple[Operand, ...]:
        """The results, the function and the arguments."""
        if not parts or parts[0][0] != "(":
            parts.insert(0, "()")
        if len(parts) < 2:
            raise ValueError("a call names no function")
        arguments = parts[2][1:-1] if parts[2:] and parts[2][0] == "(" else ""
        return self._scope.vector(parts[0][1:-1]), self._scope.operand(parts[1]), self._scope.vector(arguments)

    def _resolve_labels(self) -> None:
        """A jump's last operand becomes a vector of the labels that it can go to."""
        for position, scope in self._jumps:
            jump = self.body.statements[position]
            self._line, is_indexed = jump.line, jump.opcode.name == "brx"
            last = jump.operands[-1] if len(jump.operands) == 1 + is_indexed else None
            if not (isinstance(last, Symbol) and isinstance(last.target, str)):
                raise ValueError("a jump needs a label")
            names, scope = (
                self._tables.get(scope.label(last.target), ([], scope)) if is_indexed else ([last.target], scope)
            )
            labels = [scope.label(name) for name in names]
            if not labels or not self.body.labels.keys() >= set(labels):
                raise ValueError(f"there is no jumping to `{last.target}`")
            self.body.statements[position] = jump._replace(
                operands=(*jump.operands[:-1], Vector(tuple(map(Symbol, labels))))
            )
