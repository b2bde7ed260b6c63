"""Turn off Triton's interpreter, which tests for a machine with no GPU often ask for, and which compiles nothing.

It must be off before Triton defines its own functions, such as `tl.sum`.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from crosswarp.watching.session import Watch


@contextmanager
def installed(watch: Watch) -> Iterator[None]:
    # Assigning to it would change the environment too, which the program may read.
    settings = vars(sys.modules["triton.knobs"].runtime)
    settings["interpret"] = False
    try:
        yield
    finally:
        settings.pop("interpret", None)
