"""Choose by target."""

from collections.abc import Mapping
from typing import TypeVar

from crosswarp.errors import UnsupportedError
from crosswarp.target.target import Target

T = TypeVar("T")


def dispatch(target: str | Target, dispatch_map: Mapping[str, T]) -> T:
    """The entry for the target's most specific key, or else the one for `generic`."""
    keys = (*Target(target).keys, "generic")
    for key in keys:
        if key in dispatch_map:
            return dispatch_map[key]
    raise UnsupportedError(
        "implementation", f"target `{target}` takes {', '.join(keys)}, but there is only {', '.join(dispatch_map)}"
    )
