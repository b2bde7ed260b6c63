from pathlib import Path

from crosswarp.target.registry import find_kind

LIMITS = {kind.language.name: kind.language.ulp_limits for kind in map(find_kind, ("cuda", "opencl", "vulkan", "cpu"))}


def test_the_manual_s_table_has_every_limit():
    lines = (Path(__file__).parents[3] / "docs" / "numerics.md").read_text().splitlines()
    for name in LIMITS["cuda"]:
        limits = [dict.fromkeys(LIMITS[language][name]) for language in ("cuda", "opencl", "spirv", "c")]
        cells = [" / ".join(f"{limit:g}" for limit in distinct) for distinct in limits]
        assert f"| `{name}` | {' | '.join(cells)} |" in lines
