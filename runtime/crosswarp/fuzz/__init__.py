"""Draw random computations, schedules and hand-written kernels, and hold every device to NumPy's answer."""
