from pathlib import Path
from types import SimpleNamespace

import pytest

from crosswarp.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Runs `crosswarp check` in an empty folder, in which it first writes `files`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, files=()):
        for name, content in dict(files).items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status = main(["check", *arguments])
        out, err = capsys.readouterr()
        assert "a fault in crosswarp" not in out
        return SimpleNamespace(status=status, out=out, err=err)

    return run
