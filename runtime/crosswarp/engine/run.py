"""Run one launch."""

from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Launch, Outcome, Source


def run(source: Source, launch: Launch) -> Outcome:
    raise NotCheckable("the engine has no front end")
