"""What every kernel has, whether it was compiled or read from a file."""
