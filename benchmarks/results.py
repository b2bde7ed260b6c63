"""What a run of the benchmark finds, as it is written to JSON."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

FORMAT = 1


def rate(per_second: float, unit: str) -> str:
    return f"{per_second / 1e9:.3g} G{unit}/s" if per_second < 999.5e9 else f"{per_second / 1e12:.3g} T{unit}/s"


@dataclass(frozen=True)
class Spread:
    low: float
    median: float
    high: float
    """`low` and `high` are the quartiles."""

    @staticmethod
    def of(samples: Sequence[float]) -> "Spread":
        return Spread(*(statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else [samples[0]] * 3))


@dataclass(frozen=True)
class Figure:
    contestant: str
    value: Spread
    unit: str = "s"
    flops: float = 0
    """Of one call."""


@dataclass(frozen=True)
class Ratio:
    """Our speed over another's, taken within each round."""

    against: str
    value: Spread
    goal: float | None = None

    @property
    def met(self) -> bool:
        return self.goal is None or self.value.median >= self.goal


@dataclass
class Result:
    row: str = ""
    title: str = ""
    device: str = ""
    figures: list[Figure] = field(default_factory=list)
    """Ours is the first."""
    ratios: list[Ratio] = field(default_factory=list)
    roof: str = ""
    """What the machine could do at best on this work, in words."""
    share_of_roof: float | None = None
    missing: dict[str, str] = field(default_factory=dict)
    """Why each peer that did not run did not."""
    versions: dict[str, str] = field(default_factory=dict)
    not_run: str = ""
    error: str = ""
    share_goal: float | None = None
    """For `share_of_roof`."""

    @staticmethod
    def from_plain(data: dict[str, Any]) -> "Result":
        def revived(kind: Any, items: list[dict[str, Any]]) -> list[Any]:
            return [kind(**{**item, "value": Spread(**item["value"])}) for item in items]

        return Result(**{**data, "figures": revived(Figure, data["figures"]), "ratios": revived(Ratio, data["ratios"])})


@dataclass
class Run:
    date: str
    processor: str
    threads: int
    busy: float
    """The load average just before the run."""
    tuned: bool
    results: list[Result]

    def write(self, path: Path) -> None:
        path.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")

    @staticmethod
    def read(path: Path) -> "Run":
        data = json.loads(path.read_text())
        if (found := data.pop("format", None)) != FORMAT:
            raise ValueError(f"{path} has format {found}, not {FORMAT}")
        return Run(**{**data, "results": [Result.from_plain(each) for each in data["results"]]})
