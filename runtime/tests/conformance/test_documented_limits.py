from pathlib import Path

from crosswarp.target.accuracy import LIMITS


def test_the_manual_s_table_has_every_limit():
    lines = (Path(__file__).parents[3] / "docs" / "numerics.md").read_text().splitlines()
    for name in LIMITS["cuda"]:
        limits = [dict.fromkeys(LIMITS[language][name]) for language in ("cuda", "opencl", "spirv", "c")]
        cells = [" / ".join(f"{limit:g}" for limit in distinct) for distinct in limits]
        assert f"| `{name}` | {' | '.join(cells)} |" in lines
