"""The script of a failure gives each kind of finding again, with no test beside it."""

import pytest

import crosswarp as cw

KERNEL = """\
struct Pair { const int* from; int* to; int kind; };
__device__ int armed;
__global__ void k(Pair p, const int* bias) {
    int t = threadIdx.x, kind = p.kind;
    if (kind == 0) p.to[t] = p.from[t] + (bias ? bias[t] : 0);
    if (kind == 1) p.to[t] = p.from[t + 1];
    if (kind == 2) { int2 both = *(const int2*)p.from; p.to[t] = both.x + both.y; }
    if (kind == 3) { if (t < 16) __syncthreads(); else { p.to[t] = 1; __syncthreads(); } }
    if (kind == 4) p.to[t] = __shfl_sync(0xfffffffe, t, 0);
    if (kind == 5) while (atomicAdd(p.to, 0) == 0) {}
    if (kind == 6) __trap();
    if (kind == 7) p.to[t] = 1 / p.from[t];
    if (kind == 8 && t == 0) armed = 1;
    if (kind == 9 && armed) __trap();
}
"""
TESTS = """
    kernel = cw.load_kernel("k.cu")

    def zeros(dev, size=32):
        return cw.nd.array(np.zeros(size, "int32"), dev)

    def launch(source, target, kind):
        kernel(1, 32, {"from": source, "to": target, "kind": kind}, None)

    def test_uninitialized(dev):
        half_written = cw.nd.empty(64, "int32", dev)
        launch(zeros(dev), half_written[:32], 0)
        half_written[32:40].copyfrom(np.ones(8, "int32"))
        launch(half_written[9:41], zeros(dev), 0)

    def test_race(dev):
        both = zeros(dev, 33)
        launch(both[1:], both[:32], 0)

    def test_out_of_bounds(dev): launch(zeros(dev), zeros(dev), 1)
    def test_misaligned(dev): launch(zeros(dev)[1:], zeros(dev), 2)
    def test_divergent_barrier(dev): launch(None, zeros(dev), 3)
    def test_bad_mask(dev): launch(None, zeros(dev), 4)
    def test_deadlock(dev): launch(None, zeros(dev), 5)
    def test_trap(dev): launch(None, None, 6)
    def test_undefined(dev): launch(zeros(dev), zeros(dev), 7)

    def test_state(dev):
        kernel(1, 1, (None, None, 8), None)
        kernel(1, 2, (None, None, 9), None)

    def test_value(dev):
        x = np.arange(32, dtype="int32")
        testing.assert_conforms(kernel.bind(1, 32), dev, [(x, ..., 0), x], lambda p, bias: p[0])
"""


def test_the_script_repeats_every_kind_of_finding(project):
    (project.path / "k.cu").write_text(KERNEL)
    project.write(TESTS)
    results = project.run("--tb=line", targets="cuda").results
    failures = {name.removeprefix("test_").partition("[")[0]: each["failure"] for name, each in results.items()}
    (project.path / "k.cu").unlink()

    assert "pytest.main" in failures.pop("state")["script"]
    with pytest.raises(AssertionError, match="`p.to`: 31 of 32 elements are wrong"):
        exec(failures.pop("value")["script"], {})
    assert len(failures) == 9
    for kind, failure in failures.items():
        assert "pytest" not in failure["script"].partition("DATA")[0], kind
        with pytest.raises(cw.KernelFault) as raised:
            exec(failure["script"], {})
        assert kind in {each.kind for each in raised.value.findings}
        assert list(map(str, raised.value.findings)) == failure["findings"]
