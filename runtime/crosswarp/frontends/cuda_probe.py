"""Ask the host's compiler about a CUDA kernel, since only a compiler can expand aliases, templates and constants."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from crosswarp.checker import toolchain
from crosswarp.checker.dynamic_shared import DYNAMIC_SHARED
from crosswarp.checker.listing import marker
from crosswarp.errors import InternalError
from crosswarp.frontends.declarations import Declaration, Edit, Token, split_list, walk
from crosswarp.frontends.signature import parameter_name

_QUESTIONS = """\
template <class... T> const char* __cw_types(void (*)(T...)) { return __PRETTY_FUNCTION__; }
template <class... T> constexpr long __cw_first(long first, T...) { return first; }
template <long threads> void __cw_bounds();
"""
_BOUNDS_CALL = re.compile(r"_Z11__cw_boundsILl(\d+)EEvv")
# The emulator's own thread-local variables, and the flags that the compiler adds to objects with constructors.
_NOT_THE_USERS = re.compile(rf"_ZGV|__tls_guard|.*{DYNAMIC_SHARED}")


@dataclass(frozen=True)
class Answers:
    symbol: str
    types: list[str]
    """Of the parameters, without aliases."""
    max_threads: int | None
    static_shared_bytes: int


def bounds_as_calls(kept: Sequence[Declaration], text: str) -> Iterator[Edit]:
    """Has each kernel call a template with its `__launch_bounds__`, so that their value shows in a symbol."""
    kernels = [each for each in kept if "__global__" in each.words and each.parameters is not None]
    for kernel in (each for each in kernels if each.has_body):
        prototypes = [each for each in kernels if each.names == kernel.names and not each.has_body]
        # A template's prototype may have other names for its parameters.
        places = [kernel, *(each for each in prototypes if each.words[0] != "template")]
        pairs = (pair for each in places for pair in pairwise(each.tokens))
        if bounds := next((given for word, given in pairs if word.text == "__launch_bounds__"), None):
            yield from _bounds_as_call(kernel, bounds, text)


def _bounds_as_call(kernel: Declaration, bounds: Token, text: str) -> Iterator[Edit]:
    assert kernel.parameters is not None
    parameters = {parameter_name(item, 0) for item in split_list(kernel.parameters.inner)}
    spelled = " ".join(text[bounds.start : bounds.stop].split())
    # In the body, a parameter would hide a constant of the same name.
    for before, token in pairwise([bounds, *walk(bounds.inner)]):
        if token.text in parameters and before.text not in ("::", "."):
            alias = f"__cw_outer_{kernel.start}_{token.start}"
            spelled = re.sub(rf"(?<![\w:.]){token.text}\b", alias, spelled)
            yield kernel.start, kernel.start, f"constexpr auto {alias} = {token.text}; "
    body = next(token for token in kernel.outline if token.text == "{")
    yield body.start + 1, body.start + 1, f" __cw_bounds<__cw_first{spelled}>();"


def probe(source: str, entry: str, path: Path) -> Answers:
    """`source` is as the emulator takes it, with the edits of `bounds_as_calls`."""
    uses = f"auto* __cw_symbol = &{entry}; auto* __cw_answer = __cw_types(&{entry});"
    assembly = toolchain.assembly(f"{_QUESTIONS}{source}{marker(f'the entry {entry}', 1)}\n{uses}\n", str(path))
    symbol = re.search(r"^__cw_symbol:\s+\.\w+\s+(\S+)", assembly, re.MULTILINE)
    types = re.search(r"__cw_types.*\[with T = \{(.*)\}\]", assembly)
    if symbol is None or types is None:
        raise InternalError(f"the compiler's output does not show the signature of `{entry}`")
    reached = _reached(assembly, symbol[1])
    bounds = [int(found[1]) for name in reached if (found := _BOUNDS_CALL.fullmatch(name))]
    return Answers(
        symbol[1],
        re.findall(r"(?:[^,<( ]|<.*?>|\(.*?\))(?:[^,<(]|<.*?>|\(.*?\))*", types[1]),
        min(filter(None, bounds), default=None),
        sum(size for name, size in _thread_locals(assembly) if name in reached and not _NOT_THE_USERS.match(name)),
    )


def _reached(assembly: str, root: str) -> set[str]:
    """The symbols that `root` leads to. CUDA's compiler gives no room to a shared variable that is not among them."""
    parts = re.split(r"^(?!\.L)([\w.$]+):$", assembly, flags=re.MULTILINE)[1:]
    # A definition ends with the directives that announce the next.
    code = (re.sub(r"(?m)^\s*\.(?!quad|xword).*", "", part) for part in parts[1::2])
    mentions = {name: set(re.findall(r"\w+", each)) for name, each in zip(parts[::2], code, strict=True)}
    reached, fresh = set[str](), {root}
    while fresh:
        reached |= fresh
        fresh = {name for each in fresh for name in mentions.get(each, ())} - reached
    return reached


def _thread_locals(assembly: str) -> Iterator[tuple[str, int]]:
    """Each with its size. To the emulator, that is what `__shared__` means."""
    for section in re.split(r"(?m)^\s*\.(?=section\b|text$|data$|bss$)", assembly):
        if re.match(r"section\s+\.t(bss|data)", section):
            yield from ((name, int(size)) for name, size in re.findall(r"\.size\s+(\w+), (\d+)", section))
