"""Call functions in a child process that is replaced when it crashes or hangs."""

from collections.abc import Callable
from typing import Any

from crosswarp.processes.channel import Channel
from crosswarp.processes.child import Child

_CALLS_A_PROCESS = 400
"""Drivers never unload a kernel, so a long run would fill the memory."""


class Died(Exception):
    """Its text is `crashed` or `timeout`."""

    status: int | None = None
    """After a crash, that of the process."""


class Worker:
    """Functions, arguments and results are pickled."""

    def __init__(self, timeout: float, **options: Any) -> None:
        """The options are Popen's."""
        self.timeout, self._options = timeout, options
        self.closed = False
        self._child: Child | None = None
        self._calls = 0

    def call(self, function: Callable[..., Any], *args: object) -> Any:
        if self.closed:
            raise KeyboardInterrupt
        if (child := self._child) is None or self._calls >= _CALLS_A_PROCESS:
            self.stop()
            self._child = child = Child(_serve, **self._options)
            self._calls = 0
        self._calls += 1
        child.send((function, args))
        try:
            return child.receive(self.timeout)
        except (EOFError, TimeoutError) as error:
            death = Died("crashed" if isinstance(error, EOFError) else "timeout")
            if isinstance(error, EOFError):
                death.status = child.end(1)
            self.stop()
            raise death from None

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is not None:
            child.end()

    def close(self) -> None:
        """From any thread."""
        self.closed = True
        self.stop()


def _serve(parent: Channel) -> None:
    while True:
        function, args = parent.receive()
        parent.send(function(*args))
