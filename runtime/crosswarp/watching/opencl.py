"""Check each launch of pyopencl's on copies of its buffers, and then let its driver run it."""

import math
import operator
import struct
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

import pyopencl as cl

from crosswarp.engine import limits
from crosswarp.engine.errors import Endless, LimitExceeded, NotCheckable
from crosswarp.engine.findings import TRUNCATED
from crosswarp.engine.launch import Launch
from crosswarp.errors import CompileError, KernelFault
from crosswarp.report.model import DeviceInfo, KernelSource
from crosswarp.runtime.observe import Extent
from crosswarp.watching import opencl_arguments, opencl_program
from crosswarp.watching.patches import replaced
from crosswarp.watching.session import Watch

_WIDTH = 32
_CHOSEN_THREADS = 256
_SETTERS: dict[str, Callable[..., Any]] = {
    "set_arg": lambda arg_index, arg: [(arg_index, arg)],
    "_set_arg_null": lambda index: [(index, None)],
    "_set_arg_buf": lambda index, value: [(index, value)],
    "_set_arg_svm": lambda index, value: [(index, value)],
    "_set_arg_multi": lambda flat: zip(flat[::2], flat[1::2], strict=True),
    "_set_arg_buf_multi": lambda flat: zip(flat[::2], flat[1::2], strict=True),
    "_set_arg_buf_pack_multi": lambda flat: zip(flat[::3], map(_packed, flat[1::3], flat[2::3]), strict=True),
}
"""Every way in which pyopencl sets an argument, and the positions and values in what each is given."""


@contextmanager
def installed(watch: Watch) -> Iterator[None]:
    watcher = _Watcher(watch)
    with ExitStack() as stack:
        for name, pairs in _SETTERS.items():
            if hasattr(cl.Kernel, name):
                stack.enter_context(replaced(cl.Kernel, name, _noting(getattr(cl.Kernel, name), pairs)))
        user_event = watcher.noting_user_events()
        for module in (cl, cl._cl):
            stack.enter_context(replaced(module, "UserEvent", user_event))
            stack.enter_context(replaced(module, "enqueue_nd_range_kernel", watcher.enqueue))
        yield


def _packed(code: bytes, value: Any) -> bytes:
    if code in b"fd":
        return opencl_arguments.float_bytes(value, code.decode())
    size = struct.calcsize(code)
    return (int(value) % (1 << 8 * size)).to_bytes(size, "little")


def _is_own(kernel: cl.Kernel) -> bool:
    """crosswarp's driver marks its kernels, whose launches have been checked already."""
    return hasattr(kernel, "is_crosswarps")


def _noting(setter: Callable[..., None], pairs: Callable[..., Any]) -> Callable[..., None]:
    def set_and_note(kernel: cl.Kernel, *args: Any, **kwargs: Any) -> None:
        setter(kernel, *args, **kwargs)
        if not _is_own(kernel):
            held = {int(index): opencl_arguments.held(value) for index, value in pairs(*args, **kwargs)}
            vars(kernel).setdefault("_watched_arguments", {}).update(held)

    return set_and_note


@cache
def _column(device: cl.Device) -> DeviceInfo:
    driver = f"{device.platform.name.strip()} {device.driver_version.strip()}"
    return DeviceInfo("pyopencl", "opencl", device.name.strip(), driver)


class _Watcher:
    def __init__(self, watch: Watch) -> None:
        self._watch = watch
        self._enqueue: Callable[..., cl.Event] = cl.enqueue_nd_range_kernel
        self._lock = threading.Lock()
        self._user_events: list[Any] = []

    def noting_user_events(self) -> type:
        events = self._user_events

        class UserEvent(cl.UserEvent):
            def __init__(self, context: cl.Context) -> None:
                super().__init__(context)
                events.append(self)

        return UserEvent

    def enqueue(
        self,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> cl.Event:
        __tracebackhide__ = True
        wait_for = None if wait_for is None else list(wait_for)
        sizes = global_work_size, local_work_size, global_work_offset
        enqueue = partial(self._enqueue, queue, kernel, *sizes, wait_for, g_times_l, allow_empty_ndrange)
        if not (isinstance(queue, cl.CommandQueue) and isinstance(kernel, cl.Kernel)) or _is_own(kernel):
            return enqueue()
        column = _column(queue.device)
        try:
            with self._lock:
                checked = self._check(queue, kernel, sizes, g_times_l, wait_for or [])
        except (KernelFault, Endless) as fault:
            self._watch.count(column, "full")
            self._watch.blame(column, fault, KernelSource(kernel.function_name, opencl_program.text_of(kernel)))
            raise fault.with_traceback(None) from None
        except (NotCheckable, LimitExceeded, CompileError, cl.Error) as refusal:
            checked = "none", str(refusal), False
        event = enqueue()  # A launch that the driver refuses is not counted.
        if checked:
            self._watch.count(column, *checked)
        return event

    def _check(
        self,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        sizes: tuple[Any, Any, Any],
        in_blocks: bool,
        wait_for: list[cl.Event],
    ) -> tuple[Extent, str, bool] | None:
        """How much was checked, why no more, and whether an equal launch served. None for a launch of no threads."""
        from crosswarp.engine.run import prepare, run

        if (shape := _shape(kernel, queue.device, *sizes, in_blocks)) is None:
            return None
        given = vars(kernel).get("_watched_arguments", {})
        if len(given) < kernel.num_args:
            raise NotCheckable("some of its arguments were set where they could not be seen")
        nulls = frozenset(position for position, value in given.items() if value is None)
        source = replace(opencl_program.source_of(kernel, queue.device), nulls=nulls)
        storages = prepare(source, _WIDTH).layout.storages
        self._wait(queue, wait_for)
        grid, block, offset, note = shape
        arguments = opencl_arguments.copied(queue, given, storages)
        launch = Launch(grid, block, arguments, _WIDTH, budget=limits.BUDGET.value, offset=offset, advises=True)
        outcome = run(source, launch)
        if outcome.findings:
            raise KernelFault(outcome.findings, "\n".join(filter(None, [note, TRUNCATED * outcome.truncated])))
        if outcome.blocks_run < outcome.blocks:
            return "part", f"it is past the budget of steps; {limits.BUDGET.advice}", outcome.is_reused
        return "full", "", outcome.is_reused

    def _wait(self, queue: cl.CommandQueue, wait_for: list[cl.Event]) -> None:
        """For the launch's inputs."""
        for event in self._user_events[:]:
            if event.command_execution_status <= cl.command_execution_status.COMPLETE:
                self._user_events.remove(event)
            elif event.context == queue.context:
                raise NotCheckable("its inputs may wait for a user event that is not yet complete")
        if wait_for:
            cl.wait_for_events(wait_for)
        queue.finish()


_Sizes = tuple[int, ...]


def _shape(
    kernel: cl.Kernel, device: cl.Device, threads: Any, block: Any, offset: Any, in_blocks: bool
) -> tuple[_Sizes, _Sizes, _Sizes, str] | None:
    """The grid, the block, the offset, and what a reader of its findings should know."""
    try:
        threads, block, offset = (
            tuple(map(operator.index, () if each is None else each)) for each in (threads, block, offset)
        )
    except TypeError:
        raise NotCheckable("its sizes are not sequences of integers") from None
    if 0 in (*threads, *block):
        return None
    if in_blocks and block:
        axes = max(len(threads), len(block))
        threads, block = (*threads, 1, 1)[:axes], (*block, 1, 1)[:axes]
        threads, offset = tuple(map(operator.mul, threads, block)), tuple(map(operator.mul, offset, block))
    asked, note = cl.kernel_work_group_info, ""
    most: Any = kernel.get_work_group_info(asked.WORK_GROUP_SIZE, device)
    fixed: Any = kernel.get_work_group_info(asked.COMPILE_WORK_GROUP_SIZE, device)
    required = tuple(fixed[: len(threads)]) if any(fixed) else ()
    if not (block := block or required):
        block = _chosen_block(threads, min(most, _CHOSEN_THREADS), device.max_work_item_sizes)
        note = f"The launch has no local size, so a driver may choose any. The checker chose {block}."
    fits = len(block) == len(threads) <= 3 and math.prod(block) <= most and required in ((), block)
    if not fits or len(offset) not in (0, len(threads)) or min((*threads, *block, *offset), default=-1) < 0:
        raise NotCheckable("its sizes are not ones that OpenCL allows")
    if any(map(operator.mod, threads, block)):
        raise NotCheckable("its local size does not divide its global size")
    if max(offset, default=0) >> 32:
        raise NotCheckable("its global offset is 2**32 or more")
    return tuple(map(operator.floordiv, threads, block)), block, offset, note


def _chosen_block(threads: _Sizes, most: int, most_by_axis: Sequence[int]) -> _Sizes:
    block: list[int] = []
    for extent, limit in zip(threads, most_by_axis, strict=False):
        block.append(next(size for size in range(min(most // math.prod(block), limit), 0, -1) if extent % size == 0))
    return tuple(block)
