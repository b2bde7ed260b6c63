"""A comment or an entry lets one finding pass, and hides no other."""

import itertools
import random
from functools import cache

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp.checker import LimitExceeded, NotCheckable, allowing, checking, covering
from crosswarp.engine import opencl_c
from crosswarp.engine.launch import Launch, Memory, View
from crosswarp.engine.run import run
from crosswarp.frontends import slang, wgsl

ALLOW = "// crosswarp: allow race, déjà vu"
FLAG = """\
kernel void k(global int *flag, global int *out) {
  int t = get_local_id(0);
  if (t > 2) flag[0] = 1; %s
  out[t] = 2 * t;
}
"""


@pytest.fixture(autouse=True)
def apart_from_this_run(monkeypatch):
    """Or else its summary would list all of these."""
    monkeypatch.setattr("crosswarp.engine.ledger._open", {})
    with covering(False):
        yield


@pytest.fixture
def bind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_and_bind(text, name="k.cl", entry=None, grid=1):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return cw.load_kernel(name, entry).bind(grid, 8)

    return write_and_bind


def ints(count=2):
    return [np.zeros(8, "int32") for _ in range(count)]


def lines(findings):
    return {(each.kind, *sorted(step.line for step in each.steps if step.line)) for each in findings}


LANGUAGES = {
    "k.cl": "kernel void k(global int *flag) {\n\n\nflag[0] = 1; %s\n}",
    "k.cu": "__global__ void k(int *flag) {\n\n\nflag[0] = 1; %s\n}",
    "k.ptx": ".version 7.0\n.target sm_70 .address_size 64\n"
    ".visible .entry k(.param .u64 p) { .reg .u64 a; ld.param.u64 a, [p];\n"
    "st.global.u32 [a], 1; %s\nret; }",
    "k.comp": "#version 450\nlayout(local_size_x = 8) in; layout(binding = 0) buffer B { int flag[]; };\n"
    "void main() {\nflag[0] = 1; %s\n}",
    "k.slang": 'RWStructuredBuffer<int> flag;\n[shader("compute")] [numthreads(8, 1, 1)]\nvoid main() {\n'
    "flag[0] = 1; %s\n}",
    "k.wgsl": "@group(0) @binding(0) var<storage, read_write> flag: array<i32>;\n@compute @workgroup_size(8)\n"
    "fn main() {\nflag[0] = 1; %s\n}",
}


@pytest.mark.parametrize("name", LANGUAGES)
def test_a_comment_allows_a_race_in_each_language_and_as_editors_save_it(bind, name):
    if (compiler := {"k.slang": slang, "k.wgsl": wgsl}.get(name)) and compiler.compiler() is None:
        pytest.skip("its compiler is not installed")
    saved = (LANGUAGES[name] % ALLOW).replace("\n", "\r\n").encode("utf-8-sig")
    result = cw.check(bind(saved, f"mon café {name}"), *ints(1))
    assert (bool(result), lines(result.allowed), result.unused_allowances) == (True, {("race", 4, 4)}, ())
    assert "no findings and 1 allowed" in str(result)
    assert f"mon café {name}:4: déjà vu" in str(result)


@testing.parametrize_targets("cuda", "opencl")
def test_an_allowed_launch_gives_its_results(bind, dev):
    text, name = FLAG, "k.cl"
    if dev.kind == "cuda":
        text = (
            FLAG.replace("kernel", "__global__").replace("global int", "int").replace("get_local_id(0)", "threadIdx.x")
        )
        name = "k.cu"
    flag, out = (cw.nd.array(each, dev) for each in ints())
    with checking():
        with pytest.raises(cw.KernelFault, match="race"):
            bind(text % "", name)(flag, out)
        with allowing() as ledger:
            bind(text % ALLOW, name)(flag, out)
    assert (flag.numpy()[0], out.numpy().tolist()) == (1, [0, 2, 4, 6, 8, 10, 12, 14])
    assert [each.count for each in ledger.allowed] == [4]


_compiled = cache(opencl_c.source_of)


def with_comments(text, comments):
    """The engine's own source, so that all comments share one compilation."""
    source = _compiled(text, "k")
    edited = "\n".join(f"{line} {comments.get(at, '')}" for at, line in enumerate(text.split("\n"), 1))
    return type(source)(source.binary, "k", "k", {"k.cl": edited})


def launch(source, *arrays, grid=1, seed=0, **options):
    views = [View(name, Memory(a.view(np.uint8)), 0, a.nbytes, 4) for name, a in zip("ab", arrays, strict=False)]
    return run(source, Launch((grid,), (8,), dict(enumerate(views)), 32, seed, **options))


@pytest.mark.parametrize("space", ["global", "local"])
def test_an_allowed_race_hides_no_other_race(space):
    """The input says which threads run each line. Accesses of two threads race unless the barrier parts them."""
    steps = ["m[0] = 1", "m[0] = 2", "s += m[0]", "atomic_inc(m)", f"(({space} char *)m)[1] = 3"] * 2
    body = [f"if (b[{at}] >> get_global_id(0) & 1) {step};" for at, step in enumerate(steps)]
    fence = "barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);"
    body[4] += fence
    start = "global int *m = a;" if space == "global" else f"local int m[1]; if (!get_local_id(0)) m[0] = 0; {fence}"
    text = "\n".join([f"kernel void k(global int *a, global int *b) {{ int s = 0; {start}", *body, "}"])
    chance, hidden = random.Random(0), 0
    for _ in range(80):
        threads = [chance.sample(range(16), chance.choice([0, 0, 0, 1, 1, 3])) for _ in steps]
        made = [(at, thread) for at, each in enumerate(threads) for thread in each]
        expected = {
            ("race", i + 2, j + 2)
            for (i, s), (j, t) in itertools.combinations(made, 2)
            if s != t
            and not (i % 5 == j % 5 and i % 5 in (2, 3))
            and (i // 5 == j // 5 if s // 8 == t // 8 else space == "global")
        }
        line = chance.choice([each[1] for each in sorted(expected)] or [2])
        allowed = {("race", line, line)} & expected or {each for each in expected if line in each}
        plan = np.array([sum(1 << thread for thread in each) for each in threads], "int32")
        options = {"grid": 2, "seed": chance.randrange(3)}
        outcome = launch(with_comments(text, {line: ALLOW}), *ints(1), plan, **options)
        assert bool(outcome.findings) == bool(expected - allowed)
        if outcome.ledger.allowed:
            assert (lines(outcome.findings), lines(outcome.ledger.allowed)) == (expected - allowed, allowed)
            hidden += not lines(outcome.findings) <= lines(
                launch(with_comments(text, {}), *ints(1), plan, **options).findings
            )
    assert hidden > 2


MANY = """\
kernel void k(global int *a, global int *b) {
  local int s[2]; int t = get_local_id(0), mode = b[7];
  if (mode == 1) { a[0] = 1; b[0] = t; }
  if (mode == 2 && t == 0) b[1] = s[0];
  if (mode == 2 && t == 1) s[0] = 1;
  if (mode == 3) a[t + 1] = 1;
  if (mode == 4 && t > 3) return;
  barrier(CLK_LOCAL_MEM_FENCE);
  if (mode == 4) a[t + 5] = 7;
  if (mode == 5) while (!atomic_add(a, 0)) {}
}"""


def in_mode(mode, comments):
    a, b = ints()
    b[7] = mode
    return launch(with_comments(MANY, {at: f"// crosswarp: allow {each}" for at, each in comments.items()}), a, b)


def test_a_line_with_races_on_two_arrays_must_name_one():
    vague = in_mode(1, {3: "race, r"})
    assert [each.buffer for each in vague.findings] == ["a", "b"]
    assert "must name one, as in `allow race on a, REASON`" in str(vague.findings[0])
    assert [each.buffer for each in in_mode(1, {3: "race on a, r"}).findings] == ["b"]
    assert not in_mode(1, {3: "race, r // crosswarp: allow race on `b`, r"}).findings


@pytest.mark.parametrize("line", [4, 5])
def test_an_allowed_race_leaves_the_uninitialized_read_on_its_line(line):
    assert lines(in_mode(2, {}).findings) == {("race", 4, 5)}
    assert lines(in_mode(2, {line: "race, r"}).findings) == {("uninitialized", 4)}
    assert lines(in_mode(2, {4: "uninitialized, r"}).findings) == {("race", 4, 5)}


def test_a_comment_allows_only_its_kind_and_is_listed_if_it_matches_nothing():
    wrong = in_mode(3, {6: "race, r", 5: "out_of_bounds, r"})
    assert lines(wrong.findings) == {("out_of_bounds", 6)}
    assert [each.line for each in wrong.ledger.unused] == [5, 6]
    assert not in_mode(3, {6: "out_of_bounds, r"}).findings


def test_the_block_goes_on_after_an_allowed_barrier_and_a_launch_that_cannot_is_not_checked():
    assert lines(in_mode(4, {}).findings) == {("divergent_barrier", 8)}
    assert lines(in_mode(4, {8: "divergent_barrier, r"}).findings) == {("out_of_bounds", 9)}
    with pytest.raises(NotCheckable, match="allowed finding after which"):
        in_mode(5, {10: "deadlock, r"})


def test_a_launch_that_allowed_faults_have_ended_is_no_pass():
    text = "kernel void k(global int *a) {\n%s}" % ("a[8] = 0;\n" * 260)
    comments = dict.fromkeys(range(2, 262), "// crosswarp: allow out_of_bounds, r")
    with pytest.raises(LimitExceeded, match="allowed faults at over 256 places"):
        launch(with_comments(text, comments), *ints(1))


def test_a_comment_may_stand_above_its_line_or_at_a_call_and_another_kernels_is_not_listed(bind):
    text = f"""\
void set(global int *p) {{ p[0] = 1; }}
kernel void other(global int *a) {{ a[0] = 1; {ALLOW}
}}
kernel void k(global int *a, global int *b) {{
  /* crosswarp: allow race, above */
  // crosswarp: this is prose

  set(a);
  set(b);
}}"""
    result = cw.check(bind(text, entry="k"), *ints())
    assert [each.buffer for each in (*result.allowed, *result.findings)] == ["a", "b"]
    assert (result.allowed[0].allowance.reason, result.unused_allowances) == ("above", ())


def test_a_result_that_changes_with_the_width_is_allowed_by_its_array(bind):
    text = "kernel void k(global int *a) {\na[get_local_id(0)] = get_max_sub_group_size(); %s\n}"
    assert lines(cw.check(bind(text % ""), *ints(1)).findings) == {("width_dependent",)}
    result = cw.check(bind(text % "// crosswarp: allow width_dependent on a, it asks"), *ints(1))
    assert (bool(result), len(result.allowed), result.unused_allowances) == (True, 1, ())


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("crosswarp: allow race", "Write `crosswarp: allow KIND, REASON`"),
        ("crosswarp: allow race, ", "cannot read the comment"),
        ("crosswarp: alow race, r", "cannot read the comment `crosswarp: alow race, r`"),
        ("crosswarp: ignore race, r", "cannot read the comment"),
        ("crosswarp: allow races, r", "`races` is no kind of finding. Did you mean `race`?"),
    ],
)
def test_a_malformed_comment_is_refused(comment, message):
    with pytest.raises(cw.ArgumentError) as error:
        launch(with_comments(MANY, {3: f"// {comment}"}), *ints())
    assert str(error.value).startswith("k.cl:3: ")
    assert message in str(error.value)


ENTRY = '[[allow]]\nkind = "race"\nreason = "déjà vu"\n'


@pytest.mark.parametrize(
    ("keys", "allows"),
    [
        ('file = "k.cl"\nline = 3', True),
        ('file = "*.cl"\ntext = "flag[0]=1"', True),
        ('kernel = "k"\narray = "a"', True),
        ('file = "k.cl"\nline = 4', False),
        ('file = "other/k.cl"', False),
        ('file = ".cl"', False),
        ('file = "k.cl"\nkernel = "j"', False),
        ('kernel = "k"\narray = "b"', False),
        ('kernel = "k"\ntext = "out["', False),
    ],
)
def test_an_entry_of_the_file_allows_what_it_names(monkeypatch, tmp_path, keys, allows):
    text = f"format = 1\n\n{ENTRY}{keys}\n".replace("\n", "\r\n")
    (tmp_path / "crosswarp-allow.toml").write_bytes(text.encode("utf-8-sig"))
    monkeypatch.chdir(tmp_path)
    with allowing() as ledger:
        assert (not launch(with_comments(FLAG % "", {}), *ints()).findings) == allows
    assert [each.line for each in ledger.unused] == [3] * (not allows)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[allow]", "is not TOML"),
        ("format = 2", "upgrade crosswarp"),
        ("[allow]", r"only `format = 1` and tables that start with `\[\[allow"),
        (ENTRY, ":1: this allowance needs a `file` or a `kernel`"),
        ('[[allow]]\nkind = "race"\nfile = "k.cl"', "needs a `reason`"),
        (ENTRY + 'file = "k.cl"\nline = "3"', "`line` must be a number from 1"),
        (ENTRY + 'files = "k.cl"', "no key `files`"),
        (None, "cannot read the allowances"),
    ],
)
def test_a_malformed_file_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "a.toml").write_text(text, "utf-8")
    with pytest.raises(cw.ArgumentError, match=message), allowing(tmp_path / "a.toml"):
        pass
