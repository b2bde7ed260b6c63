"""What vendors' compilers made of the kernels, as a report keeps it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from crosswarp.target.needs import Lack

OUTCOMES = ("compiled", "unsupported", "refused", "timeout", "crashed")
"""From the best to the worst."""


@dataclass
class CompilerInfo:
    name: str
    """As `--compilers` takes it, with its device."""
    version: str
    device: str


@dataclass
class Compilation:
    """One code in one compiler. A figure is None where the compiler gives none."""

    compiler: str
    version: str
    kernel: str
    digest: str
    outcome: str
    message: str = ""
    lacks: list[Lack] = field(default_factory=list)
    registers: int | None = None
    spill_bytes: int | None = None
    private_bytes: int | None = None
    shared_bytes: int | None = None
    width: int | None = None
    rebuilt: bool = False
    """Whether the module was lowered again for the vendor's device, since it did not fit that as it was built."""
    tests: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.outcome not in OUTCOMES:
            raise ValueError(f"the outcome {self.outcome!r} is none of {', '.join(OUTCOMES)}")

    @property
    def is_fault(self) -> bool:
        return self.outcome not in ("compiled", "unsupported")

    @property
    def complaint(self) -> str:
        did = {"refused": "refused", "crashed": "crashed on", "timeout": "took too long over"}[self.outcome]
        return f"{self.compiler} {did} kernel `{self.kernel}`: {self.message}"

    @property
    def summary(self) -> str:
        if self.is_fault:
            return f"{self.outcome}: {self.message}"
        if self.lacks:
            return f"not compiled: needs {', '.join(map(str, self.lacks))}"
        figures = {
            "{} registers": self.registers,
            "{} bytes spilled": self.spill_bytes,
            "{} bytes of private memory": self.private_bytes or None,
            "{} bytes of shared memory": self.shared_bytes,
            "{} lanes": self.width,
        }
        return ", ".join(["compiled", *(text.format(value) for text, value in figures.items() if value is not None)])


def joined(compilations: Iterable[Compilation]) -> list[Compilation]:
    """One for each code and compiler, with its worst outcome and all the tests that had it."""
    groups: dict[tuple[str, ...], list[Compilation]] = {}
    for each in compilations:
        groups.setdefault((each.compiler, each.version, each.kernel, each.digest), []).append(each)
    return [
        replace(
            max(group, key=lambda each: (OUTCOMES.index(each.outcome), not each.rebuilt)),
            tests=sorted({test for each in group for test in each.tests}),
        )
        for _, group in sorted(groups.items())
    ]


def of_compiler(compiler: CompilerInfo, compilations: Iterable[Compilation]) -> list[Compilation]:
    """Those that most want a look come first."""
    own = (each for each in compilations if (each.compiler, each.version) == (compiler.name, compiler.version))
    return sorted(
        own, key=lambda each: (-OUTCOMES.index(each.outcome), -(each.spill_bytes or 0), -(each.registers or 0))
    )


def tally(compilations: Iterable[Compilation]) -> dict[str, int]:
    counts = Counter(each.outcome for each in compilations)
    return {name: counts[name] for name in OUTCOMES if counts[name]}


def idle(compilers: Iterable[CompilerInfo], compilations: list[Compilation]) -> list[str]:
    """A sentence for each compiler that was given nothing."""
    sentences = []
    for compiler in compilers:
        if not (counts := tally(of_compiler(compiler, compilations))).keys() - {"unsupported"}:
            why = "each kernel needs what its device lacks" if counts else "no kernel was for its API"
            sentences.append(f"{compiler.name} compiled nothing: {why}.")
    return sentences
