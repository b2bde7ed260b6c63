from pathlib import Path

import pytest

import crosswarp as cw


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).resolve().parents[3] / "examples" / "kernels"


@pytest.fixture
def load(tmp_path):
    """Writes a file and loads its kernel."""

    def write_and_load(text, entry=None, name="kernel.cu", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cw.load_kernel(path, entry, **options)

    return write_and_load
