"""Call functions in a process that can be replaced, since a wrong kernel can crash or hang its driver.

Calls and results travel over the child's standard input and output, the only pipes that every platform hands down.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

_CALLS_A_PROCESS = 400
"""Drivers never unload a kernel, so a long run would fill the memory."""
_READY = b"crosswarp's worker is ready\n"
"""Ends whatever the child printed as it started."""


class Died(Exception):
    """Its text is `crashed` or `timeout`."""


class Worker:
    """Functions, arguments and results are pickled. The caller's main script is not run again.

    What a function prints goes to the standard error.
    """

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
        with suppress(OSError, ValueError):  # It has died or been stopped, which the reply will tell.
            _send(self._requests, request)
        try:
            reply = self._replies.get(timeout=self.timeout if self.timeout < threading.TIMEOUT_MAX else None)
            if reply is not None:
                return pickle.loads(reply)
            verdict = "crashed"
        except Empty:
            verdict = "timeout"
        self.stop()
        raise Died(verdict)

    def _start(self) -> None:
        script = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
        self._process = process = subprocess.Popen(
            [sys.executable, "-c", script, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert process.stdin is not None
        self._requests, self._calls = process.stdin, 0
        self._replies: SimpleQueue[bytes | None] = SimpleQueue()
        # Windows cannot wait on a pipe with a timeout, so a thread does the waiting.
        threading.Thread(target=_collect_replies, args=(process.stdout, self._replies), daemon=True).start()

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            assert process.stdin is not None
            with suppress(OSError):
                process.stdin.close()

    def close(self) -> None:
        """From any thread."""
        self.closed = True
        self.stop()


def _send(pipe: IO[bytes], message: bytes) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _receive_all(pipe: IO[bytes], deliver: Callable[[bytes], object]) -> None:
    """Until the other side ends, even if that is within a message."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            deliver(pickle.load(pipe))


def _collect_replies(pipe: IO[bytes], replies: SimpleQueue[bytes | None]) -> None:
    """None follows the last."""
    with pipe:
        if any(line.endswith(_READY) for line in pipe):
            _receive_all(pipe, replies.put)
    replies.put(None)


def serve() -> None:
    sys.stdout.flush()
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Drivers print, and what they start inherits these two.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    outgoing.write(_READY)
    requests: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        _receive_all(incoming, requests.put)
        os._exit(1)  # The parent has ended, and a kernel may never.

    threading.Thread(target=listen, daemon=True).start()
    try:
        while True:
            function, args = pickle.loads(requests.get())
            _send(outgoing, pickle.dumps(function(*args)))
    except KeyboardInterrupt:
        return
