"""The checker, which finds races and other faults in kernels, and the emulated CUDA device."""

from crosswarp.checker.traffic import Traffic, count_traffic
from crosswarp.checker.verdict import CheckResult, check
from crosswarp.checker.watch import checking
from crosswarp.engine.coverage import Coverage, covering
from crosswarp.engine.errors import Endless, LimitExceeded, NotCheckable
from crosswarp.engine.findings import Allowance, Finding, Hint, Step
from crosswarp.engine.ledger import Ledger, allowing

__all__ = [
    "Allowance", "CheckResult", "Coverage", "Endless", "Finding", "Hint", "Ledger", "LimitExceeded", "NotCheckable",
    "Step", "Traffic", "allowing", "check", "checking", "count_traffic", "covering",
]  # fmt: skip
