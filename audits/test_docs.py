"""Every Python block of the docs, and every example, runs."""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(?:python|py|cuda)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
FILE_COMMENT = re.compile(r"(?:#|//) (\w+\.(?:py|cu))\n")
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if BLOCK.search(page.read_text())]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))


def run_python(folder, *arguments):
    done = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def run_page(text, folder):
    """A block that opens with `# name.py` or `// name.cu` is that file. The others are one script, line for line."""
    script = ""
    for block in BLOCK.finditer(text):
        code = textwrap.dedent(block[2])
        if named := FILE_COMMENT.match(code):
            with (folder / named[1]).open("a") as file:
                file.write(code)
        elif not block[0].lstrip().startswith("```cuda"):
            script += "\n" * (text.count("\n", 0, block.start(2)) - script.count("\n")) + code
    if script:
        (folder / "page.py").write_text(script)
        run_python(folder, "page.py")
    if tests := sorted(path.name for path in folder.glob("test_*.py")):
        run_python(folder, "-m", "pytest", *tests)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page_runs(page, tmp_path):
    run_page(page.read_text(), tmp_path)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example_runs_outside_the_checkout(example, tmp_path):
    shutil.copytree(example.parent, tmp_path, dirs_exist_ok=True)
    runner = ["-m", "pytest"] if example.name.startswith("test_") else []
    run_python(tmp_path, *runner, example.name)


def test_there_is_something_to_run():
    assert ROOT / "README.md" in PAGES
    assert EXAMPLES


def test_links_lead_somewhere():
    broken = [
        f"{page.name}: {link}"
        for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
        for link in re.findall(r"\]\((?!\w+:)([\w./-]+)(?:#[\w-]*)?\)", re.sub(r"(?s)(`+).*?\1", "", page.read_text()))
        if not (page.parent / link).exists()
    ]
    assert not broken


def test_blocks_share_a_namespace_and_fail_at_the_page_s_line(tmp_path):
    with pytest.raises(AssertionError, match=r"(?s)line 8.*ZeroDivisionError"):
        run_page("```python\nx = 0\n```\n```text\nnot run\n```\n```python\n1 / x\n```\n", tmp_path)


def test_a_block_named_as_a_test_file_is_run_by_pytest(tmp_path):
    with pytest.raises(AssertionError, match="1 failed"):
        run_page("```python\n# test_it.py\ndef test_it():\n    assert 1 == 2\n```\n", tmp_path)
