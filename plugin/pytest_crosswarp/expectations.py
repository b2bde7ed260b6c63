"""Known failures, read from and written to a TOML file."""

import codecs
import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.report.model import DeviceInfo, Result
from crosswarp.target.registry import find_kind

FORMAT = 1
_TABLE = "expect"
_KEYS = ("test", "kind", "device", "driver", "message", "reason")
_STRING_OR_COMMENT = re.compile(r"(?s)(\"\"\"|''').*?\1|\"(?:[^\"\\\n]|\\.)*\"|'[^'\n]*'|#[^\n]*")
_VARYING = re.compile(r"\b(?:0x[0-9a-f]+|\d[\d.]*(?:e[+-]?\d+)?)\b")
"""Counts, addresses and times differ from run to run."""
_GIST_LENGTH = 120
_BOMS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Expectation:
    """In a pattern `*` stands for any text, and an empty one matches everything."""

    test: str
    reason: str = field(compare=False)
    kind: str = ""
    device: str = ""
    driver: str = ""
    message: str = ""
    line: int = field(default=0, compare=False)
    exact_case: bool = field(default=False, compare=False)

    def names_test(self, ids: Iterable[str]) -> bool:
        pattern = rf"(^|/|::){_regex(self.test)}($|\[|::|/)"
        flags = re.DOTALL | (0 if self.exact_case else re.IGNORECASE)
        return any(re.search(pattern, _encodable(each), flags) for each in ids)

    def names_device(self, device: DeviceInfo) -> bool:
        return (
            self.kind in ("", device.kind) and _occurs(self.device, device.name) and _occurs(self.driver, device.driver)
        )

    def names_failure(self, message: str) -> bool:
        return _occurs(self.message, message)

    def among(self, ids: Sequence[str]) -> "Expectation":
        """Letter case tells two tests apart where the entry spells one of them exactly."""
        exact = replace(self, exact_case=True)
        return exact if exact.names_test(ids) else self


def _encodable(text: str) -> str:
    """An undecodable byte reaches us as a lone surrogate, which no file can hold, so it is spelled as in a report."""
    return text.encode(errors="backslashreplace").decode()


def _regex(pattern: str) -> str:
    parts = [re.escape(part.replace("\\*", "*")) for part in re.split(r"(?<!\\)\*", _encodable(pattern))]
    # A part between two stars takes its first place for good. Trying the others too takes exponential time.
    return parts[0] + "".join(f"(?>.*?{part})" for part in parts[1:-1]) + f".*{parts[-1]}" * (len(parts) > 1)


def _occurs(pattern: str, text: str) -> bool:
    """A number is matched whole, so `22.3` is in `22.3.6` and not in `22.30`."""
    pattern, text = " ".join(pattern.split()), " ".join(_encodable(text).split())
    before, after = r"(?<!\d)" * pattern[:1].isdecimal(), r"(?!\d)" * pattern[-1:].isdecimal()
    return bool(re.search(before + _regex(pattern) + after, text, re.IGNORECASE))


def read(path: Path) -> list[Expectation]:
    text = _decoded(path)[0]
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        found = re.search(r"at line (\d+)", str(error))
        raise _mistake(path, int(found[1]) if found else len(text.splitlines()), str(error)) from None
    lines = _Lines(text)
    tables: list[tuple[int, Any]] = []
    for name, value in document.items():
        if name.lower() == "format":
            if str(value) != str(FORMAT):
                raise _mistake(path, lines.of(name), f"this crosswarp reads format {FORMAT}, not {value!r}")
        elif name.lower() == _TABLE and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            starts = lines.headers(name)
            tables += zip(starts if len(starts) == len(value) else [lines.of(name)] * len(value), value, strict=True)
        else:
            raise _mistake(path, lines.of(name), f"`{name}` cannot stand here; start each entry with [[{_TABLE}]]")
    return [_entry(path, lines, start, table) for start, table in sorted(tables, key=lambda each: each[0])]


def _entry(path: Path, lines: "_Lines", start: int, table: dict[str, Any]) -> Expectation:
    values: dict[str, Any] = {}
    for spelled, value in table.items():
        key, line = spelled.strip().lower(), lines.of(spelled, start)
        if key not in _KEYS:
            raise _mistake(path, line, f"unknown key `{spelled}`; an entry has {', '.join(_KEYS)}")
        if key in values:
            raise _mistake(path, line, f"`{key}` is given twice")
        if not isinstance(value, str):
            raise _mistake(path, line, f"`{key}` must be one string in quotes, not {value!r}")
        try:
            values[key] = find_kind(value.strip()).name if key == "kind" and value.strip() else value.strip()
        except ArgumentError as error:
            raise _mistake(path, line, str(error)) from None
    for key in ("test", "reason"):
        if not values.get(key):
            raise _mistake(path, start, f"this entry needs a `{key}`")
    return Expectation(**values, line=start)


class _Lines:
    """tomllib keeps no positions, so names are found again in the text."""

    def __init__(self, text: str) -> None:
        blanked = _STRING_OR_COMMENT.sub(lambda found: "\n" * found[0].count("\n") or found[0], text)
        self._lines = list(enumerate(blanked.split("\n"), 1))

    def headers(self, name: str) -> list[int]:
        return [number for number, line in self._lines if re.match(rf"\s*\[\[\s*[\"']?{name}[\"']?\s*\]\]", line)]

    def of(self, name: str, start: int = 1) -> int:
        pattern = rf"[\s\[\"']*{re.escape(name)}[\s\"']*[=\].]"
        return next((number for number, line in self._lines[start - 1 :] if re.match(pattern, line)), start)


def _decoded(path: Path) -> tuple[str, str]:
    """The text, and its encoding."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ArgumentError(f"cannot read the expectations in {path}: {error.strerror}") from None
    bom = next((each for each in _BOMS if data.startswith(each)), b"")
    encoding = _BOMS.get(bom, "utf-8")
    try:
        return re.sub(r"\r+\n?", "\n", data[len(bom) :].decode(encoding)), encoding
    except UnicodeDecodeError as error:
        raise _mistake(path, data.count(b"\n", 0, error.start) + 1, "this is not UTF-8; save the file so") from None


def _mistake(path: Path, line: int, message: str) -> ArgumentError:
    return ArgumentError(f"{path}, line {line}: {message}")


def _pattern(parts: Iterable[str]) -> str:
    """Stands for these texts with anything between them."""
    *firsts, last = (_encodable(part).replace("*", "\\*") for part in parts)
    # A backslash would make the star after it a plain one.
    return "*".join([*(part.rstrip("\\") for part in firsts), last])


def for_failure(result: Result, device: DeviceInfo) -> Expectation:
    """As `read` will give it back, which strips each value."""
    reason = result.reason or ""
    gist = _VARYING.split(reason[:_GIST_LENGTH])
    if len(reason) > _GIST_LENGTH and gist[-1][-1:].isdecimal():  # The digits may go on.
        gist.append("")
    test = result.nodeid if "+" in result.nodeid or "+" in device.id else result.case
    return Expectation(
        test=_pattern(re.split(r"\A\s+|\s+\Z", test)),
        kind=device.kind,
        device=_pattern([device.name]).strip(),
        driver=_pattern([device.driver]).strip(),
        message=_pattern(gist).strip(),
        reason="not yet explained",
    )


def append(path: Path, entries: Iterable[Expectation]) -> int:
    """Leaves what the file holds as it is, and returns how many entries were new."""
    present = read(path) if path.exists() else []
    old, encoding = _decoded(path) if path.exists() else ("", "utf-8")
    new = [entry for entry in dict.fromkeys(entries) if entry not in present]
    text = "" if old else f"format = {FORMAT}\n"
    for entry in new:
        text += f"\n[[{_TABLE}]]\n" + "".join(f"{key} = {_quoted(getattr(entry, key))}\n" for key in _KEYS)
    try:
        tomllib.loads(old + text)
    except tomllib.TOMLDecodeError:
        raise ArgumentError(f"cannot add to the list in {path}; start each of its entries with [[{_TABLE}]]") from None
    if old and "\r\n".encode(encoding) in path.read_bytes():
        text = text.replace("\n", "\r\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(text.encode(encoding))
    return len(new)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
