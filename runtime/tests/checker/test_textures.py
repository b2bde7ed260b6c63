"""Expected values are from "Texture Fetching" and "Cubemap Textures" in the CUDA Programming Guide."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.engine import clang

SOURCE = """
__global__ void k(cudaTextureObject_t t, int how, float x, float y, float z, float4* out) {
    if (how == 0) *out = tex2D<float4>(t, x, y);
    if (how == 1) out->x = tex3D<float>(t, x, y, z);
    if (how == 2) out->x = tex2DLayered<float>(t, x, y, z);
    if (how == 3) out->x = texCubemap<float>(t, x, y, z);
    if (how == 4) *out = tex2Dgather<float4>(t, x, y, 0);
    if (how == 5) out->x = tex1DLod<float>(t, x, 3);
}
__global__ void shift(cudaSurfaceObject_t from, cudaSurfaceObject_t to, int dx, int by) {
    int x = 2 * threadIdx.x, y = threadIdx.y;
    short sum = surf2Dread<short>(from, x + 2, y, cudaBoundaryModeZero);
    sum += surf2Dread<short>(from, x, y - 1, cudaBoundaryModeClamp);
    surf2Dwrite(sum, to, x + dx, y * by);
}
"""
PLANE = np.float32([[1, 2, 4], [8, 16, 32]])
BLOCK = np.arange(24, dtype="float32").reshape(6, 2, 2)
FRACTIONS = {"normalized_coordinates": True}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("textures") / "k.cu").write_text(SOURCE)
    return path


@pytest.fixture(scope="module")
def kernel(path):
    return cw.load_kernel(path, "k")


@pytest.mark.parametrize(
    ("array", "options", "how", "point", "expected"),
    [
        (PLANE, {}, 0, (2.9, 1.0), [32]),
        (PLANE, {}, 0, (7, -3), [4]),
        (PLANE, {"address": "border"}, 0, (3, 0), [0]),
        (PLANE, {"address": "wrap", **FRACTIONS}, 0, (-0.1, 1.25), [4]),
        (PLANE, {"address": "mirror", **FRACTIONS}, 0, (-0.1, 1.25), [8]),
        (PLANE, {"linear": True}, 0, (0.75, 1.0), [(1.25 + 10) / 2]),
        (PLANE, {"linear": True}, 0, (0.5 + 1 / 3, 0.5), [1 + 85 / 256]),
        (PLANE, {"linear": True, "address": "border"}, 0, (0, 0.5), [0.5]),
        (np.uint8([[[255, 0, 51, 255]]]), {"channels": 4, "normalized_values": True}, 0, (0, 0), [1, 0, 0.2, 1]),
        (np.int16([[[-32768, 32767]]]), {"channels": 2, "normalized_values": True}, 0, (0, 0), [-1, 1]),
        (BLOCK, {"linear": True}, 1, (1, 1, 2), [BLOCK[1:3].mean()]),
        (BLOCK, {}, 2, (1, 0, 4), [BLOCK[4, 0, 1]]),
        (BLOCK, {}, 3, (2, 1, -1), [BLOCK[0, 0, 1]]),
        (BLOCK, {}, 3, (1, -2, -1), [BLOCK[3, 1, 1]]),
        (BLOCK, {}, 3, (1, -1, -2), [BLOCK[5, 1, 0]]),
        (PLANE, {}, 4, (2, 1), [16, 32, 4, 2]),
        (np.float16([3, 5]), {}, 5, (1,), [5]),
    ],
)
def test_a_lookup_follows_the_textures_settings(kernel, array, options, how, point, expected):
    dev = cw.device("cuda")
    if not dev.emulated:
        pytest.skip("only the emulator takes a cw.Texture")
    out = cw.nd.array(np.zeros(4, "float32"), dev)
    kernel(1, 1, cw.Texture(cw.nd.array(array, dev), **options), how, *(*point, 0, 0)[:3], out)
    np.testing.assert_array_equal(out.numpy()[: len(expected)], np.float32(expected))


@pytest.mark.parametrize("texture", [PLANE[0], cw.Texture(BLOCK)])
def test_a_texture_of_other_dimensions_is_a_finding(kernel, texture):
    (finding,) = cw.check(kernel.bind(1, 1), texture, 0, 0, 0, 0, np.zeros(4, "float32")).findings
    assert finding.kind == "undefined"
    assert "along 2 axes" in str(finding)


def test_surfaces_are_read_written_and_watched(path):
    if clang.release(clang.find_for_cuda()) < 22:
        pytest.skip("older releases of Clang lack surfaces")
    shift, plane = cw.load_kernel(path, "shift").bind(1, (3, 2)), PLANE.astype("int16")
    for dx, by, kinds in ((0, 1, set()), (2, 1, {"out_of_bounds"}), (0, 0, {"race"})):
        result = cw.check(shift, cw.Texture(plane), cw.Texture(plane * 0), dx, by)
        assert {each.kind for each in result.findings} == kinds
    if (dev := cw.device("cuda")).emulated:
        source, target = (cw.nd.array(plane, dev) for _ in range(2))
        shift(cw.Texture(source), cw.Texture(target), 0, 1)
        assert target.numpy().tolist() == [[3, 6, 4], [17, 34, 4]]


@pytest.mark.parametrize(
    ("array", "options", "message"),
    [
        ([1.0], {}, "made of an array"),
        (PLANE, {"channels": 4}, "as its last axis"),
        (BLOCK[None], {}, "1 to 3 axes"),
        (PLANE, {"address": "wrap"}, "with normalized_coordinates"),
        (PLANE, {"normalized_values": True}, "integers of 8 or 16 bits"),
        (np.int32([1]), {"linear": True}, "only with normalized_values"),
    ],
)
def test_settings_that_cuda_does_not_have_are_refused(array, options, message):
    with pytest.raises(cw.ArgumentError, match=message):
        cw.Texture(array, **options)
