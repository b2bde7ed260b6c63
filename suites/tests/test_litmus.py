"""The memory-model suite fails on a driver that breaks the rules, and says when it could not have."""

import re
from collections import Counter

import pytest

import crosswarp as cw
from crosswarp import testing
from crosswarp_suites import test_memory_model as suite
from crosswarp_suites.programs import litmus

NAMES = tuple(litmus.TESTS)
STALE_CACHES = """\
#include <stdint.h>
static int32_t stale[1 << 16];
#define STALE(p) stale[(p) - cells]
/* An acquire works, but any other access stays in a cache that nothing flushes. */
#define __atomic_load_n(p, order) (order == __ATOMIC_ACQUIRE ? *(p) : STALE(p))
#define __atomic_fetch_add(p, v, order) (order == __ATOMIC_RELEASE ? STALE(p) : (*(p) += (v)) - (v))
"""


@pytest.fixture(scope="module")
def faulty():
    """The suite's kernel, from a compiler whose loads can be stale and which never writes the lock's count back."""

    def miscompile(source):
        return STALE_CACHES + re.sub(r"cells\[[^;=]*\] = count[^;]*;", "", source)

    options = cw.BuildOptions(insert_barriers=False, postprocess=miscompile)
    return cw.build(litmus.kernel(NAMES, "block", "global", "orders"), None, "cpu", options=options)


@pytest.mark.parametrize("name", NAMES)
def test_a_faulty_driver_fails(faulty, name):
    seen = suite.outcomes(cw.device("cpu"), faulty, NAMES.index(name), "block", suite.EFFORTS["quick"])
    with pytest.raises(AssertionError, match="pairs gave these forbidden outcomes"):
        suite.judge(litmus.TESTS[name], seen, Counter)


@pytest.mark.parametrize(
    ("seen", "control", "weakness"),
    [
        ([(0, 0), (0, 7)], [(0, 1)], ["the two threads were never seen to overlap in 2 pairs"]),
        ([(0, 2), (0, 7)], [(0, 2)], ["the forbidden outcome did not appear without the orders either"]),
        ([(0, 2), (0, 7)], [(0, 1)], []),
    ],
)
def test_a_pass_is_weak_unless_the_forbidden_outcome_could_have_been_seen(monkeypatch, seen, control, weakness):
    reported = []
    monkeypatch.setattr(testing, "report_weak", reported.append)
    suite.judge(litmus.TESTS["message_passing"], Counter(seen), lambda: Counter(control))
    assert reported == weakness
