import os
import shutil
import subprocess
import sys
import time

import pytest

import crosswarp as cw
from crosswarp.runtime import spare_cache
from crosswarp.runtime.cache import DIRECTORY_VARIABLE, LIMIT_VARIABLE, cached_file


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    return tmp_path / "cache"


def writing(text):
    return lambda path: path.write_text(text)


def test_a_file_is_made_once(folder):
    first = cached_file(["a", b"b"], ".txt", writing("first"))
    assert cached_file(["a", b"b"], ".txt", writing("second")).read_text() == "first"
    assert list(folder.rglob("*.txt")) == [first]


def test_keys_that_join_to_the_same_text_differ():
    assert cached_file(["ab", "c"], ".txt", writing("1")) != cached_file(["a", "bc"], ".txt", writing("2"))


def test_a_failure_leaves_nothing_behind(folder):
    def fail_halfway(path):
        path.write_text("half")
        raise cw.CompileError("no")

    with pytest.raises(cw.CompileError):
        cached_file(["a"], ".txt", fail_halfway)
    assert list(folder.glob("*/*")) == []


def test_two_makers_of_one_file_both_get_a_whole_one():
    def overtaken(path):
        cached_file(["a"], ".txt", writing("whole"))
        path.write_text("whole")

    assert cached_file(["a"], ".txt", overtaken).read_text() == "whole"


SPARE = """
import os, subprocess, sys
from crosswarp.runtime.cache import cached_file, directory
for key in "ab":
    assert cached_file([key], ".txt", lambda path: path.write_text(sys.argv[1])).read_text() == "parent"
if sys.argv[1] == "parent":
    subprocess.run([*sys.orig_argv[:3], "child"], check=True)
    print(directory(), oct(directory().stat().st_mode & 0o777), flush=True)
    if sys.argv[2] == "killed":
        os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("end", ["exits", "killed"])
def test_a_folder_that_cannot_be_made_gives_one_warning_and_a_private_one_for_the_run(folder, tmp_path, end):
    folder.write_text("a file is in the way")
    environment = {**os.environ, "TMPDIR": str(tmp_path), spare_cache.VARIABLE: ""}
    done = subprocess.run([sys.executable, "-c", SPARE, "parent", end], capture_output=True, text=True, env=environment)
    assert done.stderr.count(f"cannot write the kernel cache {folder}") == 1
    assert DIRECTORY_VARIABLE in done.stderr
    spare, mode = done.stdout.split()
    assert (os.path.dirname(spare), mode) == (str(tmp_path), "0o700")
    deadline = time.monotonic() + 60 * (end == "killed")
    while os.path.exists(spare) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not os.path.exists(spare)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_text("wh"),
        lambda path: path.write_text("whale"),
        lambda path: path.unlink(),
        lambda path: path.with_name("checksum").unlink(),
        lambda path: (shutil.rmtree(path.parent), path.parent.write_text("a file")),
        lambda path: (shutil.rmtree(path.parent), path.parent.symlink_to("nowhere")),
    ],
    ids=["truncated", "changed", "deleted", "no_checksum", "a_file", "a_link"],
)
def test_a_damaged_entry_is_made_again(damage, folder):
    damage(cached_file(["a"], ".txt", writing("whole")))
    path = cached_file(["a"], ".txt", writing("again"))
    assert (path.read_text(), path.is_relative_to(folder)) == ("again", True)


def age(path, seconds):
    os.utime(path.with_name("checksum"), (time.time() - seconds,) * 2)


def test_past_the_limit_the_least_recently_used_go_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "1")
    third = writing("x" * 300_000)
    paths = [cached_file([key], ".txt", third) for key in "abc"]
    for path, seconds in zip(paths, (3000, 2000, 1000), strict=True):
        age(path, seconds)
    (folder / "mine").write_text("x" * 2**21)
    cached_file(["a"], ".txt", third)
    cached_file(["d"], ".txt", third)
    assert [path.exists() for path in (*paths, folder / "mine")] == [True, False, True, True]


def test_an_entry_that_another_process_has_just_looked_up_outlasts_the_limit(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "0")
    first = cached_file(["a"], ".txt", writing("x"))
    cached_file(["b"], ".txt", writing("x"))
    assert first.exists()
    age(first, 100)
    cached_file(["c"], ".txt", writing("x"))
    assert not first.exists()


def test_a_limit_that_is_no_number_is_named(monkeypatch):
    monkeypatch.setenv(LIMIT_VARIABLE, "lots")
    with pytest.raises(cw.ArgumentError, match=f"{LIMIT_VARIABLE}.*'lots'"):
        cached_file(["a"], ".txt", writing("x"))


def test_processes_that_make_the_same_entries_at_once_each_get_whole_ones():
    script = """
from crosswarp.runtime.cache import cached_file
input()
for key in map(str, range(100)):
    assert cached_file([key], ".txt", lambda path: path.write_text(key * 999)).read_text() == key * 999
"""
    makers = [subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) for _ in range(2)]
    for maker in makers:
        maker.stdin.write(b"\n")
        maker.stdin.close()
    assert [maker.wait() for maker in makers] == [0, 0]
