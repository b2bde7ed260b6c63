"""Make a failing case smaller, for as long as it fails in the same way."""

from collections.abc import Callable

from crosswarp.fuzz.case import Case


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """Each trial is a build, so after a success it goes on where it was, and starts over only at the end."""
    position, changed = 0, False
    candidates = list(case.smaller())
    while position < len(candidates) or changed:
        if position >= len(candidates):
            position, changed = 0, False
        elif still_fails(candidates[position]):
            case, changed = candidates[position], True
            candidates = list(case.smaller())
        else:
            position += 1
    return case
