"""Give CUDA's `extern __shared__` arrays memory that a host compiler understands."""

import re

MAX_SHARED_BYTES = 48 * 1024
DYNAMIC_SHARED = "__cw_dynamic_shared"

_ALIGNMENT = r"(?:__align__|alignas|__attribute__)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
_EXTERN_SHARED = re.compile(
    rf"(?<![^;{{}}\n])(?P<type>[^;{{}}\n]*\bextern\b[^;{{}}]*?)\b(?P<name>\w+)\s*\[\s*\](?P<rows>(?:\s*\[[^]]*\])*)"
    rf"\s*(?:{_ALIGNMENT}\s*)?;"
)
_BRACE = re.compile(r'(?P<open>(?:\bnamespace\b[\w\s:]*|"C"\s*)\{)|\{|\}|"(?:[^"\\\n]|\\.)*"|\'(?:[^\'\\\n]|\\.)*\'')


def with_dynamic_shared(text: str) -> tuple[str, str | None]:
    """Makes every `extern __shared__` array another name of one array, on the same lines. Gives the first's name."""
    names = []

    def declare(found: re.Match[str]) -> str:
        if "__shared__" not in found["type"]:
            return found[0]
        name, rows = found["name"], " ".join(found["rows"].split())
        element = " ".join(re.sub(rf"\b(extern|__shared__|__device__)\b|{_ALIGNMENT}", "", found["type"]).split())
        names.append(name)
        # GCC drops an assembler name inside a template, and outside a function a pointer would need a constructor.
        if _is_in_function(text, found.start()):
            declaration = f"{element} (*const {name}){rows} = ({element} (*){rows}){DYNAMIC_SHARED};"
        else:
            declaration = f'extern thread_local {element} {name}[]{rows} asm("{DYNAMIC_SHARED}");'
        return declaration + "\n" * found[0].count("\n")

    source = _EXTERN_SHARED.sub(declare, text)
    if not names:
        return text, None
    # It goes on the first line of code, so that no line moves.
    array = f"__shared__ char {DYNAMIC_SHARED}[{MAX_SHARED_BYTES}]; "
    return re.sub(r"^(?!#)", array, source, count=1, flags=re.MULTILINE), names[0]


def _is_in_function(text: str, position: int) -> bool:
    scopes: list[bool] = []
    for brace in _BRACE.finditer(text, 0, position):
        if brace[0] == "}":
            scopes.pop()
        elif brace["open"] or brace[0] == "{":
            scopes.append(not brace["open"])
    return any(scopes)
