"""A guess must not accuse a right kernel, and must not excuse a wrong one."""

import json

import numpy as np
import pytest

KERNELS = """\
#define T get_local_id(0)
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
kernel void hasty(global const float* x, global float* y, int n) {
    local float tile[64];
    tile[T] = T < n ? x[T] : 0;
    if (T < n) y[get_global_id(0)] = tile[63 - T];
}
kernel void next_turn(global const float* x, global float* y, int n) {
    local float tile[64];
    for (int k = 0; k < n; k += 64) {
        tile[T] = x[k + T];
        SYNC;
        y[get_global_id(0)] += tile[63 - T];
    }
}
kernel void scatter(global const int* to, global float* y, int width) {
    local float tile[2048];
    tile[to[T]] = 1;
    y[T % 8 + T / 8 * (width >> 20) * 8] = tile[to[T]];
}
kernel void on_request(global float* y, int careful) {
    local float tile[64];
    tile[T] = 1;
    if (careful) SYNC;
    y[T] = tile[63 - T];
}
kernel void one_block(global float* y, int n) {
    local float tile[64];
    for (int i = T; i < n; i += 64) tile[i] = y[i - 1000000000];
    if (T == 0) y[0] = get_group_id(0);
}
kernel void past_the_end(global float* y, global const int* step, int n) {
    int i = get_global_id(0);
    if (i <= n) y[i] = 1;
    if (i < n) y[i * step[0]] = 2;
}
kernel __attribute__((reqd_work_group_size(64, 1, 1))) void fixed(global float* sum, global const float* x, int n) {
    if (get_global_id(0) < n) sum[0] += x[get_global_id(0)];
}
kernel void third_tile(global float* y, int n) {
    int i = get_global_id(0);
    if (i < (n > 70 ? (n + 7) / 8 * 8 : n)) y[i] = 1;
}
kernel void two_parts(global float* y, int offset) {
    local float tile[4096];
    tile[T] = 1;
    tile[offset + 63 - T] = 2;
}
kernel void fast_path(global float* y, int k) {
    local float tile[64];
    if (k < 2) {
        tile[T] = 1;
        y[T] = tile[63 - T];
    }
}
kernel void waits(global float* y, uint first, uint last) {
    while (first != 2 * last + 1) y[T] += first += 2;
}
"""


@pytest.fixture
def of(check):
    return lambda entry, *options: check("k.cl", "--entry", entry, *options, files={"k.cl": KERNELS})


@pytest.mark.parametrize(("entry", "lines"), [("hasty", (5, 6)), ("next_turn", (11, 13))])
def test_a_race_sets_the_status_only_once_the_block_is_known(of, entry, lines):
    guessed, given = of(entry), of(entry, "--block", "64")
    assert (guessed.status, given.status) == (0, 1)
    assert "guessed: block 64;" in guessed.out
    assert "may come from a guess: the block" in guessed.out
    assert "\nrace on shared `tile" in given.out
    assert all(f" k.cl:{line}: " in given.out for line in lines)
    assert "no size given, so no bounds checked: x, y" in given.out


def test_shared_memory_that_no_guess_reaches_is_sought(of):
    done = of("fast_path", "--block", "64")
    assert done.status == 1
    assert "guessed again, with k = 1" in done.out


def test_a_block_that_the_kernel_requires_is_no_guess(of):
    done = of("fixed")
    assert done.status == 1
    assert "block 64, from the size that the kernel requires" in done.out


@pytest.mark.parametrize(
    ("entry", "cause", "given"),
    [
        ("scatter", "what `to` holds", "width=0"),
        ("scatter", "`width`", "width=8"),
        ("on_request", "`careful`", "careful=0"),
        ("two_parts", "`offset`", "offset=0"),
        ("one_block", "`n`", "n=65"),
    ],
)
def test_what_depends_on_a_guess_is_only_possible(of, entry, cause, given):
    done = of(entry, "--block", "64")
    assert done.status == 0
    assert any(cause in line.partition("It may come from a guess:")[2] for line in done.out.splitlines())
    assert of(entry, "--block", "64", "--arg", given).status == 1


def test_a_race_between_blocks_needs_the_grid(of):
    options = "--block", "32", "--arg", "n=64"
    guessed = of("one_block", *options)
    assert guessed.status == 0
    assert "a guess: the grid" in guessed.out
    assert "out-of-bounds" not in guessed.out
    assert of("one_block", *options, "--grid", "2").status == 1
    assert of("one_block", *options, "--grid", "1").out.endswith("no findings in 1 kernel\n")


def test_an_array_with_a_size_has_bounds_and_one_from_a_file_is_no_guess(of, tmp_path):
    np.save(tmp_path / "two.npy", np.array([2], "int32"))
    options = "--block", "64", "--arg", "n=50"
    assert of("past_the_end", *options, "--arg", "step=two.npy", "--arg", "y=float32[2*n]").out.count("out-of") == 0
    done = of("past_the_end", *options, "--arg", "step=two.npy", "--arg", "y=float32[50]")
    assert done.status == 1
    assert done.out.count("\nout-of-bounds access on global `y[50]`") == 2
    assert "guess:" not in done.out


def test_a_sweep_reports_the_smallest_size_that_fails(of):
    options = "--block", "32", "--grid", "cdiv(n, 32)", "--arg", "y=float32[n]", "--sweep"
    done = of("third_tile", *options, "n=1..300")
    assert done.status == 1
    assert "the smallest that fails is n=71" in done.out
    assert "`y[71]`" in done.out
    clean = of("third_tile", *options, "n=0..70")
    assert clean.status == 0
    assert "sizes fails" in clean.out


def test_a_kernel_that_no_guess_ends_asks_for_its_arguments(of, monkeypatch):
    monkeypatch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "100000")
    done = of("waits", "--block", "2", "--arg", "first=0", "--arg", "y=[2]")
    assert done.status == 2
    assert "give `last` with --arg" in done.out


def test_a_launch_that_is_cut_short_outside_an_unsized_array_is_not_passed(check):
    stores = "".join(f"y[-{i}] = 1;\n" for i in range(1, 300))
    done = check("far.cl", files={"far.cl": f"kernel void far(global float* y) {{ {stores} }}"})
    assert done.status == 2
    assert "the memory that stands in for `y`" in done.out


def test_lcov_has_the_lines_that_the_given_arguments_leave_out(of, tmp_path):
    done = of("next_turn", "--block", "64", "--grid", "1", "--arg", "n=0", "--lcov", "lcov.info")
    assert done.status == 0
    assert "never run 11-" in done.out
    assert "lines were run, so give the arguments" in done.out
    assert "DA:11,0\n" in (tmp_path / "lcov.info").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--arg", "m=3"], "no kernel has the parameter `m`"),
        (["--arg", "n"], "--arg takes NAME=VALUE"),
        (["--arg", "n=0.5"], "must be a number of type int32"),
        (["--arg", "n=float32[4]"], "`n` is no array"),
        (["--arg", "y=4"], "`y` is an array"),
        (["--arg", "y=int32[4]"], "must be float32"),
        (["--arg", "y=float32[m]"], "needs `m`, which has no value"),
        (["--arg", "y=float32[-1]"], "cannot have the shape"),
        (["--arg", "y=float32[1 << 40]"], "CROSSWARP_CHECK_MB"),
        (["--arg", "y=none.npy"], "cannot read none.npy"),
        (["--arg", "n=n"], "given by itself"),
        (["--grid", "0"], "nothing to check"),
        (["--grid", "4/0"], "divides by zero"),
        (["--grid", "__import__('os')"], "cannot read"),
        (["--block", "1,1,1,1"], "one to three sizes"),
        (["--warp-size", "3"], "must be one of"),
        (["--sweep", "n=9..1"], "a range that goes up"),
        (["--sweep", "m=1..2"], "no kernel has the parameter `m`"),
    ],
)
def test_bad_options_give_status_2_and_the_cause(of, options, message):
    done = of("hasty", "--block", "64", *options)
    assert done.status == 2
    assert message in done.out + done.err


def test_sarif_tells_findings_from_possible_ones_and_from_what_was_not_checked(check, tmp_path):
    files = {"a b/é.cl": KERNELS, "bad.cl": "#error <script>"}
    assert check("a b", "--entry", "hasty", "--sarif", "guessed.sarif", files=files).status == 0
    assert check(".", "--entry", "hasty", "--block", "64", "--sarif", "given.sarif").status == 1
    guessed, given = (json.loads((tmp_path / f"{name}.sarif").read_text())["runs"][0] for name in ("guessed", "given"))
    assert [(each["ruleId"], each["level"]) for each in given["results"]] == [("race", "error")]
    assert given["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == "a%20b/%C3%A9.cl"
    assert "<script>" in json.dumps(given["invocations"])
    assert "error" not in [each["level"] for each in guessed["results"]]
    assert "may come from a guess" in guessed["results"][0]["message"]["text"]


def test_an_allowed_finding_does_not_set_the_status_and_an_idle_allowance_is_listed(check):
    text = KERNELS.replace("+= x[get_global_id(0)];", "+= x[get_global_id(0)];  // crosswarp: allow race, it is a test")
    done = check("k.cl", "--entry", "fixed", files={"k.cl": text})
    assert done.status == 0
    assert done.out.endswith("no findings in 1 kernel, 1 allowed\n")
    assert "matched nothing" not in done.out
    assert "matched nothing" in check("k.cl", "--entry", "fixed", "--arg", "n=1").out


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("if (x[T] <= 0.5f && 0.5f < x[T + 1]) y[0] = T;", "what `x` holds"),
        ("y[get_group_id(0) / (get_num_groups(0) / 4) * 64 + T] = 1;", "the grid"),
    ],
    ids=["a-search-in-sorted-floats", "a-grid-in-fours"],
)
def test_a_contract_on_floats_or_on_the_grid_is_no_fault(check, body, cause):
    text = f"#define T get_local_id(0)\nkernel void k(global const float* x, global int* y) {{\n{body}\n}}"
    done = check("k.cl", "--block", "64", files={"k.cl": text})
    assert done.status == 0
    assert f"It may come from a guess: {cause}" in done.out


def test_accesses_past_a_stand_in_are_said_to_be_unwatched(check, of):
    done = check("far.cl", "--block", "2", files={"far.cl": "kernel void k(global int* y) { y[2000000] = 1; }"})
    assert "outside what stands in for y, where races are not seen" in done.out
    assert "stands in" not in of("fixed").out
