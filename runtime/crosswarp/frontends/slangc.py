"""A stand-in for `slangc`: `python slangc.py LIBRARY OPTION... -o OUTPUT`.

slangpy has Slang's library but not its command, and its own interface compiles only for a device that it has opened.
This is a process of its own, so that a crash of the compiler is an error like any other.
"""

import os
import sys
from ctypes import CDLL, CFUNCTYPE, POINTER, byref, c_char_p, c_size_t, c_void_p, cast, string_at
from pathlib import Path


def _content(blob: c_void_p) -> bytes:
    """An ISlangBlob has three methods of COM's, then one for its address and one for its size."""
    methods = cast(blob, POINTER(POINTER(c_void_p)))[0]
    return string_at(*(CFUNCTYPE(c_size_t, c_void_p)(methods[place])(blob) for place in (3, 4)))


def main(path: str, *options: str) -> int:
    library = CDLL(path)
    library.spCreateSession.restype = library.spCreateCompileRequest.restype = c_void_p
    library.spGetDiagnosticOutput.restype = c_char_p
    request, blob = c_void_p(library.spCreateCompileRequest(c_void_p(library.spCreateSession(None)))), c_void_p()
    given = (c_char_p * len(options))(*map(os.fsencode, options))
    if library.spProcessCommandLineArguments(request, given, len(options)) >= 0 and library.spCompile(request) >= 0:
        if "-entry" in options:
            library.spGetEntryPointCodeBlob(request, 0, 0, byref(blob))
        else:
            library.spGetTargetCodeBlob(request, 0, byref(blob))
    sys.stderr.buffer.write(library.spGetDiagnosticOutput(request) or b"")
    if blob:
        Path(options[-1]).write_bytes(_content(blob))
    return int(not blob)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
