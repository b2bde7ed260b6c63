from pathlib import Path

import numpy as np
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


@pytest.fixture
def glsl(load):
    """Loads a shader from its declarations and the body of `main`. Its block is free along x, and `t` is the thread."""

    def write_and_load(declarations, body, **options):
        main = f"layout(local_size_x_id = 0) in;\nvoid main() {{ uint t = gl_LocalInvocationID.x;\n{body}\n}}"
        return load(f"#version 450\n{declarations}\n{main}", name="kernel.comp", **options)

    return write_and_load


@pytest.fixture
def run(dev):
    """Calls a module with copies of NumPy arrays, and gives them as they are afterwards."""

    def call(module, *args):
        given = [cw.nd.array(each, dev) if isinstance(each, np.ndarray) else each for each in args]
        module(*given)
        return [each.numpy() for each, arg in zip(given, args, strict=True) if isinstance(arg, np.ndarray)]

    return call
