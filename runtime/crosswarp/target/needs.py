"""What a kernel needs of a device, and the one comparison of the two."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from crosswarp.errors import UnsupportedError
from crosswarp.target.capabilities import Capabilities
from crosswarp.tir.evaluate import evaluate_size
from crosswarp.tir.expr import Expr, Var


@dataclass(frozen=True, eq=False)
class Need:
    """A capability that must be present, a `max_*` limit that must reach `amount`, or a value that must equal it."""

    capability: str
    amount: Expr | None = None
    """In terms of the kernel's scalars."""


@dataclass(frozen=True)
class Lack:
    """A need that a device does not meet. A feature has no amounts."""

    capability: str
    needed: int | None = None
    offered: int | None = None
    detail: str = ""
    """What a message says after the kernel's name, where the other fields do not tell enough."""

    def __str__(self) -> str:
        return self.capability if self.needed is None else f"{self.capability} = {self.needed} (has {self.offered})"


@dataclass
class Fit:
    """One kernel against one device."""

    kernel: str
    needs: dict[str, bool | int] = field(default_factory=dict)
    """As `amounts` gives them."""
    lacks: list[Lack] = field(default_factory=list)


def is_limit(capability: str) -> bool:
    """Whether a device that offers more will do too. Vulkan's own names, such as `maxPushConstantsSize`, count."""
    return capability.startswith("max") or capability == "arch"


def lack_of(capability: str, amount: bool | int, offered: Mapping[str, Any]) -> Lack | None:
    """The amount of a feature is True."""
    offer = offered[capability]
    if amount is True:
        return None if offer else Lack(capability)
    return Lack(capability, amount, offer) if (amount > offer if is_limit(capability) else amount != offer) else None


def amounts(needs: Iterable[Need]) -> dict[str, bool | int]:
    """True for a feature, and the most of each limit. What is zero or depends on a call's scalars is left out."""
    found: dict[str, bool | int] = {}
    for name, amount in _known(needs, {}):
        if amount > found.get(name, 0):
            found[name] = amount
    return found


def unmet(needs: Iterable[Need], offered: Capabilities, scalars: Mapping[Var, Any]) -> list[Lack]:
    """One that depends on other scalars is passed over."""
    return [lack for name, amount in _known(needs, scalars) if (lack := lack_of(name, amount, offered))]


def _known(needs: Iterable[Need], scalars: Mapping[Var, Any]) -> Iterator[tuple[str, bool | int]]:
    for need in needs:
        if need.amount is None:
            yield need.capability, True
        elif need.amount.variables <= scalars.keys():
            yield need.capability, evaluate_size(need.amount, scalars)


def worst(lacks: Iterable[Lack]) -> list[Lack]:
    """One for each capability, with the most that is needed and the least that is offered."""
    found: dict[str, Lack] = {}
    for lack in lacks:
        known = found.setdefault(lack.capability, lack)
        if known != lack and known.needed is not None and lack.needed is not None:
            offered = min(known.offered or 0, lack.offered or 0)
            found[lack.capability] = Lack(lack.capability, max(known.needed, lack.needed), offered)
    return list(found.values())


def refuse(lacks: Iterable[Lack], who: str, where: str) -> None:
    """Raises UnsupportedError if there are any. The first gives its `capability`."""
    if found := worst(lacks):
        raise _refusal(found, who, where, ())


def refuse_kernels(fits: Sequence[Fit], where: str) -> None:
    """As `refuse`, for all the kernels of a module, so that a report knows all that stands in its way."""
    if first := next((each for each in fits if each.lacks), None):
        raise _refusal(first.lacks, f"kernel `{first.kernel}`", where, fits)


def _refusal(lacks: Sequence[Lack], who: str, where: str, fits: Sequence[Fit]) -> UnsupportedError:
    first, *others = lacks
    name = first.capability
    told = f", which {where} lacks" if first.needed is None else f" = {first.needed}, but {where} has {first.offered}"
    cause = first.detail or f"needs {name}{told}"
    more = f"; it also needs {', '.join(map(str, others))}" * bool(others)
    error = UnsupportedError(name, f"{who} {cause}{more}")
    error.lacks, error.kernels = worst([*lacks, *(lack for each in fits for lack in each.lacks)]), tuple(fits)
    return error


def require(needs: Iterable[Need], offered: Capabilities, who: str, where: str, scalars: Mapping[Var, Any]) -> None:
    refuse(unmet(needs, offered, scalars), who, where)
