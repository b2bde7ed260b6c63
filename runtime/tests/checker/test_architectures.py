"""A CUDA kernel can be right for one architecture, or one width, and wrong for another."""

import numpy as np
import pytest

import crosswarp as cw

KERNELS = """
__global__ void by_architecture(int* out) {
#if __CUDA_ARCH__ < 800
    static_assert(OLD, "it needs Ampere");
#endif
    out[__CUDA_ARCH__ < 900 ? threadIdx.x : 0] = __CUDA_ARCH__;
}
"""


def kernel_of(tmp_path, text, **options):
    (tmp_path / "k.cu").write_text(text)
    return cw.load_kernel(tmp_path / "k.cu", **options)


@pytest.mark.usefixtures("emulator")
def test_the_target_sets_the_architecture(tmp_path):
    kernel = kernel_of(tmp_path, KERNELS, defines={"OLD": 0})
    for target, expected in (("cuda", 800), ("cuda -arch=sm_90", 900), ("cuda", 800)):
        kernel(1, 1, out := cw.nd.empty(1, "int32", cw.device(target)))
        assert out.numpy()[0] == expected
    with pytest.raises(cw.ArgumentError, match="such as sm_80, not 'hopper'"):
        kernel(1, 1, cw.nd.empty(1, "int32", cw.device("cuda -arch=hopper")))


def test_a_check_tries_each_architecture_and_names_one_that_it_cannot_build(tmp_path):
    kernel, out = kernel_of(tmp_path, KERNELS, defines={"OLD": 0}), np.zeros(2, "int32")
    result = cw.check(kernel.bind(1, 2), out)
    assert [(finding.kind, finding.architecture) for finding in result.findings] == [("race", "sm_90")]
    assert (result.architectures, list(result.left_out)) == (("sm_80", "sm_90"), ["sm_75"])
    assert all(words in str(result) for words in ("not checked for sm_75: ", "it needs Ampere", ", sm_90\n"))
    chosen = cw.check(kernel.bind(1, 2, device=cw.device("cuda -arch=sm_80")), out)
    assert (bool(chosen), chosen.architectures, chosen.left_out) == (True, ("sm_80",), {})


def test_a_mask_of_32_bits_names_half_a_warp_of_64(tmp_path):
    text = "__global__ void k(int* out, unsigned long long mask) { out[threadIdx.x] = __shfl_xor_sync(mask, 1, 1); }"
    module, out = kernel_of(tmp_path, text).bind(1, 64), np.zeros(64, "int32")
    result = cw.check(module, out, 0xFFFFFFFF)
    assert (bool(result), result.architectures) == (True, ("sm_75", "sm_80", "sm_90"))
    assert {finding.kind for finding in cw.check(module, out, 0xFFFFFFFF, warp_size=64).findings} == {"bad_mask"}
    assert cw.check(module, out, 2**64 - 1, warp_size=64)
