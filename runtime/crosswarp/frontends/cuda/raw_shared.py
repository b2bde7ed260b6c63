"""Declare as raw memory each shared variable whose type has a constructor, such as a `cuda::barrier`.

NVIDIA's compilers skip that constructor, and Clang refuses the variable:

    __shared__ T a[2];    ->    typedef T a_type; auto& a = *[] { __shared__ bytes of T a[2]; return (T(*)[2])&a; }();
"""

import re
from collections.abc import Collection

from crosswarp.frontends.listing import Origin

_REFUSED = re.compile(r"^(.*):(\d+):\d+: error: initialization is not supported for __shared__", re.MULTILINE)
_STATEMENT = re.compile(r"(?<![^;{}\n])([^;{}\n#]*\b__shared__\b[^;={}#]*);")
_DECLARATOR = re.compile(r"(?<![\w\\])([\w\\]+)\s*((?:\[[^\]]*\]\s*)*)$")
_ALIGNMENT = re.compile(r"\b(?:alignas|__align__)\s*\((?:[^()]|\([^()]*\))*\)")
_KNOWN = re.compile(r"\bcuda::(barrier|pipeline_shared_state)\b[^*&]*$")
"""These spare Clang a first attempt."""
_MARKER = re.compile(r'#line (\d+) "(.*)"')


def refused_in(log: str) -> set[Origin]:
    return {(file, int(line)) for file, line in _REFUSED.findall(log)}


def as_raw_memory(source: str, places: Collection[Origin]) -> str:
    """Those at these places, and those of libcu++."""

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
