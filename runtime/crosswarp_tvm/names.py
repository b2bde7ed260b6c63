"""Which name stands for what."""

from functools import cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp_tvm import (
    building,
    devices,
    expressions,
    files,
    layers,
    operators,
    spaces,
    statements,
    tags,
    templates,
    tuning,
)
from crosswarp_tvm.arguments import missing
from crosswarp_tvm.devices import FOREIGN_KINDS
from crosswarp_tvm.targets import Target

_OLDER_PATHS = {
    "topi": "tvm.topi",
    "tvm.topi.util": "tvm.topi.utils",
    "tvm.ndarray": "tvm.nd",
    "tvm.ir_builder": "tvm.tir.ir_builder",
    "tvm.expr": "tvm.tir.expr",
    "tvm.tensor": "tvm.te.tensor",
    "tvm.stmt": "tvm.tir.stmt",
    "tvm.schedule": "tvm.te.schedule",
    "tvm.contrib.util": "tvm.contrib.utils",
    "tvm.module": "tvm.runtime",
}
_TUNERS = ("Tuner", "RandomTuner", "GridSearchTuner", "GATuner", "XGBTuner")


class Namespace(ModuleType):
    def __reduce__(self) -> tuple[Any, ...]:
        """A template takes the modules that it names to the tuner's process."""
        return import_module, (self.__name__,)

    def __getattr__(self, name: str) -> Any:
        if self.__name__ == "tvm.testing":  # Late, since most of these need pytest.
            if name in testing.__all__:
                return getattr(testing, name)
            if name in (f"requires_{kind}" for kind in FOREIGN_KINDS):
                return testing.requires_gpu.with_args(name.removeprefix("requires_"))
        raise AttributeError(str(missing(f"`{self.__name__}.{name}`")))


def _exported(module: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}


def _target(text: str, model: str = "unknown", options: str | list[str] | None = None) -> cw.Target:
    return cw.Target(" ".join([text, *([options] if isinstance(options, str) else options or ())]))


def _contents() -> dict[str, dict[str, Any]]:
    """Each module after its parent."""
    kinds = ("cpu", "cuda", "gpu", "cl", "opencl", "vulkan", *FOREIGN_KINDS)
    finders: dict[str, Any] = {kind: partial(devices.device, kind) for kind in kinds}
    finders |= {"device": devices.device, "context": devices.device}
    arrays = finders | _exported(devices, "array empty") | {"NDArray": cw.nd.NDArray}
    values = {"const": te.const, "convert": expressions.convert}
    configs = _exported(spaces, "SplitEntity ReorderEntity AnnotateEntity OtherOptionEntity FallbackConfigEntity")
    tasks = _exported(templates, "FallbackContext get_config register_topi_compute register_topi_schedule template")
    tasks |= _exported(tuning, "Task create") | {"DispatchContext": templates.FallbackContext}
    measuring = _exported(tuning, "LocalBuilder LocalRunner MeasureErrorNo MeasureInput MeasureResult measure_option")
    history = _exported(tuning, "ApplyHistoryBest pick_best")
    contexts = {"apply_history_best": tuning.ApplyHistoryBest, "ApplyConfig": tuning.ApplyConfig}
    return {
        "tvm": {
            **expressions.TIR,
            **expressions.TE,
            **finders,
            **values,
            **_exported(building, "build lower build_config register_func"),
            # Before it had `if_then_else`, TVM evaluated only the branch that was taken.
            "select": te.if_then_else,
            "TVMError": cw.Error,
        },
        "tvm.te": expressions.TE,
        "tvm.te.tensor": _exported(te, "Tensor Operation ComputeOp ExternOp PlaceholderOp ScanOp"),
        "tvm.te.schedule": _exported(te, "IterVar Schedule Stage create_schedule") | statements.SCHEDULE,
        "tvm.ir": {"Range": statements.Range},
        "tvm.driver": _exported(building, "build lower"),
        "tvm.driver.build_module": _exported(building, "build lower") | {"schedule_to_module": building.lower},
        "tvm.tir": expressions.TIR | statements.NODES,
        "tvm.tir.stmt": statements.NODES,
        "tvm.tir.expr": {name: each for name, each in expressions.TIR.items() if isinstance(each, type)},
        "tvm.tir.ir_builder": dict.fromkeys(("create", "IRBuilder"), statements.IRBuilder),
        "tvm.nd": arrays,
        "tvm.runtime": arrays | values | _exported(cw, "Device Module") | _exported(devices, "enabled"),
        "tvm.runtime.ndarray": arrays,
        "tvm.target": {
            "Target": Target,
            "create": Target,
            "current_target": cw.Target.current,
            "cuda": partial(_target, "cuda"),
            "mali": partial(_target, "opencl -device=mali"),
            "bifrost": partial(_target, "opencl -device=bifrost"),
        },
        "tvm.testing": _exported(devices, "device_enabled enabled_targets"),
        # A conftest.py lists it in `pytest_plugins`. Our plugins do its work.
        "tvm.testing.plugin": {},
        "tvm.transform": {"PassContext": building.pass_context},
        "tvm.contrib": {},
        "tvm.contrib.nvcc": _exported(building, "compile_cuda have_bf16 have_fp16 have_int8 parse_compute_version"),
        "tvm.contrib.pickle_memoize": {"memoize": lambda key, save_at_exit=False: lambda function: function},
        "tvm.contrib.utils": {"tempdir": files.TempDirectory, "TempDirectory": files.TempDirectory},
        "tvm.autotvm": tasks | measuring | contexts,
        "tvm.autotvm.callback": _exported(tuning, "log_to_file progress_bar"),
        "tvm.autotvm.measure": measuring,
        "tvm.autotvm.record": history,
        "tvm.autotvm.tuner": dict.fromkeys(_TUNERS, tuning.Tuner),
        "tvm.autotvm.task": tasks,
        "tvm.autotvm.task.task": tasks | {"TASK_TABLE": templates.TASK_TABLE},
        "tvm.autotvm.task.space": configs,
        "tvm.topi": operators.TOP,
        "tvm.topi.math": operators.TOP,
        "tvm.topi.nn": layers.NN,
        "tvm.topi.image": layers.IMAGE,
        **{f"tvm.topi.{name}": layers.GENERIC for name in ("generic", "hls")},
        **{f"tvm.topi.{name}": layers.GPU for name in ("gpu", "cuda", "mali", "bifrost", "rocm")},
        "tvm.topi.x86": layers.X86,
        "tvm.topi.tag": _exported(tags, "ELEMWISE BROADCAST INJECTIVE COMM_REDUCE is_broadcast is_injective"),
        "tvm.topi.testing": {
            "dispatch": testing.dispatch,
            **{
                f"get_{kind}_schedule": lambda target: partial(ops.schedule, target=target)
                for kind in ("injective", "elemwise", "broadcast", "reduce")
            },
        },
        "tvm.topi.utils": _exported(operators, "get_const_int get_const_tuple") | _exported(tags, "traverse_inline"),
    }


@cache
def modules() -> dict[str, Namespace]:
    made: dict[str, Namespace] = {}
    for path, names in _contents().items():
        made[path] = Namespace(path)
        vars(made[path]).update(names, __path__=[], __spec__=ModuleSpec(path, None, is_package=True))
    for older, path in reversed(_OLDER_PATHS.items()):
        made |= {older + each[len(path) :]: made[each] for each in made if f"{each}.".startswith(f"{path}.")}
    for path, module in made.items():
        parent, _, name = path.rpartition(".")
        if parent:
            setattr(made[parent], name, module)
    return made
