import numpy as np

from audits.floors import above_floor


def test_only_an_installed_package_above_its_floor_or_without_one_is_named():
    series = ".".join(np.__version__.split(".")[:2])
    assert [*above_floor([f"numpy>={series}", "no-such-package>=1", "crosswarp[nvrtc]"])] == []
    assert [each.split()[0] for each in above_floor(["numpy>=1.26,<9", "pytest"])] == ["numpy", "pytest"]
