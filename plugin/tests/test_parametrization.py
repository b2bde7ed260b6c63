def test_parameters_and_explicit_targets(project):
    project.write("""
        shape = testing.parameter((2, 3), pytest.param((99, 99), marks=pytest.mark.full))
        in_dtype, out_dtype = testing.parameters(("int8", "int32"), ("int16", "int32"))
        size = testing.parameter(by_dict={"tiny": 1})

        def test_together(dev, in_dtype, out_dtype): pass
        def test_part_of_a_group(dev, out_dtype, shape): pass

        @pytest.mark.parametrize("target,in_dtype,out_dtype", [("fake -int8=0", "a", "b"), ("cuda", "c", "d")])
        def test_explicit(target, dev, in_dtype, out_dtype):
            assert (in_dtype, out_dtype, dev.capabilities.int8, str(dev.target)) == ("a", "b", False, target)

        @pytest.mark.parametrize("target", ["fake"], ids=["named"])
        def test_without_dev(target): assert target == "fake -from_device=0"

        @pytest.fixture(scope="module")
        def wide(dev, size): return dev.id, size

        class TestClass:
            inner = testing.parameter(7)
            def test_scopes(self, wide, inner): assert (wide, inner) == (("fake:0", 1), 7)

        class TestOwnDev:
            @pytest.fixture
            def dev(self): return "mine"
            def test_wins(self, dev): assert dev == "mine"
    """)
    run = project.run("-Werror", targets="fake:0")
    # pytest 8 puts the class's parameter first.
    assert {name.replace("[7-tiny-", "[tiny-7-") for name in run.outcomes} == {
        "test_together[int8-int32-fake:0]",
        "test_together[int16-int32-fake:0]",
        "test_part_of_a_group[int32-2x3-fake:0]",
        "test_explicit[fake:0+int8=0-a-b]",
        "test_without_dev[named-fake:0]",
        "TestClass::test_scopes[tiny-7-fake:0]",
    }
    run.assert_outcomes(passed=7, skipped=1, deselected=1)
    assert run.results["test_explicit[fake:0+int8=0-a-b]"]["case"] == "test_it.py::test_explicit[a-b]"
    assert "test_part_of_a_group[int32-99x99-fake:0]" in project.run("--full", targets="fake:0").outcomes


def test_marks(project):
    project.write("""
        @testing.exclude_targets("fake:1", "metal")
        def test_excluded(dev): pass
        @testing.parametrize_targets("fake:1")
        def test_only(dev): assert dev.name == "Small Chip"
        @testing.known_failing_targets("fake")
        def test_known(dev): assert dev.id == "fake:1"
        @testing.requires("float64")
        def test_requires(dev): pass
        @testing.requires_cuda
        def test_cuda(dev): pass
        @testing.requires_cuda
        def test_plain_cuda(): assert False
        def test_questions():
            assert testing.device_enabled("fake") and not testing.device_enabled("cuda")
            assert [dev.id for _, dev in testing.enabled_targets()] == ["fake:0", "fake:1"]
            assert testing.dispatch("fake", {"generic": 1, "cpu": 2}) == 2
    """)
    run = project.run()
    assert run.outcomes == {
        "test_excluded[fake:0]": "passed",
        "test_only[fake:1]": "passed",
        "test_known[fake:0]": "xfailed",
        "test_known[fake:1]": "xpassed",
        "test_requires[fake:0]": "passed",
        "test_requires[fake:1]": "xfailed",
        "test_cuda[fake:0]": "skipped",
        "test_cuda[fake:1]": "skipped",
    }
    run.assert_outcomes(passed=4, failed=1, xfailed=2, skipped=3, deselected=1)


def test_a_misspelt_kind_is_an_error_and_one_of_tvms_is_skipped(project):
    project.write('@testing.parametrize_targets("fake", "cdua")\ndef test_marked(dev): pass', "test_a")
    project.write('@pytest.mark.parametrize("target", ["vulcan"])\ndef test_listed(dev): pass', "test_b")
    project.write('@testing.parametrize_targets("metal", "c")\ndef test_foreign(dev): pass')
    run = project.run("--continue-on-collection-errors", "-rs")
    run.assert_outcomes(errors=2, skipped=2)
    run.stdout.fnmatch_lines(
        ["In test_marked: unknown target 'cdua'*", "In test_listed: unknown target 'vulcan'*", "*no metal back end"]
    )


def test_a_cached_fixture_runs_once_hands_out_copies_and_is_freed(project):
    project.write("""
        import weakref
        n = testing.parameter(1, 1.0)
        made = []

        @testing.fixture(cache_return_value=True)
        def data(n):
            value = np.full(3, n)
            made.append(weakref.ref(value))
            return {"x": value}

        def test_overwrites(dev, n, data):
            assert data["x"].tolist() == [1, 1, 1] and data["x"].dtype == type(n)
            data["x"][:] = 0
        def test_again(dev, data): assert made[-1]() is not None
        def test_afterwards(): assert [each() for each in made] == [None, None]
    """)
    project.run().assert_outcomes(passed=9)


def test_only_a_missing_capability_is_an_xfail(project):
    project.write("""
        dtype = testing.parameter("int8", "float64")
        def test_double(dev, dtype):
            testing.Comparison(doubled(dev, np.ones(3, dtype)), 2.25, 1).check()
        def test_other_error(dev): raise cw.CompileError("no")
    """)
    run = project.run("--without-capability=int8")
    assert {
        name: (r["outcome"], r["capability"], r["launches"], r["error_ratio"]) for name, r in run.results.items()
    } == {
        "test_double[int8-fake:0]": ("xfailed", "int8", 0, None),
        "test_double[int8-fake:1]": ("xfailed", "int8", 0, None),
        "test_double[float64-fake:0]": ("passed", None, 1, 0.25),
        "test_double[float64-fake:1]": ("xfailed", "float64", 0, None),
        "test_other_error[fake:0]": ("failed", None, 0, None),
        "test_other_error[fake:1]": ("failed", None, 0, None),
    }
    run.stdout.fnmatch_lines(["it *| 1 passed *| 2 xfailed", "xfailed on fake:1 (emulated)", "* 1 needs float64"])
    run.stdout.fnmatch_lines(["Nothing passed on fake:1 (emulated): 2 xfailed, 1 failed."])
