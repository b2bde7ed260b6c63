"""Import paths that a release offered, and that have moved. They stay for good, and crosswarp itself uses none."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "crosswarp.backend": "crosswarp.backends",
    "crosswarp.checker.findings": "crosswarp.engine.findings",
    "crosswarp.compat": "crosswarp_tvm",
    "crosswarp.npu": "crosswarp_npu",
}


class FormerPaths(MetaPathFinder, Loader):
    """Makes each former path give the very module of the present one."""

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
