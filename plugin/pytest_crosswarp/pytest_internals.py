"""All that the plugin takes from pytest's private state. Each function says why no public name will do."""

import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

Definitions = Mapping[str, Sequence[pytest.FixtureDef[Any]]]
"""For each name, the fixtures that bear it, with the one that wins last."""


def fixtures_of(item: pytest.Item) -> Definitions:
    """`fixturenames` gives only names, and `pytest_fixture_setup` gives a definition only once the test runs."""
    return getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})


def fixtures_before_parametrizing(metafunc: pytest.Metafunc) -> Definitions:
    """As `fixtures_of`, before there is an item. It is a copy, since `parametrize` replaces entries."""
    return {name: list(defined) for name, defined in metafunc._arg2fixturedefs.items()}


def restore_fixture(metafunc: pytest.Metafunc, name: str, before: Definitions) -> None:
    """pytest drops a fixture that a mark parametrizes directly, and has no way to make that mark indirect."""
    node = metafunc.definition
    found = before.get(name) or (node.session._fixturemanager.getfixturedefs(name, node) or ())[:1]
    metafunc._arg2fixturedefs[name] = found


def base_temporary_folder(config: pytest.Config) -> Path | None:
    """`tmp_path_factory` is a fixture, and so out of reach before the first test. xdist reads this attribute too."""
    factory: pytest.TempPathFactory | None = getattr(config, "_tmp_path_factory", None)
    return factory.getbasetemp() if factory else None


def captured_output(config: pytest.Config) -> tuple[str, str]:
    """What is left of stdout and stderr. pytest puts it in a report only at the end of a phase that it ran itself."""
    manager = config.pluginmanager.get_plugin("capturemanager")
    out, err = manager.read_global_capture() if manager else ("", "")
    return out, err


def unhook(config: pytest.Config, hook: str, plugin: object) -> None:
    """`unregister` would take all of a plugin's hooks, and a test may need the others."""
    getattr(config.hook, hook)._remove_plugin(plugin)


def mute_terminal(config: pytest.Config) -> Callable[[], None]:
    """Returns what undoes it. `-p no:terminal` is for good, and takes away options that the user may have given."""
    patch = pytest.MonkeyPatch()
    if config.pluginmanager.has_plugin("terminalreporter"):
        patch.setattr(config.get_terminal_writer(), "_file", io.StringIO())
    return patch.undo


def is_pytest_frame(line: str) -> bool:
    """For a line of faulthandler's, which knows nothing of `__tracebackhide__`."""
    return "/_pytest/" in line
