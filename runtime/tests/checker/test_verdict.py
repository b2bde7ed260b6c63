"""What the result of `check` says as a whole."""

import pickle

import numpy as np
import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp.checker import checking


@pytest.fixture(scope="module")
def racing(tmp_path_factory):
    """Races at as many lines as its last argument says."""
    lines = "".join(f"if (n > {i}) a[{i}] = threadIdx.x;\n" for i in range(300))
    (path := tmp_path_factory.mktemp("racing") / "k.cu").write_text(f"__global__ void k(int* a, int n) {{\n{lines}}}")
    return cw.load_kernel(path).bind(1, 2)


@pytest.mark.parametrize("races", [0, 1, 256, 257, 300])
def test_it_is_true_only_with_no_findings_and_says_when_it_lacks_some(racing, races):
    result = cw.check(racing, np.zeros(300, "int32"), races)
    assert bool(result) == (races == 0)
    assert len(result.findings) == min(races, 256)
    assert result.truncated == ("more findings" in str(result).partition("\n")[0]) == (races > 256)


@testing.parametrize_targets("cuda")
@pytest.mark.usefixtures("emulator")
def test_a_launch_says_so_too(racing, dev):
    with checking(), pytest.raises(cw.KernelFault) as raised:
        racing(cw.nd.array(np.zeros(300, "int32"), dev), 300)
    assert str(pickle.loads(pickle.dumps(raised.value))).endswith("more than 256 places")
