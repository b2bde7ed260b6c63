"""Read the file that allows findings in code that one cannot edit."""

import os
import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Any

from crosswarp.engine.allowances import Rule, known_kind
from crosswarp.engine.findings import Allowance
from crosswarp.errors import ArgumentError

NAME, FORMAT = "crosswarp-allow.toml", 1
_KEYS = {"kind": str, "reason": str, "file": str, "line": int, "text": str, "kernel": str, "array": str}
_HEADER = re.compile(r"\s*\[\[\s*allow\s*\]\]")


def nearest(folder: str | os.PathLike[str] = ".") -> Path | None:
    """In this folder or one above it."""
    try:
        place = os.path.abspath(folder)
    except OSError:  # The working folder is gone.
        return None
    while not os.path.isfile(path := os.path.join(place, NAME)):
        if place == (place := os.path.dirname(place)):
            return None
    return Path(path)


def read(path: Path) -> tuple[Rule, ...]:
    try:
        return _parse(str(path), path.read_bytes())
    except OSError as error:
        raise ArgumentError(f"cannot read the allowances in {path}: {error.strerror}") from None


@lru_cache(8)
def _parse(path: str, data: bytes) -> tuple[Rule, ...]:
    try:
        whole = tomllib.loads(text := data.decode("utf-8-sig"))
    except ValueError as error:
        raise ArgumentError(f"{path} is not TOML in UTF-8: {error}") from None
    if whole.pop("format", FORMAT) != FORMAT:
        raise ArgumentError(f"{path} is not of format {FORMAT}; upgrade crosswarp to read it")
    entries = whole.pop("allow", [])
    if whole or not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise ArgumentError(f"{path} may hold only `format = {FORMAT}` and tables that start with `[[allow]]`")
    lines = [number for number, line in enumerate(text.split("\n"), 1) if _HEADER.match(line)]
    return tuple(_rule(entry, path, line) for entry, line in zip(entries, lines + [1] * len(entries), strict=False))


def _rule(entry: dict[str, Any], path: str, line: int) -> Rule:
    where = f"{path}:{line}"
    for key, value in entry.items():
        if key not in _KEYS:
            raise ArgumentError(f"{where}: an allowance has no key `{key}`; it has {', '.join(_KEYS)}")
        if type(value) is not _KEYS[key] or not (value > 0 if isinstance(value, int) else str(value).strip()):
            wanted = "a number from 1" if key == "line" else "text that is not empty"
            raise ArgumentError(f"{where}: `{key}` must be {wanted}, not {value!r}")
    if missing := [key for key in ("kind", "reason") if key not in entry]:
        raise ArgumentError(f"{where}: this allowance needs a `{missing[0]}`")
    if "file" not in entry and ("line" in entry or "kernel" not in entry):
        raise ArgumentError(f"{where}: this allowance needs a `file`{' or a `kernel`' * ('line' not in entry)}")
    allowance = Allowance(known_kind(entry["kind"], where), entry["reason"], path, line, entry.get("array"), False)
    file = entry["file"].replace("\\", "/").removeprefix("./") if "file" in entry else None
    return Rule(allowance, file, entry.get("line"), entry.get("text"), entry.get("kernel"))
