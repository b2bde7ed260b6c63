"""The instructions and the external functions that can be run. Other modules fill these."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from crosswarp.engine.ptx.syntax import Opcode

_F = TypeVar("_F", bound=Callable[..., None])


class Handler(NamedTuple):
    run: Callable[..., None]
    modifiers: frozenset[str]
    results: int


INSTRUCTIONS: dict[str, Handler] = {}
EXTERNALS: dict[str, Callable[[Any, Any], None]] = {}


def instruction(names: str, modifiers: str = "", results: int = 1) -> Callable[[_F], _F]:
    """For `handler(c: Context, op: Opcode, *operands)`. It must write the first `results` operands, and no others.

    A name may have several words, as `cp.async.wait_all` has; the longest that fits is taken. An instruction with a
    modifier that is neither in its name nor listed is refused, so none is passed over unseen.
    """

    def register(handler: _F) -> _F:
        for name in names.split():
            INSTRUCTIONS[name] = Handler(handler, frozenset(modifiers.split() + name.split(".")), results)
        return handler

    return register


def external(names: str) -> Callable[[_F], _F]:
    """For `handler(c: Context, call: Call)`, which stands for a function that a module declares and does not define."""

    def register(handler: _F) -> _F:
        EXTERNALS.update(dict.fromkeys(names.split(), handler))
        return handler

    return register


@cache
def handler_of(op: Opcode) -> Handler | None:
    words = op.text.split(".")
    names = (".".join(words[:count]) for count in range(len(words), 0, -1))
    found = next((INSTRUCTIONS[name] for name in names if name in INSTRUCTIONS), None)
    return found if found and found.modifiers.issuperset(op.modifiers) else None
