"""Split preprocessed C++ into declarations, and keep the device code that one kernel can reach.

Host code needs headers and a syntax that neither NVRTC nor the emulator has, so it must go before either sees the
text. This goes by names and brackets alone: it may keep too much, and what it wrongly drops is a compile error.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

_TOKEN = re.compile(
    r"""^[ \t]*\#.*|R"([^(\s]*)\([\s\S]*?\)\1"|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
    r"|\d[\w.']*|\w+|::|->|[<>=!]=|\S",
    re.MULTILINE,
)
_DECORATIONS = {"__launch_bounds__", "__align__", "alignas", "__attribute__", "__declspec", "decltype", "__maxnreg__"}
_TYPES = {"struct", "class", "union", "enum"}
_DEVICE_FUNCTION = {"__device__", "__global__", "constexpr"}
_DEVICE_DATA = {"__device__", "__constant__", "__shared__", "__managed__", "constexpr", "const"}


@dataclass(frozen=True)
class Token:
    text: str
    start: int
    inner: Sequence["Token"] = ()
    """What stands in the brackets that it opens."""
    stop: int = 0


Edit = tuple[int, int, str]
"""Where a part of the text starts and stops, and what takes its place."""


def _tokens(text: str) -> list[Token]:
    levels: list[list[Token]] = [[]]
    for found in _TOKEN.finditer(text):
        if found[0] in ")]}" and len(levels) > 1:
            inner, opening = levels.pop(), levels[-1].pop()
            levels[-1].append(Token(opening.text, opening.start, inner, found.end()))
        elif not found[0].lstrip().startswith("#"):
            levels[-1].append(Token(found[0], found.start(), (), found.end()))
            if found[0] in "([{":
                levels.append([])
    while len(levels) > 1:  # Never closed. The compiler will say so.
        inner, opening = levels.pop(), levels[-1].pop()
        levels[-1].append(Token(opening.text, opening.start, inner, len(text)))
    return levels[0]


def _outline(tokens: Sequence[Token]) -> list[Token]:
    """Without attributes and template parameters or arguments."""
    kept: list[Token] = []
    depth = 0
    for before, token in pairwise([Token("", 0), *tokens]):
        if token.text == "<" and not any(each.text in ("operator", "=") for each in kept):
            depth += 1
        elif depth:
            depth -= token.text == ">"
        elif token.text not in _DECORATIONS and before.text not in _DECORATIONS:
            kept.append(token)
    return kept


def split_list(tokens: Sequence[Token]) -> list[list[Token]]:
    """The outline of each item between commas."""
    items: list[list[Token]] = [[]]
    for token in _outline(tokens):
        if token.text == ",":
            items.append([])
        else:
            items[-1].append(token)
    return [item for item in items if item]


def walk(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from walk(token.inner)


class Declaration:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens, self.start, self.stop = tokens, tokens[0].start, tokens[-1].stop
        self.outline = _outline(tokens)
        self.words = [token.text for token in self.outline]
        self.parameters: Token | None = None
        """Set for a function."""
        self.names = list(self._names())

    def _names(self) -> Iterator[str]:
        if "operator" in self.words:
            self.parameters = next((token for token in self.outline if token.text == "("), None)
            yield "operator"
            return
        in_value = False
        for token, following in pairwise(self.outline):
            in_value = token.text == "=" or (in_value and token.text != ",")
            if in_value:
                continue
            if following.text == "(" and [each.text for each in following.inner[:1]] == ["*"]:
                yield from (each.text for each in following.inner if each.text.isidentifier())
                return
            if following.text == "(" and token.text.isidentifier():
                self.parameters = following
                yield token.text
                return
            if following.text in ("=", "[", ",", ";", "{", ":") and token.text.isidentifier():
                yield token.text
            if following.text == "{" and "enum" in self.words:
                yield from (item[0].text for item in split_list(following.inner))

    @property
    def has_body(self) -> bool:
        return self.parameters is not None and "{" in self.words

    @property
    def is_for_device(self) -> bool:
        if self.words[0] == "template" and self.tokens[1].text != "<":  # An instantiation.
            return False
        if self.parameters is not None and "typedef" not in self.words:
            return not _DEVICE_FUNCTION.isdisjoint(self.words)
        return not (_TYPES | _DEVICE_DATA | {"typedef", "using", "namespace"}).isdisjoint(self.words)

    def host_members(self) -> Iterator["Declaration"]:
        if self.parameters is None and "enum" not in self.words and not _TYPES.isdisjoint(self.words):
            members = (member for token in self.tokens if token.text == "{" for member in _split(token.inner))
            yield from (member for member in members if member.has_body and not member.is_for_device)

    def mentions(self) -> Iterator[Token]:
        dropped = list(self.host_members())
        return (token for token in walk(self.tokens) if not any(m.start <= token.start < m.stop for m in dropped))


def _split(tokens: Sequence[Token]) -> Iterator[Declaration]:
    pending: list[Token] = []
    for position, token in enumerate(tokens):
        words = [each.text for each in pending[:2]]
        if token.text == "{" and ("namespace" in words or (words == ["extern", '"C"'] and len(pending) == 2)):
            yield from _split(token.inner)
            pending = []
            continue
        pending.append(token)
        # After a constructor's `member{value}` comes a comma or its body.
        goes_on = [each.text for each in tokens[position + 1 : position + 2]] in ([","], ["{"])
        if token.text == ":" and words in (["public"], ["private"], ["protected"]):
            pending = []
        elif token.text == ";" or (token.text == "{" and not goes_on and Declaration(pending).has_body):
            yield Declaration(pending)
            pending = []
    if pending:
        yield Declaration([*pending, Token(";", pending[-1].stop, (), pending[-1].stop)])


def declarations(text: str) -> list[Declaration]:
    """Those in namespaces too."""
    return list(_split(_tokens(text)))


def reachable(everything: Sequence[Declaration], roots: Sequence[str]) -> list[Declaration]:
    """The device code that these names lead to."""
    wanted, waiting = {*roots, "operator"}, [each for each in everything if each.is_for_device]
    kept: list[Declaration] = []
    while found := [each for each in waiting if not wanted.isdisjoint(each.names)]:
        kept += found
        waiting = [each for each in waiting if each not in found]
        wanted.update(token.text for each in found for token in each.mentions())
    return kept


def keep_only(text: str, everything: Sequence[Declaration], kept: Sequence[Declaration]) -> str:
    """Blanks all else, so that positions hold."""
    letters = list(text)
    for each in everything:
        for dropped in each.host_members() if each in kept else [each]:
            letters[dropped.start : dropped.stop] = re.sub(r"[^\n]", " ", text[dropped.start : dropped.stop])
    return "".join(letters)
