"""TVM 0.8's spellings, and older ones, as names over crosswarp's own API."""

import sys

from crosswarp.errors import Error
from crosswarp_tvm.devices import refusals as refusals  # For the plugin.
from crosswarp_tvm.members import MEMBERS
from crosswarp_tvm.names import Namespace, modules

__all__ = ["install"]


def install() -> None:
    """Makes `import tvm` and `import topi` resolve to crosswarp, and gives its objects TVM's names for things."""
    for name in ("tvm", "topi"):
        if name in sys.modules and not isinstance(sys.modules[name], Namespace):
            raise Error(f"another `{name}` is already imported; install the compatibility layer before importing it")
    sys.modules.update(modules())
    for owner, members in MEMBERS.items():
        for name, member in members.items():
            setattr(owner, name, member)
