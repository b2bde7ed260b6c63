"""The emulated CUDA device, and the checker that finds races and other faults in the kernels that it runs."""

from crosswarp.checker.across_widths import CheckResult, check
from crosswarp.checker.driver import checking
from crosswarp.checker.traffic import Traffic, count_traffic
from crosswarp.engine.findings import Finding, Step

__all__ = ["CheckResult", "Finding", "Step", "Traffic", "check", "checking", "count_traffic"]
