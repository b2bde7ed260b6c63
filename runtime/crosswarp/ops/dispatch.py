"""An operator's implementations, and the choice among them by target, shape, dtype and priority."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from crosswarp.backends.interface import backend_of
from crosswarp.errors import ArgumentError, UnsupportedError
from crosswarp.ops.fusion import schedule
from crosswarp.target.target import Target
from crosswarp.te.schedule import Schedule
from crosswarp.te.tensor import Tensor
from crosswarp.tune.log import Key, Log, device_key
from crosswarp.tune.search import IMPLEMENTATION
from crosswarp.tune.space import Config

CALL = "call"
"""The attribute of an operator's result from which its task is made."""


class Workload(Protocol):
    """A problem as plain data. Its text is its key in the tuning log, and so must stay the same between releases."""

    def example(self) -> tuple[list[Tensor], Any]:
        """Placeholders, and such a problem on them."""

    def reference(self, *inputs: Any) -> Any:
        """Its result, from NumPy arrays."""


@dataclass(frozen=True)
class Operator:
    name: str
    problem: Callable[..., Any]
    """Checks the operator's arguments, and gives what its implementations take."""
    workload: Callable[[Any], Workload | None]
    """Describes a problem for the tuner, unless it has symbolic sizes."""


@dataclass(frozen=True)
class Call:
    operator: Operator
    workload: Workload
    target: Target


@dataclass(frozen=True)
class Implementation:
    """One way to compute an operator, from `implementations`."""

    name: str
    """Such as `dense_pack.cpu`: it serves the targets that have the key after the dot."""
    operator: Operator
    define: Callable[[Any, Target, Config], Tensor]
    condition: Callable[[Any], bool] = lambda problem: True
    priority: Callable[[Any], int] = lambda problem: 0
    library: str | None = None
    """If it calls one, it serves only the targets that list that in `-libs`."""
    suits: Callable[[Any, Target], bool] = lambda problem, target: True
    """Whether the operator may choose it. Its own `compute` works either way."""

    @property
    def key(self) -> str:
        return self.name.rpartition(".")[2]

    def applies(self, *args: Any, **kwargs: Any) -> bool:
        """Whether it takes the operator's arguments."""
        return self.condition(self.operator.problem(*args, **kwargs))

    def compute(self, *args: Any, **kwargs: Any) -> Tensor:
        """The operator, for the current target."""
        target = _current_target(self.name)
        if self.key not in target.keys and backend_of(target.kind).schedule is not None:
            raise UnsupportedError(f"ops.{self.name}", f"{self.name} needs threads, which `{target}` does not have")
        if not self.applies(*args, **kwargs):
            raise ArgumentError(f"{self.name} does not take {', '.join(map(repr, args))}")
        return self.define(self.operator.problem(*args, **kwargs), target, Config())

    def schedule(self, outs: Tensor | list[Tensor], target: str | Target | None = None) -> Schedule:
        return schedule(outs, target)


_registry: dict[str, list[Implementation]] = {}


def register(implementation: Implementation) -> None:
    known = _registry.setdefault(implementation.operator.name, [])
    if any(other.name == implementation.name for other in known):
        raise ArgumentError(f"there is already an implementation named {implementation.name}")
    known.append(implementation)


def implementations(operator: str, target: str | Target | None = None) -> list[Implementation]:
    """Those for the target, in the order of its keys; without a target, all the built-in ones."""
    if operator not in _registry:
        raise ArgumentError(f"no operator {operator!r} has implementations; these have: {', '.join(sorted(_registry))}")
    if target is None:
        return list(_registry[operator])
    chosen = Target(target)
    linked = [each for each in _registry[operator] if each.library in (None, *chosen.libs)]
    if (own := backend_of(chosen.kind).operators.get(operator)) is not None:
        name, described = f"{operator}.{chosen.kind}", _registry[operator][0].operator
        linked.append(Implementation(name, described, lambda problem, target, _: own(problem, target)))
    return [each for key in chosen.keys for each in linked if each.key == key]


def choose(operator: Operator, problem: Any, target: Target, config: Config) -> Tensor:
    """The fallback is the implementation with the target's earliest key, and then the highest priority."""
    able = [each for each in implementations(operator.name, target) if each.condition(problem)]
    able = [each for each in able if each.suits(problem, target)]
    if not able:
        raise UnsupportedError(f"ops.{operator.name}", f"target `{target}` has no implementation of {operator.name}")
    best = max((each for each in able if each.key == able[0].key), key=lambda each: each.priority(problem))
    # Those written for another class of device are many times slower, and not worth a trial.
    rivals = {each.name: each for each in able if each.key in (best.key, target.capabilities.device_class)}
    return rivals[config.knob(IMPLEMENTATION, list(rivals), best.name)].define(problem, target, config)


def dispatch(operator: Operator, *args: Any, **kwargs: Any) -> Tensor:
    """The operator for the current target, as the tuning log has it for the target's device, or else untuned."""
    target, problem = _current_target(operator.name), operator.problem(*args, **kwargs)
    workload, log, tuned = operator.workload(problem), Log(), None
    if workload is not None and target.device_index is not None and log:
        tuned = log.best(Key(operator.name, str(workload), device_key(target)))
    # Leniently, since the log may come from a release with other knobs.
    result = choose(operator, problem, target, Config(None if tuned is None else tuned.config, lenient=True))
    if workload is not None:
        result.op.attrs[CALL] = Call(operator, workload, target)
    return result


def _current_target(who: str) -> Target:
    target = Target.current()
    if target is None:
        raise ArgumentError(f"{who} depends on the target; call it inside `with cw.Target(...):` or `with dev.target:`")
    return target
