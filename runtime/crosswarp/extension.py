"""What a package that gives crosswarp other spellings builds on, as `crosswarp_tvm` does."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from crosswarp.members import extend
from crosswarp.runtime.module import Module
from crosswarp.runtime.observe import Observer, observing

__all__ = ["extend", "on_launch"]


def on_launch(callback: Callable[[Module], object]) -> AbstractContextManager[None]:
    """Inside the `with` block, `callback` is given each module whose call is about to launch its kernels."""

    class Launches(Observer):
        def launching(self, module: Module, *details: object, **named: object) -> None:
            callback(module)

    return observing(Launches())
