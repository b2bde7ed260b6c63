"""Allowances hold in xdist's workers and isolated processes, and the run reports what came of them."""

KERNELS = """\
kernel void flags(global int *a, int n) {
  a[0] = 1;  // crosswarp: allow race, all store 1
  if (n) a[1] = 1;  // crosswarp: allow race, only one test needs it
  a[2 + get_local_id(0)] = 5;  // crosswarp: allow out_of_bounds, stale
}
kernel void theirs(global int *a, int n) { a[0] = 1;
  if (n) a[1] = get_local_id(0); }
"""


def test_a_test_goes_on_to_its_comparison_and_the_summary_lists_the_allowances(project):
    (project.path / "k.cl").write_text(KERNELS)
    entry = '[[allow]]\nkind = "race"\nreason = "vendored"\nfile = "%s"\nline = 6\n'
    (project.path / "crosswarp-allow.toml").write_text(entry % "k.cl" + entry % "gone.cl")
    project.write("""
        FILE = Path("k.cl").resolve()

        def result(dev, entry, n):
            a = cw.nd.array(np.zeros(6, "int32"), dev)
            cw.load_kernel(FILE, entry)(1, 4, a, n)
            return a.numpy()

        def test_right(dev):
            np.testing.assert_array_equal(result(dev, "flags", 0), [1, 0, 5, 5, 5, 5])

        def test_wrong(dev):
            np.testing.assert_array_equal(result(dev, "flags", 1), [1, 1, 4, 5, 5, 5])

        def test_elsewhere(dev, monkeypatch):
            monkeypatch.chdir(Path.cwd().anchor)
            assert result(dev, "theirs", 0)[0] == 1

        def test_no_device():
            assert cw.check(cw.load_kernel(FILE, "theirs").bind(1, 4), np.zeros(6, "int32"), 1)
    """)
    run = project.run("-n1", targets="opencl:0")
    run.assert_outcomes(passed=2, failed=2)
    assert "Arrays are not equal" in run.results["test_wrong[opencl:0]"]["failure"]["text"]
    run.stdout.fnmatch_lines(
        [
            "allowed findings: 3",
            "  race on `a` in `theirs`, in 2 tests, by *crosswarp-allow.toml:1: allow race, vendored",
            "  race on `a` in `flags`, in 2 tests, by *k.cl:2: allow race, all store 1",
            "  race on `a` in `flags`, in 1 test, by *k.cl:3: *",
            "",
            "allowances that matched nothing",
            "  *crosswarp-allow.toml:6: allow race, vendored",
            "  *k.cl:4: allow out_of_bounds, stale",
        ],
        consecutive=True,
    )
    [standing] = [each for each in run.report["findings"] if not each["allowed"]]
    assert (standing["tests"], [step["line"] for step in standing["steps"]]) == (["test_it.py::test_no_device"], [7, 7])
