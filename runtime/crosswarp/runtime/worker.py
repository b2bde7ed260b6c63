"""Call functions in a process that can be replaced, since a wrong kernel can crash or hang its driver."""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any

_CALLS_A_PROCESS = 400
"""Drivers never unload a kernel, so a long run would fill the memory."""
_LONGEST_POLL = (2**31 - 1) // 1000
"""In seconds. A longer timeout counts as none."""


class Died(Exception):
    """Its text is `crashed` or `timeout`."""


class Worker:
    """Functions, arguments and results are pickled. The caller's main script is not run again."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.closed = False
        self._process: subprocess.Popen[bytes] | None = None
        self._calls = 0

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        if self.closed:
            raise KeyboardInterrupt
        request = pickle.dumps((function, args))
        if self._process is None or self._calls >= _CALLS_A_PROCESS:
            self.stop()
            self._start()
        self._calls += 1
        try:
            self._connection.send_bytes(request)
            if self._connection.poll(self.timeout if self.timeout <= _LONGEST_POLL else None):
                return self._connection.recv()
            verdict = "timeout"
        except (EOFError, OSError):
            verdict = "crashed"
        self.stop()
        raise Died(verdict)

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            script = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve({theirs.fileno()})"
            self._process = subprocess.Popen(
                [sys.executable, "-c", script, *sys.path], stdin=subprocess.PIPE, pass_fds=[theirs.fileno()]
            )
        self._calls = 0

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.communicate()

    def close(self) -> None:
        """From any thread."""
        self.closed = True
        self.stop()


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def serve(descriptor: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    connection = Connection(descriptor)
    try:
        while True:
            function, args = connection.recv()
            connection.send(function(*args))
    except (EOFError, KeyboardInterrupt):
        return
