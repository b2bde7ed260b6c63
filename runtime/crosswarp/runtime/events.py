"""Who is told of builds, copies and launches. Each is an `observe.Observer`, a class that lies above the senders."""

from typing import Any

observers: list[Any] = []
watchers: list[Any] = []
"""While checking is on, the `checker.watch.Watcher` that starts each call. It holds for every thread."""
