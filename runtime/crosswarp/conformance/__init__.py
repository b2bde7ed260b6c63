"""Decide whether an output is right: test data, derived bounds, and the runs that could show a fault."""
