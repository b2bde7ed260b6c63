"""A driver for Triton whose device is the engine. Triton's own compiler makes the PTX, and stops there."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.runtime.autotuner import Autotuner

from crosswarp.checker.cuda_launch import MAX_THREADS_PER_BLOCK, most_shared_bytes
from crosswarp.report.model import DeviceInfo
from crosswarp.watching.patches import replaced
from crosswarp.watching.session import Watch
from crosswarp.watching.triton_launch import WIDTH, Launcher, Loaded

ARCHITECTURE = 89
"""The last before Hopper, whose tensor cores and bulk copies the engine lacks. It has every 8-bit float."""
_REGISTERS = 32
"""Only NVIDIA's assembler knows. Programs divide by it to size their grids."""
_PROPERTIES = {
    "max_shared_mem": most_shared_bytes(90),  # The most of any GPU, so that no kernel is refused for it.
    "max_num_regs": 65536,
    "multiprocessor_count": 4,
    "warpSize": WIDTH,
    "sm_clock_rate": 1_000_000,
    "mem_clock_rate": 1_000_000,
    "mem_bus_width": 64,
}


@contextmanager
def installed(watch: Watch) -> Iterator[None]:
    add_stages, identity, run = CUDABackend.add_stages, CUDABackend.hash, Autotuner.run

    def add_our_stages(backend: Any, stages: dict[str, Any], *args: Any) -> None:
        add_stages(backend, stages, *args)
        stages["llir"] = partial(_noting_pointers, stages["llir"])
        stages["cubin"] = lambda ptx, metadata: ptx.encode()

    def run_untimed(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with replaced(tuner, "do_bench", _once), replaced(tuner, "cache_results", False):
            return run(tuner, *args, **kwargs)

    with ExitStack() as stack:
        stack.enter_context(replaced(CUDABackend, "add_stages", add_our_stages))
        # Triton's cache must never give a GPU what was made for us.
        stack.enter_context(replaced(CUDABackend, "hash", lambda backend: f"{identity(backend)}-crosswarp"))
        stack.enter_context(replaced(Autotuner, "run", run_untimed))
        stack.enter_context(replaced(triton.runtime.driver, "_default", driver := _Driver(watch)))
        stack.enter_context(replaced(triton.runtime.driver, "_active", driver))
        yield


def _noting_pointers(stage: Callable[..., Any], module: Any, metadata: dict[str, Any]) -> Any:
    metadata["makes_pointers"] = "tt.int_to_ptr" in str(module)
    return stage(module, metadata)


def _once(call: Callable[[], object], quantiles: Sequence[float] | None = None, **_: object) -> list[float]:
    """Every configuration is checked, and all are equally fast, so the first that fits is chosen."""
    __tracebackhide__ = True
    call()
    return [1.0] * len(quantiles or [0])


class _Event:
    """For `triton.testing.do_bench`."""

    def __init__(self, enable_timing: bool = False) -> None:
        self._time = math.nan

    def record(self) -> None:
        self._time = time.perf_counter()

    def elapsed_time(self, end: "_Event") -> float:
        return 1000 * (end._time - self._time)


class _Driver:
    def __init__(self, watch: Watch) -> None:
        name = f"crosswarp's engine as sm_{ARCHITECTURE} (emulated on the CPU)"
        column = DeviceInfo("triton", "cuda", name, f"Triton {triton.__version__}", emulated=True)
        self.launcher_cls = partial(Launcher, watch, column)
        self.utils = SimpleNamespace(
            load_binary=self._load,
            get_device_properties=lambda device: dict(_PROPERTIES),
        )

    def _load(self, name: str, ptx: bytes, shared: int, device: object) -> tuple[object, Loaded, int, int, int]:
        """It gives no module, which Triton would unload through whichever driver is active by then."""
        return None, Loaded.of(name, ptx), _REGISTERS, 0, MAX_THREADS_PER_BLOCK

    def is_active(self) -> bool:
        return True

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", ARCHITECTURE, WIDTH)

    def get_device_capability(self, device: object = None) -> tuple[int, int]:
        return divmod(ARCHITECTURE, 10)

    def get_current_device(self) -> int:
        return 0

    def set_current_device(self, device: object) -> None:
        """There is only one."""

    def get_current_stream(self, device: object = None) -> int:
        return 0

    def get_active_torch_device(self) -> Any:
        import torch

        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        return SimpleNamespace(Event=_Event, synchronize=lambda *device: None)

    def get_benchmarker(self) -> Callable[..., list[float]]:
        return _once

    def get_empty_cache_for_benchmark(self) -> None:
        """The engine has no cache to clear."""

    def clear_cache(self, cache: None) -> None:
        """The engine has no cache to clear."""
