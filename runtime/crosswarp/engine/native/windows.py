"""The reads that generated code makes by itself, through the windows that the core opens: see core/access.h."""

from crosswarp.engine.ir import Site, Space, Trait

_ORIGINS, _NO_ORIGINS = 8, 128
"""Offsets in the core's `Engine`. Its windows lie before it."""
_WINDOW_BYTES, _LARGEST_SHARED = 48, 16

_START = f"""ptr @NAME(ptr %e, i64 %address, i32 %site, i64 %number, i64 %misalignment, i1 %tells_origins) ATTRIBUTES {{
  %before = xor i64 %number, -1
  %window = getelementptr [{_WINDOW_BYTES} x i8], ptr %e, i64 %before
  %low = load i64, ptr %window
  %offset = sub i64 %address, %low
  %skew = and i64 %address, %misalignment
  %is_aligned = icmp eq i64 %skew, 0
  br i1 %is_aligned, label %FIRST, label %core, !prof !{{!"branch_weights", i32 2000, i32 1}}
"""
_CONSTANT = """constant:
  %at_span = getelementptr i8, ptr %window, i64 8
  %span = load i64, ptr %at_span
  %is_constant = icmp ult i64 %offset, %span
  br i1 %is_constant, label %done, label %OTHERWISE
"""
_SHARED = """shared:
  %at_shared = getelementptr i8, ptr %window, i64 16
  %shared_span = load i64, ptr %at_shared
  %is_shared = icmp ult i64 %offset, %shared_span
  br i1 %is_shared, label %flagged, label %core, LIKELY
flagged:
  %at_written = getelementptr i8, ptr %window, i64 32
  %written = load ptr, ptr %at_written
  %at_flags = getelementptr i8, ptr %written, i64 %offset
  %flags = load FLAGS, ptr %at_flags, align 1
  %is_written = icmp eq FLAGS %flags, ONES
  br i1 %is_written, label %done, label %core, LIKELY
"""
_END = f"""done:
  br i1 %tells_origins, label %tell, label %give
tell:
  %at_none = getelementptr i8, ptr %e, i64 {_NO_ORIGINS}
  %none = load ptr, ptr %at_none
  %at_origins = getelementptr i8, ptr %e, i64 {_ORIGINS}
  store ptr %none, ptr %at_origins
  br label %give
give:
  %at_data = getelementptr i8, ptr %window, i64 24
  %data = load ptr, ptr %at_data
  %found = getelementptr i8, ptr %data, i64 %offset
  ret ptr %found
core:
  %answer = call ptr @cw_read_opening(ptr %e, i64 %address, i32 %site, ptr %window)
  ret ptr %answer
}}"""


def reader(site: Site, space: Space) -> str | None:
    """The name of the helper for a read, if the core may ever open a window for it."""
    if site.traits & ~(Trait.COPIES | Trait.ANY_SPACE):
        return None
    is_open, is_small = bool(site.traits & Trait.ANY_SPACE), site.size <= _LARGEST_SHARED
    if is_small and (is_open or space is Space.SHARED):
        return f"read_{'any' if is_open else 'shared'}_{site.size}"
    return None if space is Space.SHARED and not is_open else "read_constant"


def _helper(name: str, size: int = 0) -> str:
    kind = name.split("_")[1]
    parts = {"constant": [_CONSTANT], "shared": [_SHARED], "any": [_CONSTANT, _SHARED]}[kind]
    words = {
        "NAME": name,
        "FIRST": "shared" if kind == "shared" else "constant",
        "OTHERWISE": "shared" if kind == "any" else "core, LIKELY",
        "LIKELY": '!prof !{!"branch_weights", i32 2000, i32 1}',
        "FLAGS": f"i{8 * size}",
        "ONES": str(256**size // 255),
    }
    text = "".join([_START, *parts, _END])
    for word, meaning in words.items():
        text = text.replace(word, meaning)
    return text


HELPERS = {"read_constant": _helper("read_constant")} | {
    name: _helper(name, size)
    for size in range(1, _LARGEST_SHARED + 1)
    for name in (f"read_shared_{size}", f"read_any_{size}")
}
