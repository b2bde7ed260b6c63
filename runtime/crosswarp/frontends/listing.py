"""Text that was put together from a user's files, and where each of its lines came from."""

import re
from collections.abc import Iterable

Origin = tuple[str, int]


def marker(file: str, line: int) -> str:
    """Says where the next line is from."""
    return '#line {} "{}"'.format(line, re.sub(r'(["\\])', r"\\\1", file).replace("\n", r"\n").replace("\r", r"\r"))


def with_markers(lines: Iterable[tuple[Origin, str]]) -> str:
    """The lines that are not blank, as a compiler must be given them to name their origins."""
    text, expected = [], None
    for (file, line), content in lines:
        if content.strip():
            text += [content] if (file, line) == expected else [marker(file, line), content]
            expected = file, line + 1
    return "\n".join(text) + "\n"
