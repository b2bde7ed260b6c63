"""Read what the core logs: a trace of accesses, and the calls of `printf`."""

import re
import struct
from collections.abc import Iterator, Sequence
from io import BytesIO

import numpy as np

from crosswarp.engine.binding import Array
from crosswarp.engine.ir import Action, Site
from crosswarp.engine.launch import Accesses, Bytes
from crosswarp.engine.native.request import Log

RECORD = np.dtype([(name, np.int64) for name in ("block", "thread", "site", "allocation", "offset")])
PRINTED_BYTES = 64 << 20
_ACCESS = np.dtype([(name, np.int64) for name in ("block", "thread", "site", "offset", "size")])
_ACTIONS = {Action.READ: "read", Action.WRITE: "write"}
_CONVERSION = re.compile(rb"%([-+ #0-9.*hlLjzt]*)(.)", re.DOTALL)
_OPTIONS = re.compile(rb"([-+ #0]*)(\d{0,4})(?:\.(-?\d{0,4}))?(hh|h|ll?|[Ljzt]|)")
_BITS = {b"hh": 8, b"h": 16, b"": 32, b"L": 32}


class Buffer:
    def __init__(self, nbytes: int) -> None:
        self._data = np.empty(nbytes, np.uint8)

    def empty_log(self) -> Log:
        return Log(self._data.ctypes.data, self._data.size, 0)

    def content(self, log: Log) -> Bytes:
        return self._data[: log.used]


def accesses(trace: Bytes, sites: Sequence[Site], arrays: Sequence[Array]) -> Iterator[Accesses]:
    records = trace.view(RECORD)
    names = [_ACTIONS.get(site.action, "atomic") for site in sites]
    actions, sizes = np.array(names)[records["site"]], np.array([site.size for site in sites])
    for number in np.unique(records["allocation"]):
        array, is_in = arrays[number], records["allocation"] == number
        for action in np.unique(actions[is_in]) if array.is_data else ():
            part = records[is_in & (actions == action)]
            columns = *(part[name] for name in ("block", "thread", "site", "offset")), sizes[part["site"]]
            yield Accesses(array.name, array.space.name.lower(), str(action), np.rec.fromarrays(columns, _ACCESS))


def printed(log: Bytes, is_cut: bool) -> str:
    """core/printing.h says what is in the log."""
    reader, parts = _Reader(log.tobytes()), []
    try:
        while reader.tell() < log.size:
            parts.append(_CONVERSION.sub(reader.spell, reader.string()))
    except EOFError:
        pass
    return b"".join(parts).decode(errors="replace") + "\n[the kernel printed more than crosswarp keeps]\n" * is_cut


class _Reader(BytesIO):
    def string(self) -> bytes:
        start, whole = self.tell(), self.getvalue()
        if (end := whole.find(0, start)) < 0:
            raise EOFError
        return self.read(end + 1 - start)[:-1]

    def _word(self) -> bytes:
        if len(word := self.read(8)) < 8:
            raise EOFError
        return word

    def spell(self, found: re.Match[bytes]) -> bytes:
        text, letter = re.sub(rb"\*", lambda _: b"%d" % struct.unpack("<i4x", self._word())[0], found[1]), found[2]
        if letter not in b"cdiouxXaAeEfFgGps":
            return b"%" if letter == b"%" else found[0]
        word = self._word()
        string = self.string() if letter == b"s" else b""
        if not (options := _OPTIONS.fullmatch(text)):
            return found[0]
        flags, width, precision, length = options.groups()
        padded = b"%" + flags + width
        whole = padded + (b"" if precision is None or b"-" in precision else b"." + precision)
        bits, number = _BITS.get(length, 64), int.from_bytes(word, "little")
        if letter in b"eEfFgG":
            return (whole + letter) % struct.unpack("<d", word)
        if letter in b"diouxX":
            value = int.from_bytes(word[: bits // 8], "little", signed=letter in b"di")
            return ((whole + letter) % value).replace(b"0o", b"0")
        if letter in b"aA":
            string = re.sub(rb"\.?0*p", b"p", struct.unpack("<d", word)[0].hex().encode())
            string = string.upper() if letter == b"A" else string
        others = {b"c": word[:1], b"p": b"%#x" % number, b"s": string if number else b"(null)"}
        return (padded + b"s") % others.get(letter, string)
