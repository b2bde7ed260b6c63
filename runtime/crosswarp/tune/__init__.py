"""Search spaces, the tuner and its log."""

from crosswarp.tune.log import Key, Log, Record, using
from crosswarp.tune.space import Config
from crosswarp.tune.task import Task
from crosswarp.tune.tuner import Summary, tune

__all__ = ["Config", "Key", "Log", "Record", "Summary", "Task", "tune", "using"]
