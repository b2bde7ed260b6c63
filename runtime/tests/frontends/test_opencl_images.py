import itertools

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp.checker.driver import EngineDriver

MODES = ("CLAMP_TO_EDGE", "CLAMP", "REPEAT", "MIRRORED_REPEAT")
PADDING = ("edge", "constant", "wrap", "symmetric")
TEXT = """
constant sampler_t zero = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
static float4 at(sampler_t s, image2d_t image, float2 p) { return read_imagef(image, s, p); }

kernel void sample(image2d_t image, sampler_t s, global const float2* points, global float4* out) {
    out[get_global_id(0)] = at(s, image, points[get_global_id(0)]);
}

kernel void kinds(image1d_buffer_t line, image1d_array_t lines, image2d_array_t planes, image3d_t box,
                  write_only image1d_t bytes, write_only image2d_t halves, global int* sizes, int shift) {
    int x = get_global_id(0);
    write_imagei(bytes, x, read_imagei(line, x + (shift == 1)) + convert_int4(read_imageui(lines, zero, (int2)(x, 7))));
    float4 sum = read_imagef(planes, zero, (int4)(x - 1, 1, 2, 0)) + read_imagef(box, (int4)(x, 0, 1, 0));
    write_imagef(halves, (int2)(shift == 3 ? 0 : x + (shift == 2), 0), sum);
    if (x == 0) {
        vstore4(get_image_dim(box), 0, sizes);
        sizes[4] = get_image_array_size(lines), sizes[5] = get_image_array_size(planes), sizes[6] = get_work_dim();
        sizes[7] = get_image_channel_data_type(box) == CLK_UNORM_INT8 && get_image_channel_order(box) == CLK_RGBA;
    }
}
"""


def both(module, dev, given):
    """The arguments after a launch in the engine, and after one on the driver."""
    for device in (cw.Device("checker", dev.target, EngineDriver()), dev):
        args = [cw.nd.array(each, device) if isinstance(each, np.ndarray) else each for each in given]
        module(*args)
        yield [each.numpy() if hasattr(each, "numpy") else each for each in args]


def kinds_arguments(shift):
    random = np.random.default_rng(0)
    return [
        *(random.integers(-200, 200, (4, 4), np.int16), random.integers(0, 99, (2, 4, 4), np.uint8)),
        *(random.random((3, 2, 4, 4), np.float32), random.integers(0, 256, (2, 3, 4, 4), np.uint8)),
        *(np.zeros((4, 4), np.int8), np.ones((2, 4, 4), np.float16), np.zeros(8, np.int32), shift),
    ]


@testing.parametrize_targets("opencl")
def test_every_kind_of_image_is_an_array_of_texels(load, dev, tmp_path):
    line, lines, planes, box, *_ = given = kinds_arguments(0)
    load(TEXT, "kinds", name="k.cl").bind(1, (4, 1)).save(tmp_path / "saved")
    for results in both(cw.load_module(tmp_path / "saved"), dev, given):
        np.testing.assert_array_equal(results[4], np.clip(line + lines[1], -128, 127))
        shifted = np.pad(planes[2, 1], ((1, 0), (0, 0)))[:4]
        np.testing.assert_allclose(results[5], [shifted + box[1, 0] / 255, np.ones((4, 4))], rtol=2**-10)
        assert results[6].tolist() == [4, 3, 2, 0, 2, 3, 2, 1]


@testing.parametrize_targets("opencl")
def test_samplers_address_and_filter(load, dev):
    image = np.random.default_rng(0).random((2, 4, 4), np.float32)
    texels = np.array(list(itertools.product(np.arange(-5.25, 9), np.arange(-2.75, 5))))
    module = load(TEXT, "sample", name="k.cl").bind(len(texels), 1)
    for (mode, padding), is_linear in itertools.product(zip(MODES, PADDING, strict=True), (False, True)):
        padded, start = np.pad(image, ((8, 8), (8, 8), (0, 0)), padding), texels + 8 - 0.5 * is_linear
        (x, y), (a, b) = start.astype(int).T, (start % 1 * is_linear).T[..., None]
        rows = [(1 - a) * padded[row, x] + a * padded[row, x + 1] for row in (y, y + 1)]
        flags = f"CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_{mode} | CLK_FILTER_{'LINEAR' if is_linear else 'NEAREST'}"
        given = [image, flags, np.float32(texels / (4, 2)), np.zeros((len(texels), 4), np.float32)]
        for results in both(module, dev, given):
            np.testing.assert_allclose(results[3], (1 - b) * rows[0] + b * rows[1], atol=1e-6, err_msg=flags)


@pytest.mark.parametrize(("shift", "kind"), [(1, "out_of_bounds"), (2, "out_of_bounds"), (3, "race")])
def test_a_misused_image_is_found(load, shift, kind):
    result = cw.check(load(TEXT, "kinds", name="k.cl").bind(1, 4), *kinds_arguments(shift))
    assert {each.kind for each in result.findings} == {kind}, result


def test_wrong_samplers_and_arrays_are_refused(load):
    module, image = load(TEXT, "sample", name="k.cl").bind(1, 1), np.zeros((2, 2), np.float32)
    flags = "CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST"
    assert "sampler that is undefined" in str(cw.check(module, image, flags, image, image.copy()))
    for wrong, sampler, message in [
        (image, "CLK_ADDRESS_REPEAT", "three flags"),
        (image.astype(np.int32), flags, "must be float32 or"),
        (np.zeros((2, 2, 3), np.float32), flags, "is an image"),
    ]:
        with pytest.raises(cw.ArgumentError, match=message):
            cw.check(module, wrong, sampler, image, image.copy())
