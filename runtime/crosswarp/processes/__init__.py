"""Run Python in a child process that can be replaced."""
