def test_each_process_leaves_a_folder_and_no_hook_or_warning_comes_twice(project):
    project.pytester.makeconftest("""
        def pytest_runtest_teardown(item):
            with open("teardowns", "a") as log:
                print(item.name, file=log)
    """)
    for folder in ("one", "two"):
        project.pytester.mkdir(folder)
    project.write("import warnings\nwarnings.warn('on import')\ndef test_a(): pass", "one/test_a")
    project.write("def test_b(dev): pass", "one/test_b")
    project.write("def test_c(): pass", "two/test_c")
    project.run(targets="fake:0").assert_outcomes(passed=3, warnings=1)
    assert (project.path / "teardowns").read_text().split() == ["test_a", "test_b[fake:0]", "test_c"]
