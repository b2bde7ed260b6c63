"""Find the profile that `-profile=` names. Profiles belong to a higher layer, so they are untyped here."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from crosswarp.errors import ArgumentError
from crosswarp.target import profile_file
from crosswarp.target.kind import TargetKind
from crosswarp.target.registry import backends, kinds


def _is_name(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+", text))


def anchored(text: str) -> str:
    """So that a file is found from a test that changes its directory, and from another process."""
    if not text or "\0" in text:
        raise ArgumentError(f"-profile takes the name of a built-in profile or of a file, not {text!r}")
    return text if _is_name(text) else os.path.abspath(os.path.expanduser(text))


def built_in(kind: TargetKind) -> dict[str, Any]:
    return {each.name: each for each in support_of(kind).built_in()} if can_simulate(kind) else {}


def named(kind: TargetKind) -> dict[str, Any]:
    """All that need no file."""
    unlisted = support_of(kind).unlisted() if can_simulate(kind) else ()
    return built_in(kind) | {each.name: each for each in unlisted}


def can_simulate(kind: TargetKind) -> bool:
    return backends(kind)[0].profiles is not None


def support_of(kind: TargetKind) -> Any:
    if not can_simulate(kind):
        raise ArgumentError(f"{kind.name} devices cannot be simulated, so they take no -profile and no -worst_case")
    return backends(kind)[0].profiles


def find_profile(kind: TargetKind, text: str) -> Any:
    support_of(kind)
    if not _is_name(text):
        path, _, part = (text, "", "") if "#" not in text or os.path.exists(text) else text.rpartition("#")
        edition = None
        with suppress(OSError):
            edition = os.stat(path).st_mtime_ns, os.stat(path).st_size
        return _from_file(kind, Path(path), part, edition)
    if text in (known := named(kind)):
        return known[text]
    for other in kinds():
        if text in named(other):
            raise ArgumentError(f"`{text}` is a profile of {other.name}; write `{other.name} -profile={text}`")
    raise ArgumentError(
        f"{kind.name} has no built-in profile `{text}`; it has {', '.join(known)}. A file's name needs a `.` or a `/`"
    )


@cache
def _from_file(kind: TargetKind, path: Path, part: str, edition: object) -> Any:
    name = re.sub(r"[^\w.-]+", "_", "-".join(filter(None, [path.stem, part])), flags=re.ASCII)
    return replace(support_of(kind).read(profile_file.read(path), part), name=name, source=str(path))
