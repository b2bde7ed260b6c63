"""Building, with the settings and the callbacks that TVM keeps as global state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import crosswarp as cw
from crosswarp_tvm.arguments import missing, pick

_CALLBACKS = {"tvm_callback_cuda_postproc": "postprocess", "tvm_callback_cuda_compile": "compile"}
_UNROLLING = ("auto_unroll_max_step", "unroll_explicit")
# The need for a grid barrier is always detected, and only the number of steps limits unrolling.
_NO_EFFECT = ("detect_global_barrier", "auto_unroll_max_depth", "auto_unroll_min_depth", "auto_unroll_max_extent")

_hooks: dict[str, Any] = {}
_settings: list[dict[str, Any]] = [{}]


def register_func(func_name: Any, f: Any = None, override: bool = False) -> Any:
    if callable(func_name):
        func_name, f = func_name.__name__, func_name
    option = pick("callback", func_name, _CALLBACKS)

    def register(hook: Callable[[str], Any]) -> Callable[[str], Any]:
        _hooks[option] = hook
        return hook

    return register if f is None else register(f)


@contextmanager
def build_config(**settings: Any) -> Iterator[None]:
    for name in settings.keys() - {*_UNROLLING, *_NO_EFFECT}:
        raise missing(f"build setting `{name}`")
    _settings.append({name: value for name, value in settings.items() if name in _UNROLLING})
    try:
        yield
    finally:
        _settings.pop()


def pass_context(opt_level: int = 2, config: dict[str, Any] | None = None) -> Any:
    given = {name.removeprefix("tir."): value for name, value in (config or {}).items()}
    for name, value in given.pop("UnrollLoop", {}).items():
        given["unroll_explicit" if name == "explicit_unroll" else name.replace("auto_", "auto_unroll_")] = value
    return build_config(**given)


def lower(sch: Any, args: Any = None, name: str = "main", binds: Any = None, simple_mode: bool = False) -> Any:
    if binds:
        raise missing("`binds` for a function's arguments, which are always compact")
    return cw.lower(sch, args, name)


def build(
    inputs: Any,
    args: Any = None,
    target: Any = None,
    target_host: Any = None,
    name: str = "default_function",
    binds: Any = None,
) -> cw.Module:
    chosen = cw.Target(target or cw.Target.current() or "cpu")
    # TVM compiles CUDA for the GPU that is there, and only a device says whether a grid can wait for itself.
    if chosen.kind.name == "cuda" and not chosen.names_device and cw.devices("cuda"):
        chosen = cw.device(chosen).target
    options = cw.BuildOptions(**_settings[-1], **(_hooks if chosen.kind.name == "cuda" else {}))
    func = inputs if isinstance(inputs, cw.tir.PrimFunc) else lower(inputs, args, name, binds)
    return cw.build(func, None, chosen, options=options)


def compile_cuda(code: str, target: str = "ptx", arch: str | None = None) -> bytearray:
    """Always a CUBIN, which is what the driver loads."""
    return bytearray(cw.compile_cuda(code, arch))


def parse_compute_version(compute_version: str) -> tuple[int, ...]:
    return tuple(map(int, compute_version.split(".")))


def have_int8(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (6, 1)


def have_bf16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (8, 0)


def have_fp16(compute_version: str) -> bool:
    return parse_compute_version(compute_version) >= (5, 3)
