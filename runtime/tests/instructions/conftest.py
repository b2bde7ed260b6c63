import itertools

import pytest

import crosswarp as cw


class Device:
    """The `cuda` device: a GPU where there is one, and otherwise the engine."""

    def __init__(self, folder):
        self.device, self._paths = cw.device("cuda"), (folder / f"{n}.ptx" for n in itertools.count())
        self.is_emulated = self.device.emulated

    def can_run(self, architecture):
        if self.is_emulated:
            return True
        own = int(self.device.arch.removeprefix("sm_"))
        return own == 100 if architecture == 100 else own >= architecture

    def load(self, text):
        (path := next(self._paths)).write_text(text)
        return cw.load_kernel(path)

    def run(self, text, blocks, *arrays, threads=32):
        """Gives the last array."""
        placed = [cw.nd.array(each, self.device) for each in arrays]
        self.load(text)(blocks, threads, *placed)
        return placed[-1].numpy()


@pytest.fixture(scope="session")
def cuda(tmp_path_factory):
    return Device(tmp_path_factory.mktemp("ptx"))


@pytest.fixture(scope="session")
def is_full(pytestconfig):
    return pytestconfig.getoption("crosswarp_full")
