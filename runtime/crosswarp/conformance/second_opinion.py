"""When a device's result is wrong, see whether the same code gives a right one in the checker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from crosswarp.checker.driver import SEEDS
from crosswarp.checker.stand_in import stand_in
from crosswarp.conformance import comparison
from crosswarp.engine import limits
from crosswarp.errors import Error
from crosswarp.runtime.device import Device
from crosswarp.runtime.events import observers, watchers

SUSPECT = (
    "The driver is the suspect: the checker ran the same code on the same inputs, found no fault in it, "
    "and got a result that passes."
)
_BUDGETS = 10
"""A failure is worth more work than a launch that is only watched."""


@contextmanager
def unobserved() -> Iterator[None]:
    """What happens here is no part of the test."""
    audiences = observers, comparison._listeners
    before = [each[:] for each in audiences]
    for each in audiences:
        each.clear()
    try:
        yield
    finally:
        for each, members in zip(audiences, before, strict=True):
            each[:] = members


def driver_is_suspect(dev: Device, attempt: Callable[[Device], object]) -> bool:
    """`attempt` has failed on `dev`. It must pass in each order of threads, since a driver may take any."""
    if dev.emulated or not watchers:
        return False
    try:
        with unobserved():
            for seed in SEEDS:
                attempt(stand_in(dev, seed, _BUDGETS * limits.BUDGET.value))
    except (AssertionError, Error):
        return False
    return True


def accuse(error: AssertionError) -> None:
    """Adds to the error's message."""
    *first, last = error.args or ("",)
    error.args = (*first, f"{last}\n{SUSPECT}".lstrip())
