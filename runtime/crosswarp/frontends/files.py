"""Read a source file and those that it includes into one text, which needs no file any more."""

import codecs
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from crosswarp.errors import ArgumentError
from crosswarp.frontends.listing import marker

_COMMENT_OR_LITERAL = re.compile(r"//(?:\\\n|.)*|/\*[\s\S]*?\*/|\"(?:[^\"\\\n]|\\[\s\S])*\"|(?<!\w)'(?:[^'\\\n]|\\.)*'")
_INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)[>"]\s*')
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*", re.MULTILINE)
_RESUMES = re.compile(r"\s*#\s*(else|elif|endif)\b.*(?<!\\)")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    data = read_bytes(path)
    try:
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:  # Some code page. Outside comments and strings it makes no difference which.
        text = data.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
    if "\0" in text:
        raise ArgumentError(f"{path} is not text in UTF-8, nor in UTF-16 with a byte order mark")
    return re.sub(r"\r+\n|\r", "\n", text).rstrip("\x1a")


def without_comments(text: str) -> str:
    """On the same lines. A directive goes on after a comment of several, so its rest is continued there."""

    def blank(found: re.Match[str]) -> str:
        if found[0][0] != "/":
            return found[0]
        in_directive = text[text.rfind("\n", 0, found.start()) + 1 : found.start()].lstrip().startswith("#define")
        return " " + ("\\\n" if in_directive else "\n") * found[0].count("\n")

    return _COMMENT_OR_LITERAL.sub(blank, text).replace("\xa0", " ")


class Files:
    def __init__(self, path: Path, include_dirs: Sequence[Path], defines: Mapping[str, object]) -> None:
        self.path, self.include_dirs, self.defines = path, include_dirs, defines
        self.texts = {str(path): read_text(path)}

    def joined(self) -> str:
        """A header that is not found is an error."""
        defines = [f"#define {name} {value}" for name, value in self.defines.items()]
        return "\n".join([*defines, *self._lines([self.path])]) + "\n"

    def _lines(self, chain: Sequence[Path]) -> Iterator[str]:
        path = chain[-1]
        if str(path) not in self.texts:
            self.texts[str(path)] = read_text(path)
        text, once = _ONCE.subn("", without_comments(self.texts[str(path)]))
        if once:
            guard = f"CROSSWARP_ONCE_{list(self.texts).index(str(path))}"
            yield from (f"#ifndef {guard}", f"#define {guard}")
        yield marker(str(path), 1)
        for number, line in enumerate(text.split("\n"), 1):
            include = _INCLUDE.fullmatch(line)
            if include is None:
                yield line
            elif (header := self._find(include[2], path, include[1] == "<")) is None:
                yield f'#error cannot find "{include[2]}"; name its folder in include_dirs'
            elif header not in chain:
                yield from self._lines([*chain, header])
            # A compiler passes over the directives in a branch that is not taken.
            if include or _RESUMES.fullmatch(line):
                yield marker(str(path), number + 1)
        if once:
            yield "#endif"

    def _find(self, name: str, includer: Path, angled: bool) -> Path | None:
        folders = [*[includer.parent] * (not angled), *self.include_dirs]
        candidates = (folder / name.replace("\\", "/") for folder in folders)
        return next((each.resolve() for each in candidates if each.is_file()), None)
