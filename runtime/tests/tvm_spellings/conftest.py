import sys

import pytest

import crosswarp_tvm
from crosswarp_tvm.names import modules


@pytest.fixture
def tvm(monkeypatch):
    """The layer, for one test: the other tests of this process must see crosswarp's objects as they are."""
    monkeypatch.setattr("crosswarp.members._added", {})
    monkeypatch.setattr("crosswarp_tvm.building._hooks", {})
    crosswarp_tvm.install()
    yield sys.modules["tvm"]
    for name in modules():
        del sys.modules[name]


@pytest.fixture
def run(tvm):
    """Builds a schedule whose last argument is its output, and gives that for these inputs."""

    def run(s, args, target, *inputs):
        dev, out = tvm.device(target), args[-1]
        result = tvm.nd.empty(tvm.topi.utils.get_const_tuple(out.shape), out.dtype, dev)
        tvm.build(s, args, target)(*(tvm.nd.array(each, dev) for each in inputs), result)
        return result.asnumpy()

    return run
