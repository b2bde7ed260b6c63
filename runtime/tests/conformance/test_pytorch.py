"""`assert_conforms` with PyTorch's tensors and references. PyTorch is optional."""

import pytest

import crosswarp as cw
from crosswarp import ops, te, testing
from crosswarp.conformance.comparison import Mismatch

torch = pytest.importorskip("torch")

SOURCE = """
#include <cuda_bf16.h>
#include <cuda_fp8.h>
template <class T> __global__ void k(const T* x, const float* w, T* y, float scale) {
    float sum = 0;
    for (int i = 0; i < 100; i++) sum += float(x[threadIdx.x * 100 + i]) * w[i];
    y[threadIdx.x] = T(float(y[threadIdx.x]) + scale * sum / (1 + expf(-sum)));
}
"""


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [("float", torch.float32), ("__nv_bfloat16", torch.bfloat16), ("__nv_fp8_e4m3", torch.float8_e4m3fn)],
)
def test_a_reference_gets_tensors_where_the_inputs_are(tmp_path, spelling, dtype):
    (tmp_path / "k.cu").write_text(SOURCE)
    module, dev = cw.load_kernel(tmp_path / "k.cu", f"k<{spelling}>").bind(1, 32), cw.device("cuda")
    torch.manual_seed(0)
    x, w, y = torch.randn(100, 32).to(dtype).T, torch.randn(100, requires_grad=True), torch.randn(32).to(dtype)
    silu = torch.nn.functional.silu
    testing.assert_conforms(module, dev, [x, w, y, 0.3], lambda x, w, y, scale: y.add_(silu(x @ w), alpha=scale))
    with pytest.raises(Mismatch):
        testing.assert_conforms(module, dev, [x, w, y, 0.3], lambda x, w, y, scale: y + scale * silu(x[:, 1:] @ w[1:]))


def test_a_module_with_a_definition_takes_them_too():
    dev, x = cw.device("cpu"), te.placeholder((4, 600))
    y = ops.softmax(x)
    module = cw.build(ops.schedule([y], dev.target), [x, y], dev.target)
    data = torch.from_numpy(testing.random_data((4, 600)))
    testing.assert_conforms(module, dev, [data], lambda x: x.softmax(1))
    with pytest.raises(Mismatch):
        testing.assert_conforms(module, dev, [data], lambda x: x.softmax(0))
