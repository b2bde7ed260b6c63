"""Check the kernels that a program launches through another library, with no change to the program."""

from crosswarp.watching.session import LIBRARIES, Tally, Watch

__all__ = ["LIBRARIES", "Tally", "Watch"]
