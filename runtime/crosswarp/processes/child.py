"""Run a function in a child process, since a wrong kernel or a broken driver can crash or hang the one it is in.

The function's first argument is its `Channel` to the parent. The child ends with its parent, however that ends, and
does not run the parent's main script again.
"""

import math
import os
import re
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from crosswarp.processes.channel import Channel
from crosswarp.target.registry import discovered

_START = (
    "import sys; pipes, *sys.path[:] = sys.argv[1:]; del sys.argv[1:]; "
    f"from {__name__} import _main; _main(*map(int, pipes.split()))"
)
# Waits for the end of its input, which comes however its parent ends.
_GUARD = "read line; kill -9 -$0 $0"


class Child:
    """A new Python, on any platform. What it prints goes to its standard error.

    Messages travel over its standard input and output, the only pipes that every platform hands down.
    """

    _process: "subprocess.Popen[bytes] | _Fork"

    def __init__(self, function: Callable[..., object], *args: object, **options: Any) -> None:
        """The function and its arguments are pickled. The options are Popen's, such as `env` and `stderr`."""
        self._process = process = _python("", stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        assert process.stdin is not None
        assert process.stdout is not None
        self._channel = Channel(process.stdout, process.stdin)
        self._channel.listen()
        self.send((function, args))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.end()

    def send(self, message: object) -> None:
        self._channel.send(message)

    def receive(self, timeout: float = math.inf) -> Any:
        """Raises TimeoutError, or EOFError once the child has ended."""
        deadline = time.monotonic() + timeout
        while True:
            # What the child started may hold the pipe open after its death.
            ended = self.status() is not None
            try:
                return self._channel.receive(min(deadline - time.monotonic(), 0.5))
            except TimeoutError:
                if ended:
                    raise EOFError from None
                if time.monotonic() >= deadline and self.status() is None:
                    raise

    def status(self, patience: float = 0) -> int | None:
        """None if it still runs after so many seconds, and minus the signal that killed it."""
        deadline = time.monotonic() + patience
        while (status := self._process.poll()) is None and time.monotonic() < deadline:
            time.sleep(0.002)
        return status

    def end(self, grace: float = 0) -> int:
        """Kills it unless it ends within so many seconds, and returns its status. From any thread."""
        try:
            self.status(grace)
        finally:
            self._kill()
            self._channel.close()
        # One that is stuck in a driver's system call cannot be killed.
        status = self.status(10)
        return -9 if status is None else status

    def _kill(self) -> None:
        self._process.kill()


class SessionChild(Child):
    """For a user's code, on POSIX. It keeps the parent's standard streams, and neither side gains a thread.

    It leads a session of its own. So all that it starts ends with it, Ctrl-C reaches it only through `interrupt`,
    and a debugger in it can still read the terminal.
    """

    def __init__(self, function: Callable[..., object], *args: object, fork: bool = False) -> None:
        """A fork starts at once and pickles nothing, but see `can_fork`."""
        (we_read, they_write), (they_read, we_write) = os.pipe(), os.pipe()
        self._channel, theirs = _open(we_read, we_write), _open(they_read, they_write)
        flush_output()
        if fork:
            self._process = _Fork(self._channel.close, lambda: function(theirs, *args))
        else:
            pipes = they_read, they_write
            self._process = _python(f"{they_read} {they_write}", pass_fds=pipes, start_new_session=True)
        theirs.close()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self._process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if not fork:
            self.send((function, args))

    def interrupt(self) -> None:
        if self.status() is None:
            os.kill(self._process.pid, signal.SIGINT)

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        super()._kill()
        self._guard.kill()
        self._guard.communicate()


def can_fork() -> bool:
    """A driver's threads and contexts do not survive a fork, and only Linux lets us see that none is loaded."""
    try:
        libraries = Path("/proc/self/maps").read_bytes()
    except OSError:
        return False
    has_driver = discovered.cache_info().currsize or re.search(rb"/lib(cuda\.|OpenCL|vulkan|gomp)", libraries)
    return not has_driver and not _has_watchdog()


def _has_watchdog() -> bool:
    """Whether `faulthandler.dump_traceback_later` is pending. A fork that set or cancelled it would wait for ever.

    Only its thread shows it, which has no name of its own and blocks every signal.
    """

    def is_deaf(thread: Path) -> bool:
        with suppress(OSError):  # It has ended.
            if (thread / "comm").read_bytes() == Path("/proc/self/comm").read_bytes():
                mask = re.search(rb"SigBlk:\s*(\w+)", (thread / "status").read_bytes())
                return bool(mask and int(mask[1], 16) & 1 << (signal.SIGSEGV - 1))
        return False

    if suspects := list(filter(is_deaf, Path("/proc/self/task").glob("*"))):
        time.sleep(0.1)  # Any thread blocks them while it starts or ends.
    return any(map(is_deaf, suspects))


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((known.name for known in signal.Signals if known == -status), f"signal {-status}")
    return f"was killed by {name} ({signal.strsignal(-status)})"


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


def _open(incoming: int, outgoing: int) -> Channel:
    return Channel(os.fdopen(incoming, "rb"), os.fdopen(outgoing, "wb"))


def _python(pipes: str, **options: Any) -> "subprocess.Popen[bytes]":
    return subprocess.Popen([sys.executable, "-c", _START, pipes, *map(str, sys.path)], **options)


def _main(*pipes: int) -> None:
    """Where a new Python begins. Without pipes of its own, it takes its standard input and output."""
    if pipes:
        parent = _open(*pipes)
    else:
        flush_output()
        parent = _open(os.dup(0), os.dup(1))
        # Drivers print, and what they start inherits these two.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        parent.listen(at_end=lambda: os._exit(1))  # The parent has ended, and a kernel may never.
    with suppress(KeyboardInterrupt):
        function, args = parent.receive()
        function(parent, *args)


class _Fork:
    """A fork in a session of its own, with as much of Popen's interface as `Child` needs."""

    def __init__(self, *steps: Callable[[], object]) -> None:
        self._status: int | None = None
        with warnings.catch_warnings():
            # The other threads are those of BLAS and xdist, which the child does not need.
            warnings.simplefilter("ignore", DeprecationWarning)
            self.pid = os.fork()
        if self.pid:
            return
        try:
            os.setsid()
            for step in steps:
                step()
        except BaseException:
            traceback.print_exc()
        finally:
            flush_output()
            os._exit(1)

    def poll(self) -> int | None:
        if self._status is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:
                self._status = 255
        return self._status

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)
