"""Make report.png from a real run. Needs playwright, chromium, glslang and RADV."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import crosswarp_suites

MY_KERNELS = '''
import pytest
import crosswarp as cw
from crosswarp import testing

REVERSE = """#version 450
layout(local_size_x = BLOCK) in;
layout(binding = 0) readonly buffer Given { float x[]; };
layout(binding = 1) writeonly buffer Made { float y[]; };
shared float tile[BLOCK];
void main() {
    uint i = gl_LocalInvocationID.x;
    tile[i] = x[i];
    barrier();
    y[i] = tile[BLOCK - 1 - i];
}"""

HASTY = """__global__ void reverse(const float *x, float *y) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    y[threadIdx.x] = tile[63 - threadIdx.x];
}"""

@testing.parametrize_targets("vulkan")
@pytest.mark.parametrize("block", [128, 512, 1024])
def test_reverse(dev, block):
    module = cw.load_source(REVERSE, "glsl", defines={"BLOCK": block}).bind(1, block)
    testing.assert_conforms(module, dev, [testing.random_data(block)], lambda x: x[::-1], exact=True)

@testing.parametrize_targets("cuda")
def test_without_a_barrier(dev):
    module = cw.load_source(HASTY, "cuda").bind(1, 64)
    testing.assert_conforms(module, dev, [testing.random_data(64)], lambda x: x[::-1], exact=True)
'''

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_mine.py").write_text(MY_KERNELS)
    shutil.copy(Path(crosswarp_suites.__file__).with_name("test_scatter.py"), folder)
    options = ["--targets=fleet", "--compilers=radv", "--conformance-html=r.html"]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *options], cwd=folder)
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 1500})
        page.goto(Path(folder, "r.html").as_uri())
        page.screenshot(path=Path(__file__).with_name("report.png"))
