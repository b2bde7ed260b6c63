"""The pytest runs in progress, for helpers that a test calls without a fixture."""

from typing import Any

entries: list[Any] = []
"""The `plugin.Entry` of each in this process, the innermost last. That class lies above its users."""
