import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from crosswarp import ArgumentError
from crosswarp.report import DeviceInfo
from crosswarp.report.model import Result
from pytest_crosswarp.expectations import Expectation, append, for_failure, read

ENTRY = '[[expect]]\ntest = "test_a"\nkind = "vulkan"\nreason = "größe"\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_bom_crlf_and_letter_case_read_the_same(tmp_path, encoding):
    text = ENTRY.replace("expect", "Expect").replace("kind", "KIND").replace("vulkan", "Vulkan").replace("\n", "\r\n")
    (tmp_path / "known.toml").write_bytes(text.encode(encoding))
    [entry] = read(tmp_path / "known.toml")
    assert (entry, entry.reason, entry.line) == (Expectation("test_a", "", "vulkan"), "größe", 1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (ENTRY.replace("kind", "knid"), "line 7: unknown key `knid`"),
        (ENTRY.replace("vulkan", "vulcan"), "line 7: unknown target 'vulcan'"),
        (ENTRY.replace('"vulkan"', "22.3"), "line 7: `kind` must be one string"),
        (ENTRY.replace('"vulkan"', "vulkan"), "line 7: "),
        (ENTRY.replace("größe", ""), "line 5: this entry needs a `reason`"),
        (ENTRY.replace("expect", "xfail"), "line 5: `xfail` cannot stand here"),
    ],
)
def test_a_mistake_is_reported_with_its_line(tmp_path, second, message):
    (tmp_path / "known.toml").write_text(ENTRY + second, "utf-8")
    with pytest.raises(ArgumentError, match=message):
        read(tmp_path / "known.toml")


def test_names_and_versions_match_whole():
    entry = Expectation("TEST_A", "", driver="mesa 22.3")
    assert entry.names_test(["dir/test_x.py::test_a[1]"])
    assert not entry.names_test(["dir/test_x.py::test_ab"])
    assert entry.names_device(DeviceInfo("v:0", "v", driver="Mesa 22.3.6"))
    assert not entry.names_device(DeviceInfo("v:0", "v", driver="Mesa 22.30"))


def test_expectations_are_strict_and_can_be_written_from_a_run(project):
    project.write("""
        def test_known(dev): assert dev.id == "fake:0", "rounds badly"
        def test_fixed(dev): pass
        def test_other(dev): raise ValueError(f"new trouble in {os.getpid()}")
        @pytest.mark.parametrize("op", "*+")
        def test_crash(dev, op):
            if op == "*": os.abort()
    """)
    rows = [("test_known", "small chip"), ("test_fixed", "Big"), ("test_other", ""), ("test_gone", ""), ("*", "RTX")]
    entries = (f'[[expect]]\ntest="{t}"\ndevice="{d}"\ndriver="22.3"\nmessage="Rounds"\nreason="r"\n' for t, d in rows)
    (project.path / "known.toml").write_text("".join(entries))
    run = project.run("--expectations=known.toml", "--write-expectations=new.toml")
    expected = {"test_known[fake:1]": "xfailed", "test_fixed[fake:0]": "xpassed", "test_other[fake:0]": "failed"}
    assert run.outcomes.items() >= expected.items()
    run.assert_outcomes(passed=4, xfailed=1, failed=5)
    run.stdout.fnmatch_lines(["*line 19 matched no test: test_gone", "*matched no device of this run: 25"])
    project.run("--expectations=new.toml", "-k", "not known").assert_outcomes(passed=4, xfailed=4, deselected=2)


AWKWARD = ["\\", "*", "1", "0x1f", "2.5e3", " ", "\t", "\n", "'''", '"', "\udcff", "²", "İ", "\x7f", "[", "a" * 118]
texts = st.lists(st.sampled_from(AWKWARD) | st.characters(exclude_categories=()), max_size=8).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(texts.filter(bool), texts, texts, texts)
@example("test_a", "OSError: cannot open \udcff.bin", "", "")
@example("test_a", r"no file C:\runs\12\out", "", "")
@example("test_a", "a" * 119 + "12", "", "")
def test_a_written_entry_matches_its_own_failure(tmp_path, test, message, name, driver):
    device, path = DeviceInfo("vulkan:0", "vulkan", name=name, driver=driver), tmp_path / "known.toml"
    reason = message.strip().partition("\n")[0][:500]
    failure = Result(f"{test}[vulkan:0]", "suite", device.id, "failed", case=test, reason=reason)
    path.unlink(missing_ok=True)
    assert [append(path, [for_failure(failure, device)]) for _ in range(2)] == [1, 0]
    [entry] = read(path)
    assert entry.names_test([failure.nodeid, failure.case])
    assert entry.names_device(device)
    assert entry.names_failure(message)


def test_a_message_of_many_numbers_tells_another_failure_apart():
    entry = Expectation("test_a", "", message="got " + "* " * 50 + "end")
    assert entry.names_failure("got " + "1 " * 90 + "end")
    assert not entry.names_failure("got " + "1 " * 90 + "and")


def test_quotes_in_messages_do_not_hide_entries(tmp_path):
    (tmp_path / "known.toml").write_text((ENTRY + "message = \"'''\"\n") * 2, "utf-8")
    assert [entry.line for entry in read(tmp_path / "known.toml")] == [1, 6]


def test_a_file_that_cannot_take_more_entries_is_left_whole(tmp_path):
    (path := tmp_path / "known.toml").write_text('expect = [{test = "a", reason = "b"}]')
    with pytest.raises(ArgumentError, match="cannot add"):
        append(path, [Expectation("c", "d")])
    assert len(read(path)) == 1
