"""Find the JSON values in a tuning log, however an editor or a formatter has laid them out."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

_BETWEEN = re.compile(r"[\s,\0\x1a\ufeff]*")
"""Joined logs have a byte-order mark each, and a power cut can leave zeros."""
_TORN_END = re.compile(r'[\r\n\0\ufeff]|\{"format": \d+, "operator"|\Z')
_START = '{"format": '


class Unreadable(Exception):
    """Its arguments are the line and the cause."""


def encoding_of(head: bytes) -> str:
    """That of a file with these first bytes, under a name that neither reads nor writes a byte-order mark."""
    name = json.detect_encoding(head).removesuffix("-sig")
    return name + ("-le" if head.startswith(codecs.BOM_LE) else "-be") * (name in ("utf-16", "utf-32"))


def values(data: bytes) -> Iterator[tuple[int, Any]]:
    """Each with the line on which it starts. An array gives its items, and a torn record gives nothing."""
    encoding, decoder = encoding_of(data), json.JSONDecoder()
    try:
        text = re.sub(r"\r+\n?", "\n", codecs.getincrementaldecoder(encoding)().decode(data))
    except UnicodeDecodeError as error:
        raise Unreadable(data.count(b"\n", 0, error.start) + 1, f"this is not {encoding.upper()}") from None
    line, start, stop = 1, 0, 0
    while (gap := _BETWEEN.match(text, stop)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        if text[start] in "[]":
            stop = start + 1
            continue
        try:
            value, stop = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            torn = text[start : next(_TORN_END.finditer(text, start + 1)).start()]
            if not _is_torn(torn, text[start + len(torn) : start + len(torn) + 80]):
                raise Unreadable(error.lineno, f"this is not JSON ({error.msg})") from None
            stop = start + len(torn)
        except (RecursionError, ValueError) as error:
            raise Unreadable(line, str(error)) from None
        else:
            yield line, value


def _is_torn(piece: str, following: str) -> bool:
    """Whether it is a record that a kill has cut short: right as far as it goes, and not continued on the next line."""
    if following.lstrip().startswith('"') or not (_START.startswith(piece) or piece.startswith('{"')):
        return False
    try:
        json.loads(piece)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w.+\\-]*", piece[error.pos :]))
    return False
