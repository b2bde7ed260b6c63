from crosswarp.report.html import render
from crosswarp.report.merge import merge
from crosswarp.report.model import Report

KERNEL = """kernel void k(global int* y, int n) {
    if (n == 1) y[0] = 1;
    if (n == 2) y[0] = 2;
    if (n == 3)
        y[0] = 3; // </pre><script>alert(1)</script>
}
"""


def test_tests_in_any_process_add_up_in_the_terminal_the_reports_and_lcov(project):
    pytester = project.pytester
    (pytester.path / "k.cl").write_text(KERNEL)
    pytester.makepyfile("""
        import numpy as np
        import crosswarp as cw

        def test_on_a_device(dev):
            cw.load_kernel("k.cl")(1, 1, cw.nd.array(np.zeros(1, "int32"), dev), 1)

        def test_with_none():
            assert cw.check(cw.load_kernel("k.cl").bind(1, 1), np.zeros(1, "int32"), 2)
    """)
    result = project.run("--kernel-lcov=k.info", targets="opencl")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*k.cl: * lines, 5 of 6 branches; never run 5; a branch not taken at 4"])
    assert {"DA:2,4", "DA:5,0"} <= set((pytester.path / "k.info").read_text().splitlines())

    report = Report.load(pytester.path / "report.json")
    assert merge([report, report]).coverage[0].lines[2] == 8
    assert "<i>never</i>        y[0] = 3; // &lt;/pre&gt;&lt;script&gt;" in render(report)
