"""What a file's host code tells of a kernel: the arguments of its template, and the block that it is launched with.

Host code is never compiled, so this reads its text. It follows constants, and the arguments of the host's templates.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from crosswarp.errors import ArgumentError
from crosswarp.frontends.cuda.expansion import WORD
from crosswarp.frontends.cuda.outline import Declaration
from crosswarp.frontends.whole_numbers import evaluate

_DEEPEST, _MOST_USES = 4, 1000
_NUMBER = re.compile(r"\b(\d+|0x[\da-f]+)[ul]+\b", re.IGNORECASE)
_QUOTED = re.compile(r"""(?m)^[ \t]*#.*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""")
_CAST = re.compile(r"\((?:unsigned|int|size_t|uint|\s)+\)|\bstatic_cast<[\w\s]+>")


@dataclass(frozen=True)
class Use:
    arguments: str
    """Of the template, with their brackets. Empty if the host leaves them out."""
    block: tuple[int, ...] | None
    position: int


def uses_of(name: str, text: str, declarations: Sequence[Declaration]) -> list[Use]:
    code = _QUOTED.sub(lambda found: " " * len(found[0]), text)
    declarations = [replace(each, code=code[each.start : each.stop]) for each in declarations]
    return list(islice(_Host(code, declarations).uses(name), _MOST_USES))


def template_parameters(head: str) -> list[str]:
    """As they are declared, such as `int N = 4`."""
    found = re.match(r"template\s*<", head)
    return _items(head, found.end(), ">")[0] if found else []


def _items(code: str, start: int, closing: str) -> tuple[list[str], int]:
    """What lies between commas up to the bracket that closes, and the position after that."""
    items, depth, angles = [], 0, 0
    for found in re.compile(r">>>|[][(){},<>;]" if closing == ">>>" else r"[][(){},<>;]").finditer(code, start):
        token, is_outside = found[0], not depth and not angles
        if is_outside and token in (",", closing):
            items.append(" ".join(code[start : found.start()].split()))
            start = found.end()
            if token == closing:
                return [each for each in items if each], start
        depth += (token in "([{") - (token in ")]}")
        angles += ((token == "<") - (token == ">")) * (closing == ">" and not depth)
        if depth < 0 or token == ";":
            break
    return [], start


class _Host:
    def __init__(self, code: str, declarations: Sequence[Declaration]) -> None:
        self._code, self._declarations = code, sorted(declarations, key=lambda each: each.start)
        self._starts = [each.start for each in self._declarations]
        self._known: dict[tuple[Declaration | None, int], list[Mapping[str, str | None]]] = {}

    def _around(self, position: int) -> Declaration | None:
        before = bisect_right(self._starts, position)
        return self._declarations[before - 1] if before and position < self._declarations[before - 1].stop else None

    def uses(self, name: str) -> Iterator[Use]:
        for position, end, arguments, scope in self._mentions(name, _DEEPEST):
            launch = re.compile(r"\s*<<<").match(self._code, end)
            sizes = _items(self._code, launch.end(), ">>>")[0] if launch else []
            block = scope.sizes(sizes[1]) if sizes[1:] else None
            yield Use(f"<{', '.join(arguments)}>" * bool(arguments), block, position)

    def _mentions(self, name: str, depth: int) -> Iterator[tuple[int, int, list[str], "_Scope"]]:
        for found in re.finditer(rf"\b{re.escape(name)}\b(\s*<(?!<))?", self._code):
            around = self._around(found.start())
            arguments, end = _items(self._code, found.end(), ">") if found[1] else ([], found.end())
            if around and around.at == found.start() and template_parameters(around.head):
                continue
            if (around, depth) not in self._known:
                self._known[around, depth] = list(islice(self._bindings(around, depth), _MOST_USES))
            for bound in self._known[around, depth]:
                scope = _Scope(around, found.start(), bound, self._declarations)
                spelled = [scope.spelled(each) for each in arguments]
                if None not in spelled:
                    yield found.start(), end, list(filter(None, spelled)), scope

    def _bindings(self, around: Declaration | None, depth: int) -> Iterator[Mapping[str, str | None]]:
        """The arguments that the file gives to a template of the host. None stands for one that is not known."""
        declared = template_parameters(around.head) if around else []
        names = [(WORD.findall(each.partition("=")[0]) or [""])[-1] for each in declared]
        seen: list[list[str]] = []
        if around and names and depth and (name := around.owner or "".join(around.names[:1])):
            for _, _, arguments, _ in self._mentions(name, depth - 1):
                if arguments and arguments not in seen:
                    seen.append(arguments)
                    yield dict.fromkeys(names) | dict(zip(names, arguments, strict=False))
        if not seen:
            yield dict.fromkeys(names)


class _Scope:
    """The names that mean something at one place in the host's code."""

    def __init__(
        self, around: Declaration | None, at: int, bound: Mapping[str, str | None], others: Sequence[Declaration]
    ) -> None:
        self._bound, self._others = bound, others
        self._whole, self._head = (around.code, around.head) if around else ("", "")
        self._before = self._whole[len(self._head) : at - around.start] if around else ""

    def spelled(self, argument: str, depth: int = _DEEPEST) -> str | None:
        """A template's argument, in words that mean the same outside the function."""
        parts = []
        for part in re.split(r"(\b[^\W\d]\w*)", argument):
            alias = re.search(rf"\btypedef\s([^;]+)\b{part}\s*;|\busing\s+{part}\s*=([^;]+);", self._before) if (
                part.isidentifier() and depth
            ) else None  # fmt: skip
            meaning: str | None = part
            if part in self._bound:
                meaning = self._bound[part]
            elif alias:
                meaning = self.spelled(" ".join((alias[1] or alias[2]).split()), depth - 1)
            elif part.isidentifier() and self._initializer(part, self._before):
                meaning = str(sizes[0]) if (sizes := self.sizes(part)) else None
            if meaning is None:
                return None
            parts.append(meaning)
        return "".join(parts)

    def sizes(self, expression: str) -> tuple[int, ...] | None:
        with suppress(ArgumentError, RecursionError, IndexError):
            if len(sizes := self._evaluated(expression)) <= 3 and min(sizes) > 0:
                return sizes
        return None

    def _evaluated(self, expression: str) -> tuple[int, ...]:
        text = _CAST.sub("", _NUMBER.sub(r"\1", expression)).strip()
        if whole := re.fullmatch(r"(?:dim3\s*)?\{(.*)\}|dim3\s*\((.*)\)", text, re.DOTALL):
            text = whole[1] or whole[2] or ""
        return self._named(text) if text.isidentifier() else evaluate(text, self._number)

    def _number(self, name: str) -> int:
        variable, _, axis = name.partition(".")
        if axis not in ("", "x", "y", "z"):
            raise ArgumentError(name)
        return (*self._named(variable), 1, 1)["xyz".index(axis)]

    def _named(self, name: str) -> tuple[int, ...]:
        if name in ("true", "false"):
            return (name == "true",)
        text = self._bound.get(name) or self._initializer(name, self._before)
        if not text and name not in self._bound and not re.search(rf"\b{name}\b(\s*[,;)]|\s*=)", self._head):
            constants = (each for each in self._others if name in each.names and "const" in each.before_name)
            text = next(filter(None, (self._initializer(name, each.code) for each in constants)), None)
        elif name not in self._bound and self._may_change(name):
            text = None
        if not text:
            raise ArgumentError(name)
        return self._evaluated(text)

    def _initializer(self, name: str, code: str) -> str | None:
        declared = rf"\b(?:dim3|u?int\w*|unsigned|size_t|long|short|auto|bool|const)\s+{name}\s*([=({{])"
        if not (found := list(re.finditer(declared, code))):
            return None
        items = _items(code, found[-1].end(), {"=": ";", "(": ")", "{": "}"}[found[-1][1]])[0]
        return ", ".join(items[:1] if found[-1][1] == "=" else items)

    def _may_change(self, name: str) -> bool:
        """A variable that is passed by reference is taken to stay as it is only if it is a `dim3` or constant."""
        assigned = rf"(?<![\w.>]){name}(\.[xyz])?\s*(([-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)|(\+\+|--|&)\s*{name}\b"
        declared = rf"\b(?:dim3|u?int\w*|unsigned|size_t|long|short|auto|bool|const)\s+{name}\s*="
        if len(re.findall(assigned, self._whole)) > len(re.findall(declared, self._whole)):
            return True
        is_steady = re.search(rf"\b(const\w*\b[\w\s]*|dim3\s+)\b{name}\b", self._before)
        is_passed = re.search(
            rf"\b(?!dim3\b)\w+\s*\([^;]*(?<=[(,])\s*{name}\s*[,)]", re.sub(r"\bdim3\b[^;]*", "", self._before)
        )
        return bool(is_passed and not is_steady)
