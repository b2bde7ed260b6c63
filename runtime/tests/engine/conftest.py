import subprocess

import numpy as np
import pytest

from crosswarp.engine import opencl_c
from crosswarp.engine.launch import Binding, Launch, Memory, Packed, Source, View
from crosswarp.engine.run import run


class Kernel:
    """Runs in the engine alone. Arrays are named a, b, c and so on, and get their results in place."""

    def __init__(self, source, slot):
        self.source, self._slot = source, slot

    def __call__(self, grid, block, *arguments, width=8, **options):
        given = [self._argument("abcdefgh"[position], each) for position, each in enumerate(arguments)]
        slots = {self._slot(position): each for position, each in enumerate(given)}
        outcome = run(self.source, Launch((grid,), (block,), slots, width, **options))
        for array, view in zip(arguments, given, strict=True):
            if isinstance(view, View):
                array.reshape(-1)[:] = view.memory.data.view(array.dtype)
        return outcome

    @staticmethod
    def _argument(name, given):
        if not isinstance(given, np.ndarray):
            return Packed(np.int32(given).tobytes())
        return View(name, Memory(given.reshape(-1).view("uint8")), 0, given.nbytes, given.itemsize)

    def kinds(self, *arguments, **options):
        """They must not depend on the order of blocks and threads."""
        first, *others = (
            {each.kind for each in self(*map(_copy, arguments), seed=seed, **options).findings} for seed in range(4)
        )
        assert all(other == first for other in others), (first, others)
        return first


def _copy(argument):
    return argument.copy() if isinstance(argument, np.ndarray) else argument


@pytest.fixture(scope="session")
def opencl():
    return lambda text: Kernel(opencl_c.source_of(text, "k", options=["-cl-std=CL2.0"]), int)


@pytest.fixture(scope="session")
def glsl(tmp_path_factory):
    def build(text, *flags):
        folder = tmp_path_factory.mktemp("glsl")
        (folder / "k.comp").write_text(text)
        command = ["glslangValidator", "--target-env", "vulkan1.2", *flags, "k.comp", "-o", "k.spv"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout
        source = Source((folder / "k.spv").read_bytes(), "main", "k", {"k.comp": text})
        return Kernel(source, lambda position: Binding(0, position))

    return build
