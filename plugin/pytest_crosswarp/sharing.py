"""Share a machine's cores and GPUs among xdist workers."""

import os
import re
import sys
from collections.abc import Generator
from contextlib import ExitStack

import pytest

from crosswarp.engine import limits
from crosswarp.runtime import cache
from pytest_crosswarp import options
from pytest_crosswarp.placement import device_of

# PoCL before and since 4.0, Intel's CPU runtime, lavapipe, the `cpu` target with the BLAS libraries, and the checker.
THREAD_VARIABLES = (
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
    "DPCPP_CPU_NUM_CUS",
    "LP_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    limits.THREADS.variable,
)


def share_cores(workers: int, environment: pytest.MonkeyPatch) -> None:
    """Gives this worker's drivers and BLAS their part of the cores. What the user has set stands."""
    from threadpoolctl import threadpool_limits

    threads = max(1, limits.usable_cores() // workers)
    # NumPy has already read its variables.
    if not os.environ.keys() & {"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"}:
        threadpool_limits(threads, "blas")
    for name in THREAD_VARIABLES:
        if name not in os.environ:
            environment.setenv(name, str(threads))


class GpuTurns:
    """Lets only a few tests hold memory on one GPU at a time, and a large test none beside it."""

    def __init__(self, config: pytest.Config, worker_id: str) -> None:
        self._seats = config.getoption("crosswarp_workers_per_gpu") or options.DEFAULT_WORKERS_PER_GPU
        self._own_seat = int(re.sub(r"\D", "", worker_id) or 0) % self._seats

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        device = device_of(item)
        if not device or device.emulated or device.capabilities["device_class"] == "cpu" or sys.platform == "win32":
            return (yield)
        import fcntl

        alone = item.get_closest_marker("large")
        cache.directory().mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            for seat in range(self._seats) if alone else [self._own_seat]:
                name = re.sub(r"\W", "-", device.id.partition("+")[0])
                # Unlike flock, this lock does not pass to a forked process.
                fcntl.lockf(held.enter_context((cache.directory() / f"{name}-{seat}.lock").open("w")), fcntl.LOCK_EX)
            return (yield)
