"""Every name, member and parameter of the release's reference is still there, under its released path."""

from audits.released import history
from audits.released.surface import Surface


def test_nothing_is_lost():
    surface = Surface(history.text("docs/api.md"))
    assert {"crosswarp.build", "crosswarp.te.atan2", "crosswarp.npu.vector_sum"} <= surface.names.keys()
    assert ("crosswarp.te.Stage", "split") in surface.members
    assert list(surface.losses()) == []
