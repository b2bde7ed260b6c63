"""The emulated CUDA device, and the checker that watches kernels in it."""

from crosswarp.checker.across_widths import CheckResult, check
from crosswarp.checker.driver import checking
from crosswarp.checker.findings import Finding, Step
from crosswarp.checker.traffic import Traffic, count_traffic

__all__ = ["CheckResult", "Finding", "Step", "Traffic", "check", "checking", "count_traffic"]
