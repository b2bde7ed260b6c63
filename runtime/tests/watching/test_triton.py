"""`tox -e triton` runs these. No other environment has Triton or PyTorch."""

import inspect
import subprocess
import sys

import pytest

import crosswarp as cw
from crosswarp.checker import NotCheckable, allowing
from crosswarp.watching import Watch

torch, triton = pytest.importorskip("torch"), pytest.importorskip("triton")
tl = triton.language


@pytest.fixture(autouse=True)
def watch():
    torch.manual_seed(0)
    with Watch(["triton"]) as watch:
        yield watch


def counted(watch):
    [tally] = watch.tallies()
    return tally.checks.full, sum(tally.checks.none.values())


def faults(launch):
    with pytest.raises(cw.KernelFault) as raised:
        launch()
    return raised.value.findings


@triton.jit
def scale(x, y, n, factor, x_stride, y_stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at * x_stride, mask=at < n)
    tl.store(y + at * y_stride, values * factor, mask=at < n)


def scaled(x, y, n=None, block=128):
    n = len(x) if n is None else n
    scale[(triton.cdiv(n, block),)](x, y, n, 2.0, x.stride(0), y.stride(0), block)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64", "int8"])
def test_the_results_reach_the_tensor(watch, dtype):
    x = torch.randint(-60, 60, (300,)).to(getattr(torch, dtype))
    scaled(x, y := torch.zeros_like(x))
    assert torch.equal(y, 2 * x)
    assert counted(watch) == (1, 0)


def test_views_with_offsets_and_strides_change_only_their_own_elements():
    table = torch.rand(50, 7)
    expected = table.clone()
    expected[3:, 5] = 2 * table[:-3, 2]
    scaled(table[:-3, 2], table[3:, 5])
    assert torch.equal(table, expected)
    scaled(torch.tensor([1.5]).expand(9), y := torch.zeros(10)[1:])
    assert y.tolist() == [3.0] * 9


def test_an_access_past_a_view_is_found_at_its_line_and_changes_nothing():
    whole = torch.zeros(200)
    [finding] = faults(lambda: scaled(torch.ones(101), whole[:100]))
    assert (finding.kind, finding.buffer, finding.element) == ("out_of_bounds", "y", 100)
    [step] = finding.steps
    assert (step.file, step.line) == (__file__, inspect.getsourcelines(scale.fn)[1] + 4)
    assert step.text.startswith("tl.store(y")
    assert not whole.any()


def test_an_empty_tensor_has_no_elements_and_an_empty_grid_no_launch(watch):
    scaled(torch.ones(0), torch.ones(0))
    assert not watch.tallies()
    assert [each.kind for each in faults(lambda: scaled(torch.ones(0), torch.ones(1), 1))] == ["out_of_bounds"]


@pytest.mark.parametrize("block", [1, 16, 64, 512])
def test_work_in_place_is_no_race_though_several_threads_load_each_element(block):
    x = torch.rand(600)
    expected = 2 * x
    with allowing() as ledger:
        scaled(x, x, block=block)
    assert not ledger.found
    assert torch.equal(x, expected)


@pytest.mark.parametrize(("n", "block"), [(64, 64), (512, 512), (256, 128)])
def test_views_that_overlap_race(n, block):
    x = torch.rand(n + 4)
    assert {each.kind for each in faults(lambda: scaled(x[:-4], x[4:], block=block))} == {"race"}


@triton.jit
def largest(values):
    return tl.max(values, 0)


@triton.jit
def total(x, out, n, HOW: tl.constexpr):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(x + at, mask=at < n, other=0)
    part = tl.sum(values, 0) + largest(values)
    if HOW == "atomic":
        tl.atomic_add(out, part)
    elif HOW == "plain":
        tl.store(out, tl.load(out) + part)
    else:
        tl.store(out, 1)  # crosswarp: allow race, all store 1


def test_programs_race_unless_they_use_an_atomic_or_the_race_is_allowed():
    x, out = torch.randint(1, 99, (700,), dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    total[(3,)](x, out, 700, "atomic")
    assert out.item() == x.sum() + sum(part.max() for part in x.split(256))
    findings = faults(lambda: total[(3,)](x, out, 700, "plain"))
    assert {(each.kind, each.buffer) for each in findings} == {("race", "out")}
    total[(3,)](x, out, 700, "flag")
    assert out.item() == 1


@triton.jit
def through_memory(x, spare, WAITS: tl.constexpr):
    at = tl.arange(0, 128)
    tl.store(spare + at, tl.load(x + at))
    if WAITS:
        tl.debug_barrier()
    tl.store(x + at, tl.load(spare + 127 - at))


def test_the_threads_of_one_program_race_without_a_barrier():
    x, spare = torch.arange(128.0), torch.zeros(128)
    through_memory[(1,)](x, spare, True)
    assert torch.equal(x, torch.arange(128.0).flip(0))
    [finding] = faults(lambda: through_memory[(1,)](torch.zeros(128), torch.zeros(128), False))
    assert (finding.kind, finding.buffer) == ("race", "spare")


@triton.jit
def product(a, b, c, K, SIDE: tl.constexpr):
    side, depth = tl.arange(0, SIDE), tl.arange(0, 16)
    sums = tl.zeros((SIDE, SIDE), tl.float32)
    for k in range(0, K, 16):
        left = tl.load(a + side[:, None] * K + k + depth[None, :])
        sums = tl.dot(left, tl.load(b + (k + depth[:, None]) * SIDE + side[None, :]), sums)
    tl.store(c + side[:, None] * SIDE + side[None, :], sums)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_a_pipelined_product_on_tensor_cores(dtype):
    a, b = (torch.randint(-8, 8, shape).to(getattr(torch, dtype)) for shape in ((32, 64), (64, 32)))
    made = product[(1,)](a, b, c := torch.zeros(32, 32), 64, 32, num_stages=3)
    assert "mma.sync" in made.asm["ptx"]
    assert torch.equal(c, a.float() @ b.float())


def tuned(*blocks):
    @triton.autotune([triton.Config({"BLOCK": each}) for each in blocks], ["n"], restore_value=["x"], rep=50)
    @triton.heuristics({"EVEN": lambda given: given["n"] % 128 == 0})
    @triton.jit
    def increment(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        mask = None if EVEN else at < n
        tl.store(x + at, tl.load(x + at, mask=mask) + 1, mask=mask)

    return lambda x: increment[lambda given: (triton.cdiv(len(x), given["BLOCK"]),)](x, len(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_each_configuration_of_the_autotuner_is_checked_once(watch):
    tuned(128, 256)(x := torch.zeros(300))
    assert x.tolist() == [1.0] * 300
    assert counted(watch) == (3, 0)
    # The heuristic is right only for the first.
    assert {each.kind for each in faults(lambda: tuned(128, 256)(torch.zeros(384)))} == {"out_of_bounds"}


@triton.jit
def mixed(out, pair, absent, flag, big, small: tl.float16, reinterpreted):
    tl.store(out, tl.load(pair[0]) + pair[1] + big + tl.where(flag, small, 0).to(tl.int64) + tl.load(reinterpreted))
    if absent is not None:
        tl.store(absent, 0)


def test_every_sort_of_argument():
    out, bits = torch.zeros(1, dtype=torch.int64), triton.reinterpret(torch.tensor([-1], dtype=torch.int8), tl.uint8)
    mixed[(1,)](out, (torch.tensor([7]), -30), None, True, 2**40, 500.0, bits)
    assert out.item() == 7 - 30 + 2**40 + 500 + 255


@triton.jit
def described(source, target):
    target.store([0, 0], source.load([16, 0]) + 1)


def test_tensor_descriptors():
    from triton.tools.tensor_descriptor import TensorDescriptor

    x, y = torch.rand(24, 16), torch.zeros(16, 16)
    described[(1,)](*(TensorDescriptor.from_tensor(each, [16, 16]) for each in (x, y)))
    assert torch.equal(y, torch.cat([x[16:], torch.zeros(8, 16)]) + 1)


@triton.jit
def indirect(table, out):
    tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.float32))))


def test_an_address_in_a_tensor_is_not_checked_and_is_no_finding(watch):
    x = torch.ones(1)
    with pytest.raises(NotCheckable, match="makes a pointer of an integer"):
        indirect[(1,)](torch.tensor([x.data_ptr()]), torch.zeros(1))
    assert counted(watch) == (0, 1)


@triton.jit(debug=True)
def talkative(x):
    value = tl.load(x)
    tl.device_assert(value > 0, "not positive")
    tl.device_print("it is", value)


def test_assertions_and_printing(capsys):
    talkative[(1,)](torch.tensor([41]), num_warps=1)
    assert "it is: 41" in capsys.readouterr().out
    [finding] = faults(lambda: talkative[(1,)](torch.tensor([-1]), num_warps=1))
    assert finding.kind == "trap"
    assert "not positive" in str(finding)


@triton.jit
def assorted(x, out, order):
    at = tl.arange(0, 256)
    values = tl.load(x + at)
    tl.store(out + at, tl.cumsum(values, 0))
    tl.store(out + 256 + at, tl.sort(values))
    tl.store(out + 512 + at, tl.sin(values) + tl.log(values + 1) + tl.erf(values / 256) + tl.sigmoid(values))
    tl.store(out + 768 + at, tl.trans(values.reshape(16, 16)).reshape(256))
    tl.store(order, tl.argmax(values, 0))


def test_scans_sorts_and_mathematics():
    x, out, order = torch.randperm(256).float(), torch.zeros(4, 256), torch.zeros(1, dtype=torch.int32)
    assorted[(1,)](x, out, order)
    math = x.sin() + (x + 1).log() + (x / 256).erf() + x.sigmoid()
    torch.testing.assert_close(out, torch.stack([x.cumsum(0), x.sort()[0], math, x.view(16, 16).T.flatten()]))
    assert order.item() == x.argmax()


def test_autograd_sees_no_write_and_a_benchmark_runs():
    x = torch.rand(8, requires_grad=True)
    y = torch.zeros(8, requires_grad=True)
    assert triton.testing.do_bench(lambda: scaled(x, y), warmup=1, rep=1) > 0
    assert y._version == 0
    assert torch.equal(y, 2 * x)


USERS_TEST = """\
import os
os.environ["TRITON_INTERPRET"] = "1"
import torch, triton, triton.language as tl

@triton.jit
def total(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 8)), 0))

def test_total():
    total[(1,)](torch.ones(8), out := torch.zeros(1))
    assert out.item() == 8
    total[(1,)](torch.ones(7), out)

if __name__ == "__main__":
    test_total()
"""


@pytest.mark.parametrize("command", [["pytest", "--watch=triton"], ["crosswarp.cli", "run"]])
def test_a_program_that_asks_for_the_interpreter_is_watched_too(tmp_path, command):
    (tmp_path / "test_it.py").write_text(USERS_TEST)
    done = subprocess.run([sys.executable, "-m", *command, "test_it.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    for told in ("out-of-bounds access on global `x[7]`", "test_it.py:7: tl.store(", "triton (emulated)"):
        assert told in done.stdout + done.stderr
