"""Kernels that are given as text. Each becomes a file, so that a finding names a place that an editor can open."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from crosswarp.errors import ArgumentError
from crosswarp.runtime.cache import directory

SUFFIXES = {
    "cuda": ".cu",
    "ptx": ".ptx",
    "opencl": ".cl",
    "glsl": ".comp",
    "hlsl": ".hlsl",
    "slang": ".slang",
    "wgsl": ".wgsl",
}


def as_file(text: str, language: str) -> Path:
    """The same text always has the same name."""
    if language not in SUFFIXES:
        raise ArgumentError(f"the language is one of {', '.join(SUFFIXES)}, not {language!r}")
    data = text.encode(errors="replace")
    name = hashlib.sha256(data).hexdigest()[:12] + SUFFIXES[language]
    try:
        return _holding(directory() / "sources" / name, data)
    except OSError:
        return _holding(Path(tempfile.mkdtemp(prefix="crosswarp-source-"), name), data)


def _holding(path: Path, data: bytes) -> Path:
    with suppress(OSError):
        if path.read_bytes() == data:
            return path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # Another process may be reading it.
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(data)
    os.replace(draft.name, path)
    return path.resolve()
