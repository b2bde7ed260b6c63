"""Make report.png from a real run. Needs playwright and chromium."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

SUITES = ("dense", "sync", "values")
SLICE = ["-m", "not large", "-k", "my_kernel or (dense and not 128) or barrier or division or literal"]
MY_KERNEL = """
import crosswarp as cw
from crosswarp import te, testing

def test_transpose_without_barriers(target, dev):
    a = te.placeholder((16, 16), "float32", name="a")
    b = te.compute((16, 16), lambda i, j: a[j, i], name="b")
    s = te.create_schedule(b.op)
    tile = s.cache_read(a, "shared", [b])
    row = te.thread_axis("threadIdx.x")
    s[b].bind(b.op.axis[0], row)
    s[tile].compute_at(s[b], b.op.axis[0])
    s[tile].bind(tile.op.axis[0], row)
    module = cw.build(s, [a, b], target, options=cw.BuildOptions(insert_barriers=False))
    with cw.checker.checking(dev.kind != "opencl"):  # So that the page shows a wrong output as well as a finding.
        testing.assert_conforms(module, dev, [testing.random_data((16, 16), "float32")], lambda x: x.T)
"""

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "test_my_kernel.py").write_text(MY_KERNEL)
    tests = ["test_my_kernel.py", "--pyargs", *(f"crosswarp_suites.test_{suite}" for suite in SUITES)]
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            *tests,
            *SLICE,
            "--conformance-html=r.html",
            "--without-capability=int8,float64",
        ],
        cwd=folder,
    )
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1560})
        page.goto(Path(folder, "r.html").as_uri())
        page.click(".result:nth-child(2) > summary")
        page.wait_for_selector("canvas")
        page.mouse.move(0, 0)
        page.screenshot(path=Path(__file__).with_name("report.png"))
