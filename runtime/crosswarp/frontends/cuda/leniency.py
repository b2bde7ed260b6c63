"""Spell for Clang what NVIDIA's compilers let pass. They take the new spelling too, and lines keep their numbers.

- They skip the constructor of a shared variable, such as a `cuda::barrier`. It becomes raw memory:

    __shared__ T a[2];    ->    typedef T a_element; auto& a = *[] { __shared__ Raw a[2]; return (T(*)[2])&a; }();

- In inline PTX, they take `%laneid` for `%%laneid`.
- They ignore a `#pragma unroll` that has no loop after it, or no constant.
"""

import re
from collections.abc import Collection

from crosswarp.frontends.listing import Origin

_REFUSED = "initialization is not supported for __shared__"
_IDLE_PRAGMA = r".*'#pragma unroll|.*\n.*\| *#pragma unroll"
_PRAGMA = re.compile(r"#pragma unroll.*")
_FARTHEST = 5
"""In lines, from a pragma to the statement that it is about."""
_ASSEMBLY = re.compile(r'\b(?:asm|__asm|__asm__)\b[\w\s]*\((?:\s*(?:"(?:[^"\\\n]|\\.)*"|#line \d+))+')
_PERCENT = re.compile(r"(#line .*)|%%|%(?=[A-Za-z_])")
_STATEMENT = re.compile(r"(?<![^;{}\n])([^;{}\n#]*\b__shared__\b[^;={}#]*);")
_DECLARATOR = re.compile(r"(?<![\w\\])([\w\\]+)\s*((?:\[[^\]]*\]\s*)*)$")
_ALIGNMENT = re.compile(r"\b(?:alignas|__align__)\s*\((?:[^()]|\([^()]*\))*\)")
_KNOWN = re.compile(r"\bcuda::(barrier|pipeline_shared_state)\b[^*&]*$")
"""These spare Clang a first attempt."""
_MARKER = re.compile(r'#line (\d+) "(.*)"')


def mended(source: str, log: str = "") -> str:
    """Most of it is done only at the places of Clang's errors."""
    source = _ASSEMBLY.sub(lambda found: _PERCENT.sub(lambda each: each[1] or "%%", found[0]), source)
    for place in _places(_IDLE_PRAGMA, log):
        before = [each for each in _PRAGMA.finditer(source) if _is_just_before(_origin(source, each.start()), place)]
        if before:
            source = source[: before[-1].start()] + source[before[-1].end() :]
    return _with_raw_memory(source, _places(_REFUSED, log))


def _places(error: str, log: str) -> set[Origin]:
    return {(file, int(line)) for file, line in re.findall(rf"^(.*):(\d+):\d+: error: (?:{error})", log, re.MULTILINE)}


def _is_just_before(pragma: Origin, error: Origin) -> bool:
    return pragma[0] == error[0] and 0 <= error[1] - pragma[1] <= _FARTHEST


def _with_raw_memory(source: str, places: Collection[Origin]) -> str:
    def rewritten(found: re.Match[str]) -> str:
        breaks, (file, line) = found[0].count("\n"), _origin(source, found.start())
        is_refused = _KNOWN.search(found[1]) or any((file, line + each) in places for each in range(breaks + 1))
        return _raw(" ".join(found[1].split())) + "\n" * breaks if is_refused else found[0]

    return _STATEMENT.sub(rewritten, source) if places or "cuda::" in source else source


def _origin(source: str, position: int) -> Origin:
    marker = _MARKER.match(source, source.rfind("#line ", 0, position))
    assert marker
    return re.sub(r"\\(.)", r"\1", marker[2]), int(marker[1]) + source.count("\n", marker.end(), position) - 1


def _raw(statement: str) -> str:
    alignment = " ".join(_ALIGNMENT.findall(statement))
    rest = re.sub(r"\b(static|__shared__|__device__)\b", "", _ALIGNMENT.sub("", statement)) + ","
    declarators: list[tuple[str, ...]] = []
    while rest.endswith(",") and (found := _DECLARATOR.search(rest[:-1])):
        declarators.insert(0, found.groups())
        rest = rest[: found.start()].rstrip()
    if not declarators:
        return f"{statement};"
    type = f"{declarators[0][0]}_element"
    raw = f"struct Raw {{ alignas({type}) char bytes[sizeof({type})]; }}; {alignment} __shared__ Raw"
    return f"typedef {rest} {type};" + "".join(
        f" auto& {name} = *[] {{ {raw} {name}{extents}; return ({type}(*){extents})&{name}; }}();"
        for name, extents in declarators
    )
