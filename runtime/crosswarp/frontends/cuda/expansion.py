"""Have Clang preprocess a user's files, and keep their text apart from that of the system's headers."""

import codecs
import json
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from crosswarp.engine.cuda_c import command
from crosswarp.errors import CompileError
from crosswarp.frontends.files import Files, read_bytes, read_text
from crosswarp.frontends.listing import Origin

WORD = re.compile(r"[^\W\d]\w*")
_LIBRARY = re.compile(
    r"(cublas|cudnn|cufft|cusparse|cusolver|cudla|cufile|nccl|nvml|nvjpeg|nvrtc|nvJitLink|npp|nvToolsExt|nvsci)\w*\.h"
    r"|(cuda_profiler_api|mpi|omp|[wW]indows)\.h|(nvtx3|GL|GLES\d|GLUT|GLFW|EGL|X11|vdpau|vulkan)/.*"
    r"|Python\.h|(torch|ATen|c10|pybind11|opencv2|boost|gtest)/.*"
)
"""Libraries for the host, whose macros have these prefixes:"""
_OF_LIBRARIES = re.compile(r"(CUBLAS|CUDNN|CUFFT|CUSPARSE|CUSOLVER|NCCL|MPI|TORCH|AT|C10|PY|CV|BOOST)_")
_SETTING = re.compile(r"_|NDEBUG$|QUALIFIERS$|(CUB|CCCL|THRUST|LIBCUDACXX|CURAND|CUDA_NO|EIGEN|GLM)_")
"""The macros by which a program configures the system's headers."""
_MARKER = re.compile(r'\n# (\d+) "((?:[^"\\\n]|\\.)*)"((?: \d)*)\r?(?=\n)')
_INCLUDED = re.compile(r'#\s*include\w* ([<"])(.*)[>"] /\* clang -E -dI \*/')
_MACRO = re.compile(r"#(define|undef) ([^\s(]+)(\(?)(.*)")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]', re.MULTILINE)
_NOT_FOUND = re.compile(r"^(.*):(\d+):\d+: fatal error: '(.*)' file not found", re.MULTILINE)
_NOT_UTF8 = re.compile(r"byte order mark detected in '(.*)', but")


@dataclass(eq=False)
class Expansion:
    """CUDA's keywords and `assert` stay as they are, since they are other macros for NVRTC."""

    lines: list[str] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    includes: list[str] = field(default_factory=list)
    """The directives that include the system's headers, and those that configure them."""
    macros: dict[str, str] = field(default_factory=dict)
    """The user's that take no arguments."""
    system_text: str = ""
    files: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    """The headers that were passed over."""

    @cached_property
    def system_words(self) -> frozenset[str]:
        return frozenset(WORD.findall(" ".join(set(self.system_text.split()))))

    def expanded(self, text: str, busy: frozenset[str] = frozenset()) -> str:
        def meaning(found: re.Match[str]) -> str:
            name = found[0]
            return self.expanded(self.macros[name], busy | {name}) if name in self.macros and name not in busy else name

        return WORD.sub(meaning, text)

    def doubtful_macros(self) -> list[str]:
        """Those that the files' conditions ask about, and that a missing header could define."""
        if not self.missing:
            return []
        text = "\n".join(self.files.values()).replace("\\\n", "")
        conditions = re.findall(r"^[ \t]*#[ \t]*(?:el)?if(?:n?def)?\b(.*?)(?://.*|/\*.*)?$", text, re.MULTILINE)
        guards = re.findall(
            r"#[ \t]*if\W*(?:ndef|defined)\W+(\w+).*\s+#[ \t]*define[ \t]+\1[ \t]*$", text, re.MULTILINE
        )
        words = {word for word in WORD.findall(" ".join(conditions)) if not word.startswith("_")}
        if all(map(_LIBRARY.fullmatch, self.missing)):
            return sorted(filter(_OF_LIBRARIES.match, words))
        return sorted(words - {*guards, "defined", "true", "false", "and", "or", "not", "WIN32", "WIN64"})


def expand(files: Files, architecture: int, in_place_of_missing: str = "") -> Expansion:
    """Each header that is passed over is taken to hold the given text."""
    with tempfile.TemporaryDirectory() as folder:
        return _Preprocessor(files, command.Build(architecture), Path(folder), in_place_of_missing).run()


class _Preprocessor:
    """Clang is shown a mended copy of each file that it cannot take as it is, under the file's own name."""

    def __init__(self, files: Files, build: command.Build, folder: Path, guess: str) -> None:
        self._files, self._build, self._folder = files, build, folder
        # A toolkit's headers would be taken for the user's, and mixed with ours.
        self._folders = [each.absolute() for each in files.include_dirs if not (each / "cuda_runtime.h").exists()]
        self._mended: dict[str, str] = {}
        self._missing: list[str] = []
        self._guess = folder / "guess.h"
        self._guess.write_text(guess, encoding="utf-8")

    def run(self) -> Expansion:
        self._mend(str(self._files.path))
        while True:
            done = subprocess.run(self._command(), capture_output=True)
            log = done.stderr.decode(errors="surrogateescape")
            expansion, spellings = self._read(done.stdout.decode(errors="surrogateescape"))
            self._files.texts |= expansion.files
            if [name for name in (*spellings, *_NOT_UTF8.findall(log)) if self._mend(name)]:
                continue
            if (absent := _NOT_FOUND.search(log)) and self._pass_over(*absent.groups()):
                continue
            if done.returncode:
                shown = done.stderr.decode(errors="replace").rstrip()
                raise CompileError(f"Clang cannot preprocess this CUDA for sm_{self._build.architecture}:\n{shown}")
            return expansion

    def _command(self) -> list[str]:
        roots = []
        for number, (name, text) in enumerate(self._mended.items()):
            (copy := self._folder / str(number)).write_text(text, encoding="utf-8")
            roots.append({"type": "file", "name": name, "external-contents": str(copy)})
        overlay = {"version": 0, "use-external-names": False, "roots": roots}
        (self._folder / "overlay").write_bytes(json.dumps(overlay, ensure_ascii=False).encode(errors="surrogateescape"))
        return [
            *(
                command.compiler(),
                *self._build.flags(),
                "-E",
                "-dD",
                "-dI",
                "-ivfsoverlay",
                str(self._folder / "overlay"),
            ),
            *("-isystem", str(command.PRELUDE / "unexpanded"), *command.include_flags()),
            *("-imacros", str(self._build.macros()), "-imacros", str(command.PRELUDE / "unexpanded.h")),
            *("-include", str(self._defines()), *(f"-I{each}" for each in self._folders), str(self._files.path)),
        ]

    def _defines(self) -> Path:
        lines = (f"#define {name} {value}\n" for name, value in self._files.defines.items())
        (path := self._folder / "defines").write_text("".join(lines), encoding="utf-8")
        return path

    def _mend(self, name: str) -> bool:
        """For another encoding, or for the paths of Windows."""
        if name in self._mended:
            return False
        text = _INCLUDE.sub(lambda found: found[0].replace("\\", "/"), read_text(Path(name)))
        if read_bytes(Path(name)).removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n") == text.encode():
            return False
        self._mended[name] = text
        return True

    def _pass_over(self, includer: str, line: str, header: str) -> bool:
        lines = (self._mended.get(includer) or read_text(Path(includer))).split("\n")
        found = _INCLUDE.match("".join(lines[int(line) - 1 : int(line)]))
        if not found or found[2] != header:
            return False
        if found[1] == "<" or _LIBRARY.fullmatch(header):
            instead = f'#include "{self._guess}"'
        else:
            instead = f'#error cannot find "{header}"; name its folder in include_dirs'
        lines[int(line) - 1] = instead + lines[int(line) - 1][found.end() :]
        self._mended[includer] = "\n".join(lines)
        self._missing += [header] * (header not in self._missing)
        return True

    def _read(self, output: str) -> tuple[Expansion, list[str]]:
        """Also the user's files, as Clang spells them."""
        made, system = Expansion(missing=self._missing), []
        spellings = [str(self._files.path)]
        for (file, number), real, line in self._lines(output, spellings):
            if real is None:
                system.append(line)
            elif found := _MACRO.match(line):
                made.macros.pop(found[2], None)
                if found[1] == "define" and not found[3]:
                    made.macros[found[2]] = found[4].strip()
                made.includes += [line] * bool(_SETTING.match(found[2]))
            elif found := _INCLUDED.match(line.strip()):
                folders = [*[Path(real).parent] * (found[1] == '"'), *self._folders]
                if not any((each / found[2]).is_file() for each in folders):
                    made.includes.append(f"#include <{found[2]}>")
            elif line.strip():
                # Clang leaves the macros in these for its parser.
                made.lines.append(made.expanded(line) if re.match(r"\s*#pragma (unroll|pack)", line) else line)
                made.origins.append((file, number))
        while made.includes and not made.includes[-1].startswith("#include") and "NDEBUG" not in made.includes[-1]:
            made.includes.pop()
        made.system_text = "".join(system)
        made.files = {str(Path(name).resolve()): read_text(Path(name)) for name in spellings}
        return made, spellings

    def _lines(self, output: str, spellings: list[str]) -> Iterator[tuple[Origin, str | None, str]]:
        """Each with the file that it is really in, since a `#line` may give it another origin.

        What is not the user's comes in pieces of many lines, with no file.
        """
        stack: list[str | None] = [spellings[0]]
        ours, parts = ("<", str(command.PRELUDE), str(self._build.macros())), _MARKER.split(f"\n{output}\n")
        for number, escaped, flags, text in zip(*(parts[first::4] for first in range(1, 5)), strict=True):
            name = _unescaped(escaped)
            if "1" in flags:
                stack.append(None if "3" in flags or name.startswith(ours) else name)
                if stack[-1] and Path(name).parent != self._folder and name not in spellings:
                    spellings.append(name)
            elif "2" in flags:
                stack.pop()
            if name.startswith("<"):
                continue
            if stack[-1] is None:
                yield (name, 0), None, text
            else:
                file = str(Path(name).resolve()) if name in spellings else name
                for each, line in enumerate(text.split("\n")[1:], int(number)):
                    yield (file, each), stack[-1], line.rstrip()


def _unescaped(name: str) -> str:
    letters: Mapping[bytes, bytes] = {b"n": b"\n", b"t": b"\t"}

    def meaning(found: re.Match[bytes]) -> bytes:
        return bytes([int(found[1], 8)]) if found[1] else letters.get(found[2], found[2])

    spelled = re.sub(rb"\\(?:([0-7]{3})|(.))", meaning, name.encode(errors="surrogateescape"))
    return spelled.decode(errors="surrogateescape")
