"""Holds this tree to the latest release: its names, its stored files, and its own tests and examples."""
