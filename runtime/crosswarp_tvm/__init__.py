"""TVM 0.8's spellings, and older ones, as names over crosswarp's own API."""

import sys

__all__ = ["install"]


def install() -> None:
    """Makes `import tvm` and `import topi` resolve to crosswarp, and gives its objects TVM's names for things."""
    # Late, because every pytest run imports this package for its plugin, and most need neither crosswarp nor NumPy.
    from crosswarp import Error
    from crosswarp.extension import extend
    from crosswarp_tvm.members import MEMBERS
    from crosswarp_tvm.names import Namespace, modules

    for name in ("tvm", "topi"):
        if name in sys.modules and not isinstance(sys.modules[name], Namespace):
            raise Error(f"another `{name}` is already imported; call crosswarp_tvm.install() before importing it")
    sys.modules.update(modules())
    for owner, members in MEMBERS.items():
        extend(owner, members)
