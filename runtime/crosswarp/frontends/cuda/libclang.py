"""A program that prints what libclang makes of a file's declarations, as JSON.

    python libclang.py LIBRARY FILE CLANG FLAG...

It has a process of its own, since drivers bring other copies of LLVM into ours. So it imports nothing of crosswarp.
"""

import ctypes
import json
import os
import sys
from ctypes import POINTER, Structure, byref, c_char_p, c_int, c_uint, c_void_p

_SKIP_BODIES, _KEEP_GOING = 0x40, 0x200
_NESTING = {1, 2, 3, 4, 5, 22, 23, 31, 32, 603}
"""The kinds of cursor that hold declarations."""
_ON_DEVICE = {412, 413, 414, 416}
"""The attributes `__constant__`, `__device__`, `__global__` and `__shared__`."""


class _Cursor(Structure):
    _fields_ = (("kind", c_int), ("extra", c_int), ("data", c_void_p * 3))


class _Location(Structure):
    _fields_ = (("data", c_void_p * 2), ("number", c_uint))


class _Range(Structure):
    _fields_ = (("data", c_void_p * 2), ("begin", c_uint), ("end", c_uint))


class _String(Structure):
    _fields_ = (("data", c_void_p), ("flags", c_uint))


_Visitor = ctypes.CFUNCTYPE(c_int, _Cursor, _Cursor, c_void_p)
_FUNCTIONS: "dict[str, tuple[type | None, list[type]]]" = {
    "createIndex": (c_void_p, [c_int, c_int]),
    "parseTranslationUnit2FullArgv": (c_int, [c_void_p, c_char_p, c_void_p, c_int, c_void_p, c_uint, c_uint, c_void_p]),
    "getTranslationUnitCursor": (_Cursor, [c_void_p]),
    "getFile": (c_void_p, [c_void_p, c_char_p]),
    "visitChildren": (c_uint, [_Cursor, _Visitor, c_void_p]),
    "getCursorLocation": (_Location, [_Cursor]),
    "getCursorExtent": (_Range, [_Cursor]),
    "getRangeStart": (_Location, [_Range]),
    "getExpansionLocation": (None, [_Location, POINTER(c_void_p), c_void_p, c_void_p, POINTER(c_uint)]),
    "getCursorSpelling": (_String, [_Cursor]),
    "getCString": (c_char_p, [_String]),
    "getCursorSemanticParent": (_Cursor, [_Cursor]),
    "getSpecializedCursorTemplate": (_Cursor, [_Cursor]),
    "isDeclaration": (c_uint, [c_int]),
    "isInvalidDeclaration": (c_uint, [_Cursor]),
}


def main(library: str, file: str, *command: str) -> None:
    clang = ctypes.CDLL(library)
    for name, (result, parameters) in _FUNCTIONS.items():
        function = getattr(clang, f"clang_{name}")
        function.restype, function.argtypes = result, parameters
    unit, words = c_void_p(), (c_char_p * len(command))(*map(os.fsencode, command))
    index, options = clang.clang_createIndex(1, 0), _SKIP_BODIES | _KEEP_GOING
    parse = clang.clang_parseTranslationUnit2FullArgv
    if status := parse(index, os.fsencode(file), words, len(words), None, 0, options, byref(unit)):
        sys.exit(f"libclang's status is {status}")
    own_file = clang.clang_getFile(unit, os.fsencode(file))

    def children(parent: _Cursor) -> list[_Cursor]:
        found: list[_Cursor] = []

        def visit(child: _Cursor, *_: object) -> int:
            found.append(_Cursor.from_buffer_copy(child))
            return 1

        clang.clang_visitChildren(parent, _Visitor(visit), None)
        return found

    def offset(location: _Location) -> int | None:
        where, position = c_void_p(), c_uint()
        clang.clang_getExpansionLocation(location, byref(where), None, None, byref(position))
        return position.value if where.value == own_file else None

    def spelling(cursor: _Cursor) -> str:
        return bytes(clang.clang_getCString(clang.clang_getCursorSpelling(cursor)) or b"").decode(errors="replace")

    def described(parent: _Cursor) -> list[dict[str, object]]:
        found: list[dict[str, object]] = []
        for cursor in children(parent):
            is_declaration = clang.clang_isDeclaration(cursor.kind)
            if not is_declaration or (at := offset(clang.clang_getCursorLocation(cursor))) is None:
                continue
            start = offset(clang.clang_getRangeStart(clang.clang_getCursorExtent(cursor)))
            owner, primary = (
                clang.clang_getCursorSemanticParent(cursor),
                clang.clang_getSpecializedCursorTemplate(cursor),
            )
            specializes = clang.clang_isDeclaration(primary.kind)
            found.append(
                {
                    "kind": cursor.kind,
                    "name": spelling(cursor),
                    "start": at if start is None else min(start, at),
                    "at": at,
                    "owner": spelling(owner) if owner.kind in (2, 3, 4, 31, 32) else "",
                    "on_device": any(each.kind in _ON_DEVICE for each in children(cursor)),
                    "is_valid": not clang.clang_isInvalidDeclaration(cursor),
                    "extends_system": bool(specializes) and offset(clang.clang_getCursorLocation(primary)) is None,
                    "inner": described(cursor) if cursor.kind in _NESTING else [],
                }
            )
        return found

    json.dump(described(clang.clang_getTranslationUnitCursor(unit)), sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
