"""Pickled messages over a pair of pipes."""

import math
import os
import pickle
import selectors
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO, Any

_MARK = b"\0crosswarp\0"
"""Begins each message, since a Python may print to its end of the pipe as it starts."""
_HEADER = struct.Struct(f"<{len(_MARK)}sQ")


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._unread = bytearray()
        self._heard: SimpleQueue[bytes] | None = None

    def listen(self, at_end: Callable[[], object] = lambda: None) -> None:
        """Leaves the reading to a thread, which Windows needs, since it cannot wait on a pipe with a timeout."""
        heard = self._heard = SimpleQueue()

        def read_all() -> None:
            with self._incoming:
                while chunk := self._read():
                    heard.put(chunk)
            at_end()
            heard.put(b"")

        threading.Thread(target=read_all, daemon=True).start()

    def send(self, message: object) -> None:
        """If the other side has ended, it is `receive` that tells."""
        data = pickle.dumps(message)
        with suppress(OSError, ValueError):
            self._outgoing.write(_HEADER.pack(_MARK, len(data)) + data)
            self._outgoing.flush()

    def receive(self, timeout: float = math.inf) -> Any:
        """Raises TimeoutError, after which it may be called again, or EOFError."""
        deadline = time.monotonic() + timeout
        while (data := self._take_message()) is None:
            left = max(0, deadline - time.monotonic())
            if not (chunk := self._next_chunk(left if left < threading.TIMEOUT_MAX else None)):
                raise EOFError
            self._unread += chunk
        return pickle.loads(data)

    def close(self) -> None:
        with suppress(OSError):
            self._outgoing.close()
        if self._heard is None:
            self._incoming.close()

    def _take_message(self) -> bytearray | None:
        header = self._unread.find(_MARK)
        if header < 0 or len(self._unread) < (start := header + _HEADER.size):
            return None
        if len(self._unread) < (end := start + _HEADER.unpack_from(self._unread, header)[1]):
            return None
        data = self._unread[start:end]
        del self._unread[:end]
        return data

    def _next_chunk(self, timeout: float | None) -> bytes:
        if self._heard is not None:
            with suppress(Empty):
                return self._heard.get(timeout=timeout)
        else:
            with selectors.DefaultSelector() as selector:
                selector.register(self._incoming, selectors.EVENT_READ)
                if selector.select(timeout):
                    return self._read()
        raise TimeoutError

    def _read(self) -> bytes:
        return os.read(self._incoming.fileno(), 1 << 16)
