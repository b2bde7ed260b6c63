"""Text that was put together from a user's files, and where each of its lines came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from crosswarp.engine.findings import Finding, Step

Origin = tuple[str, int]

_MARKER = re.compile(r'#(?:line)? (\d+) "((?:[^"\\]|\\.)*)".*')


def marker(file: str, line: int) -> str:
    """Says where the next line is from."""
    return '#line {} "{}"'.format(line, re.sub(r'(["\\])', r"\\\1", file))


def with_markers(lines: Iterable[tuple[Origin, str]]) -> str:
    """The lines that are not blank, as a compiler must be given them to name their origins."""
    text, expected = [], None
    for (file, line), content in lines:
        if content.strip():
            text += [content] if (file, line) == expected else [marker(file, line), content]
            expected = file, line + 1
    return "\n".join(text) + "\n"


class Listing:
    def __init__(self, source: str, files: Mapping[str, str]) -> None:
        self._files = files
        self.origins: list[Origin] = []
        lines, file, number = [], "", 1
        for line in source.split("\n"):
            if found := _MARKER.fullmatch(line):
                file, number = re.sub(r"\\(.)", r"\1", found[2]), int(found[1])
            else:
                lines.append(line)
                self.origins.append((file, number))
                number += 1
        self.text = "\n".join(lines)
        """The source without its `#line` directives."""

    def at(self, position: int) -> str:
        """`file:line` of a character of the text."""
        return "{}:{}".format(*self.origins[self.text.count("\n", 0, position)])

    def place(self, finding: Finding) -> Finding:
        """The finding, which cites lines of the text, with the user's own in their place."""
        return replace(finding, steps=tuple(map(self._place, finding.steps)))

    def _place(self, step: Step) -> Step:
        if step.line is None or step.line > len(self.origins):
            return step
        file, line = self.origins[step.line - 1]
        own = self._files.get(file, "").split("\n")[line - 1 : line]
        return replace(step, file=file, line=line, text="".join(own).strip() or step.text)
