"""Parameters that a module declares once, for every test and fixture that names them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pytest

ParameterSet = type(pytest.param())


@dataclass(frozen=True, eq=False)
class Group:
    """Parameters that vary together. Each row is a `pytest.param`."""

    rows: Sequence[Any]
    ids: Any


def parameter(*values: object, ids: Any = None, by_dict: dict[str, object] | None = None) -> Any:
    """Assign it to a name. A test that takes that name runs once for each value, which may be a `pytest.param`."""
    if by_dict is not None:
        if values or ids is not None:
            raise _error("give testing.parameter either `by_dict`, or values and ids")
        values, ids = tuple(by_dict.values()), list(by_dict)
    return parameters(*(each if isinstance(each, ParameterSet) else (each,) for each in values), ids=ids)[0]


def parameters(*value_sets: Any, ids: Any = None) -> list[Any]:
    """Assign it to several names, which vary together: a test runs once for each set."""
    if not value_sets:
        raise _error("a parameter needs at least one value")
    if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in value_sets):
        raise _error("each argument of testing.parameters is a tuple, with a value for each name")
    rows = [each if isinstance(each, ParameterSet) else pytest.param(*each) for each in value_sets]
    if len(lengths := {len(row.values) for row in rows}) > 1:
        raise _error(f"the sets of testing.parameters must be equally long, but have lengths {sorted(lengths)}")
    group = Group(with_listed_ids(rows, ids), ids if callable(ids) else None)
    return [_fixture(group, position) for position in range(lengths.pop())]


def as_row(given: Any, bare: bool) -> Any:
    """One of `parametrize`'s values as a `pytest.param`. It is empty if it should have been a sequence and is none."""
    if isinstance(given, ParameterSet):
        return given
    return pytest.param(*([given] if bare else given if isinstance(given, Sequence) else []))


def with_listed_ids(rows: Sequence[Any], ids: Any) -> list[Any]:
    """The rows, each with its entry of `ids` unless that is None or a function."""
    if ids is None or callable(ids):
        return list(rows)
    listed = list(ids) if isinstance(ids, Sequence) else [each for each, _ in zip(ids, rows, strict=False)]
    if len(listed) != len(rows):
        raise _error(f"there are {len(rows)} parameter values, but {len(listed)} ids")
    return [
        row if row.id is not None or name is None else pytest.param(*row.values, marks=row.marks, id=str(name))
        for row, name in zip(rows, listed, strict=True)
    ]


def _fixture(group: Group, position: int) -> Any:
    def value(*instance: object, request: pytest.FixtureRequest) -> object:
        """A parameter from crosswarp.testing."""
        return request.param

    value.crosswarp_parameter = (group, position)  # type: ignore[attr-defined]
    # Static, since pytest frowns on a session-scoped method in a test class.
    return pytest.fixture(scope="session")(staticmethod(value))


def _error(message: str) -> Exception:
    from crosswarp.errors import ArgumentError

    return ArgumentError(message)
