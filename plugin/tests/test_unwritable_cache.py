def test_one_warning_serves_workers_that_are_replaced_and_fails_no_test(project, monkeypatch):
    (project.path / "file").touch()
    monkeypatch.setenv("CROSSWARP_CACHE_DIR", str(project.path / "file" / "cache"))
    monkeypatch.delenv("_CROSSWARP_SPARE_CACHE", raising=False)
    project.write("""
        @pytest.mark.parametrize("n", [1, 2, 3])
        def test_it(dev, n):
            assert doubled(dev, np.ones(n, "float32")).sum() == 2 * n
            if n == 2: os.abort()
    """)
    run = project.run("-Werror::UserWarning", targets="cpu")
    run.assert_outcomes(passed=2, failed=1, warnings=1)
    run.stdout.fnmatch_lines(["*cannot write the kernel cache*"])
