"""Checks that belong to this checkout and its CI, not to the installed package."""
