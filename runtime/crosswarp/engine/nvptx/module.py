"""Keep what a kernel reaches of a module of LLVM IR, mark it, and hand it to Clang's back end."""

import json
import re
import subprocess
from collections.abc import Iterator

from crosswarp.engine.nvptx.marking import GLOBAL, LOCAL, Marker
from crosswarp.engine.nvptx.types import Types, typed
from crosswarp.engine.ptx.module import NAMES_MARK
from crosswarp.errors import CompileError

_MENTION = re.compile(rf'c?"[^"]*"|{GLOBAL}')
_PART = re.compile(
    rf"^(?:(?P<header>define [^@\n]*{GLOBAL}.*)\n(?P<body>(?s:.*?))\n\}}"
    rf"|(?:declare [^@\n]*)?{GLOBAL}.*|(?P<type>{LOCAL}) = type (?P<members>.*)|(?P<other>(?:target|attributes) .*))$",
    re.MULTILINE,
)
_NODE = re.compile(r"^!(\d+) = (.*)$", re.MULTILINE)
_DECLARED = re.compile(
    rf"^\s+(?:#dbg_\w+\(|call void @llvm\.dbg\.\w+\(metadata )(?:ptr ({LOCAL}), (?:metadata )?!(\d+))?.*\n",
    re.MULTILINE,
)
_VARIABLE_TYPE = re.compile(r" (?:global|constant) (.*)")
_COMDAT = re.compile(r'("[^"]*")|,? comdat(?:\(\$(?:"[^"]*"|[^)]*)\))?(?=[ ,]|$)')
_LIBRARY_FILE = "__clang_cuda_"
_SECONDS = 300


def ptx_name(symbol: str) -> str:
    """PTX has only ASCII."""
    return "".join(each if each.isascii() else f"_u{ord(each):x}_" for each in symbol)


def to_ptx(ir: str, symbol: str, clang: str) -> str:
    """Assumes unoptimized IR with the names of its values. The PTX has instructions that only the engine knows."""
    # Before its release 20, Clang tells a kernel only in metadata.
    for kernel in re.findall(rf'!\{{ptr {GLOBAL}, !"kernel", i32 1', ir):
        ir = re.sub(rf"(?m)^(define [^@\n]*?)(?<!ptx_kernel )(void @{re.escape(kernel)}\()", r"\1ptx_kernel \2", ir)
    module = _Module(ir)
    text = "\n".join(module.marked(symbol))
    found = re.search(r'"target-cpu"="(\w+)"', ir)
    command = [clang, "-cc1", "-triple", "nvptx64-nvidia-cuda", "-target-cpu", found[1] if found else "sm_80"]
    command += [word for each in set(re.findall(r"\+ptx\d+", ir)) for word in ("-target-feature", each)]
    command += ["-O0", "-disable-llvm-passes", "-ffp-contract=fast-honor-pragmas", "-S", "-x", "ir", "-", "-o", "-"]
    try:
        done = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        raise CompileError(
            f"Clang's back end did not finish `{module.name_of(symbol)}` in {_SECONDS} seconds"
        ) from None
    if done.returncode:
        reason = done.stderr.decode(errors="replace").partition("PLEASE submit")[0].strip()[:2000]
        raise CompileError(f"Clang's back end refuses `{module.name_of(symbol)}`: {reason}")
    return f"{done.stdout.decode(errors='replace')}\n{NAMES_MARK}{json.dumps(module.names)}\n"


def _unescaped(text: str) -> str:
    spelled = re.sub(
        rb"\\([0-9A-Fa-f]{2}|\\)",
        lambda found: bytes.fromhex(found[1].decode().replace("\\", "5c")),
        text.strip('"').encode(),
    )
    return spelled.decode(errors="replace")


class _Module:
    def __init__(self, ir: str) -> None:
        self.names: dict[str, tuple[str, int]] = {}
        """For `ptx.module.NAMES_MARK`."""
        code, _, metadata = ir.partition("\n!")
        self._metadata = "!" + metadata
        self._nodes = dict(_NODE.findall(self._metadata))
        self._parts: dict[str, re.Match[str]] = {}
        self._always: list[str] = []
        named: dict[str, str] = {}
        for found in _PART.finditer(code):
            if found["type"] or found["other"]:
                self._always.append(found[0])
                named |= {found["type"]: found["members"]} if found["type"] else {}
            else:
                self._parts[_unescaped(found[2] or found[4])] = found
        self._types = Types(named)
        variables = (part for part in self._parts.values() if part[0][0] == "@")
        declared = ((part[4], _VARIABLE_TYPE.search(part[0])) for part in variables)
        self._globals = {f"@{symbol}": typed(found[1])[0] for symbol, found in declared if found}

    def _field(self, node: str | None, name: str) -> str | None:
        found = re.search(rf'[( ]{name}: (?:!(\d+)|("[^"]*"))', self._nodes.get(node or "", ""))
        return found and (found[1] or _unescaped(found[2]))

    def _described_by(self, symbol: str) -> str | None:
        part = self._parts[symbol]
        found = re.search(r" !dbg !(\d+)", part["header"] or part[0])
        return found and (self._field(found[1], "var") or found[1])

    def name_of(self, symbol: str) -> str:
        return (self._field(self._described_by(symbol), "name") if symbol in self._parts else None) or symbol

    def _is_library(self, debug: str) -> bool:
        scope = self._field(debug.rpartition("!")[2], "scope")
        return _LIBRARY_FILE in (self._field(self._field(scope, "file"), "filename") or "")

    def _name_variable(self, name: str, type: str) -> str:
        symbol = f"cw_{len(self.names)}"
        self.names[symbol] = name, self._types.layout(self._types.element(type)).size
        return symbol

    def marked(self, kernel: str) -> Iterator[str]:
        if kernel not in self._parts:
            raise CompileError(f"the code defines no kernel `{kernel}`")
        marker, reached = Marker(self._types, self._globals, self._name_variable, self._is_library), {kernel: None}
        pending = [kernel]

        def mention(found: re.Match[str]) -> str:
            if not found[1] or (symbol := _unescaped(found[1])) not in self._parts:
                return found[0]
            if symbol not in reached:
                reached[symbol] = None
                pending.append(symbol)
            return found[0] if symbol.isascii() else f'@"{ptx_name(symbol)}"'

        yield from self._always
        while pending:
            part = self._parts[symbol := pending.pop()]
            text = "\n".join(self._function(marker, part)) if part["header"] else _COMDAT.sub(r"\1", part[0])
            self._note_name(symbol, part)
            yield _MENTION.sub(mention, text)
        # Only lines are wanted of the debug information, and the rest would name symbols that are gone.
        metadata = re.sub(r"emissionKind: \w+", "emissionKind: DebugDirectivesOnly", self._metadata)
        yield re.sub(
            rf'"[^"]*"|ptr (?:addrspace\(\d+\) )?{GLOBAL}', lambda found: _in_metadata(found, reached), metadata
        )

    def _function(self, marker: Marker, part: re.Match[str]) -> Iterator[str]:
        declared = _DECLARED.findall(part["body"] + "\n")
        names = {value: name for value, node in declared if (name := self._field(node, "name"))}
        header = _COMDAT.sub(r"\1", part["header"])
        return marker.mark(header, _DECLARED.sub("", part["body"] + "\n").rstrip("\n"), names)

    def _note_name(self, symbol: str, part: re.Match[str]) -> None:
        element = self._types.layout(self._types.element(self._globals.get(f"@{part[4]}", "i8"))).size
        self.names[ptx_name(symbol)] = self._field(self._described_by(symbol), "name") or "", element


def _in_metadata(found: re.Match[str], reached: dict[str, None]) -> str:
    if not found[1]:
        return found[0]
    symbol = _unescaped(found[1])
    return f'{found[0].partition("@")[0]}@"{ptx_name(symbol)}"' if symbol in reached else "ptr null"
