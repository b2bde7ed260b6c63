"""A child process that can be replaced, and that leaves nothing behind."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

from crosswarp.target.registry import discovered

# Waits for the end of its input, which comes however its parent ends.
_GUARD = "read line; kill -9 -$0 $0"


def can_fork() -> bool:
    """A driver's threads and contexts do not survive a fork, and only Linux lets us see that none is loaded."""
    try:
        libraries = Path("/proc/self/maps").read_bytes()
    except OSError:
        return False
    return not discovered.cache_info().currsize and not re.search(rb"/lib(cuda\.|OpenCL|vulkan|gomp)", libraries)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]


class Process:
    """Leads a session of its own. So all that it starts can be killed as one group, Ctrl-C reaches it only through
    us, and a debugger in it can still read the terminal.
    """

    def __init__(self, start: Callable[[Connection], None] | str) -> None:
        """Forks to call a function, or starts a new Python for code that finds its connection in `sys.argv[1]`."""
        ours, theirs = (Connection(each.detach()) for each in socket.socketpair())
        self.connection = ours
        self._popen: subprocess.Popen[bytes] | None = None
        self._status: int | None = None
        flush()
        with theirs:
            if isinstance(start, str):
                command = [sys.executable, "-c", start, str(theirs.fileno())]
                self._popen = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
                self.pid = self._popen.pid
            else:
                self.pid = _fork(start, ours, theirs)
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def status(self) -> int | None:
        """None while it runs, and minus the signal that killed it."""
        if self._popen is not None:
            return self._popen.poll()
        if self._status is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self._status = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:
                self._status = 255
        return self._status

    def interrupt(self) -> None:
        if self.status() is None:
            os.kill(self.pid, signal.SIGINT)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.status() is None and time.monotonic() < deadline:
            time.sleep(0.005)

    def end(self, grace: float = 0) -> int:
        """Kills it, with all that it started, and returns its status."""
        try:
            self._wait(grace)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            if self.status() is None:
                os.kill(self.pid, signal.SIGKILL)
            self._guard.kill()
            self._guard.communicate()
            self.connection.close()
        # One that is stuck in a driver's system call cannot be killed.
        self._wait(10)
        status = self.status()
        return -signal.SIGKILL if status is None else status


def _fork(start: Callable[[Connection], None], ours: Connection, theirs: Connection) -> int:
    with warnings.catch_warnings():
        # The other threads are those of BLAS and xdist, which the child does not need.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    if pid:
        return pid
    try:
        os.setsid()
        ours.close()
        start(theirs)
    except BaseException:
        traceback.print_exc()
    finally:
        flush()
        os._exit(1)
