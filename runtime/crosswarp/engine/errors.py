"""Why the engine gave no verdict."""

from crosswarp.errors import CompileError, Error


class NotCheckable(Error):
    """The kernel may be right, but the engine cannot run it: it lacks an instruction, or this machine a compiler."""


class InvalidModule(CompileError):
    """The code breaks the rules of its instruction set."""


class LimitExceeded(Error):
    """The launch went past a limit of the engine's. The message says how to raise it."""


class Endless(LimitExceeded):
    """A block did not end within the limit of steps, and is not likely to end on a device either."""
