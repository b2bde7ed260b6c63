"""The quick part of the release's tests passes, and the tool that picks them leaves out only what is private."""

import json
import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from audits.released import history, staging
from audits.released.pruning import prune
from audits.released.surface import Surface

SURFACE = Surface("""\
## crosswarp
- `build(s_or_func)`: Compiles.
## crosswarp.tir
- `For(var)`, `Var(name)`: Nodes. `other(x)` is no name.
""")


def test_the_quick_part_passes():
    command = [sys.executable, "-m", "audits.released", "--quick", "-q"]
    done = subprocess.run(command, cwd=history.ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r" [1-9]\d+ of the other \d+ ran", done.stdout)
    # The plugin makes an xfail of an UnsupportedError, so a wrong refusal would not fail the run.
    listed = re.search(r"(\d+) cases failed as listed", done.stdout)[1]
    assert re.findall(r"(\d+) xfailed", done.stdout.splitlines()[-1]) == [listed] * (listed != "0")


def test_only_the_tests_that_reach_a_private_name_are_left_out():
    source = textwrap.dedent("""\
        import crosswarp as cw
        from crosswarp import tir
        from crosswarp.tir.stmt import For, seq
        TABLE = [each for each in seq()]
        def helper(): return TABLE
        @pytest.fixture
        def made(): return helper()
        def test_through_a_fixture(made): pass
        def test_through_a_conftest(above): pass
        @pytest.mark.parametrize("x", TABLE)
        def test_through_a_mark(x): pass
        def test_through_a_module(): tir.expr.Scalar
        def test_through_an_underscore(dev): dev._driver
        def test_through_an_import(): from pytest_crosswarp import selection
        def test_through_a_text(): run("from crosswarp.errors import secret")
        def test_public(seq): cw.build(For, tir.Var, seq, each).kernels
    """)
    pruned = prune(source, SURFACE, {"above"})
    assert pruned.kept == ["test_public"]
    assert len(pruned.left_out) == 7
    lines = source.split("\n")
    assert pruned.source.split("\n") == [*lines[:2], "from crosswarp.tir import For as For", *[""] * 12, *lines[15:]]


@pytest.mark.parametrize(
    ("bullet", "loss"),
    [
        ("- `gone`", "crosswarp.gone: "),
        ("- `Module`\n  - `.gone`", "Module.gone is gone"),
        ("- `device(target, index=0, gone=1)`", "no longer takes `gone`"),
        ("- `device(index, target)`", "in another place"),
        ("- `device(target, index=1)`", "lost the default `index=1`"),
        ("- `device(target, index=0, *more)`", "no longer takes *more"),
        ("- `device()`", "now needs `target`"),
    ],
)
def test_a_loss_is_named(bullet, loss):
    assert loss in next(Surface(f"## crosswarp\n{bullet}").losses())


@pytest.mark.parametrize(
    ("test", "kind", "complaint"),
    [("a.py::test_a", "a whim", "a kind"), ("a.py::test_b", "a lifted refusal", "none of")],
)
def test_an_exception_needs_a_known_test_and_kind(test, kind, complaint):
    with pytest.raises(ValueError, match=complaint):
        staging.read_exceptions(f"[[exception]]\ntest = '{test}'\nkind = '{kind}'\nreason = 'why'", ["a.py::test_a"])


def test_an_exception_must_fail_and_only_an_unlisted_member_is_excused(tmp_path):
    shutil.copy(staging.HERE / "hooks.py", tmp_path / "conftest.py")
    exceptions = {"test_it.py::test_fails": "why", "test_it.py::test_passes": "why"}
    plan = {"release": "0", "kept": 4, "left_out": 0, "members": ["listed"], "exceptions": exceptions}
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    (tmp_path / "test_it.py").write_text(
        "import crosswarp as cw\n"
        "def test_fails(): assert False\n"
        "def test_passes(): pass\n"
        "def test_listed(): cw.BuildOptions().listed\n"
        "def test_unlisted(): cw.BuildOptions().unlisted\n"
    )
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert re.findall(r"^FAILED test_it.py::(\w+)", done.stdout, re.MULTILINE) == ["test_passes", "test_listed"]
    assert "1 cases failed as listed; 1 stopped at a private member" in done.stdout


def test_a_clone_without_the_release_is_told_what_to_do(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    monkeypatch.setattr(history, "ROOT", tmp_path)
    with pytest.raises(history.HistoryMissing, match="git fetch --unshallow"):
        history.text("README.md")
