"""Loads and stores that have an order or a scope."""

ORDERED = frozenset({"volatile", "relaxed", "acquire", "release", "mmio"})
MODIFIERS = ""
