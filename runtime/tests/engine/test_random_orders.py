"""One kernel plays a script of accesses and synchronization. Plain sets of earlier accesses say whether it races."""

import random
from collections import Counter

import numpy as np
import pytest

REST, READ, WRITE, BARRIER, OTHER_BARRIER, SUBGROUP_BARRIER, RELEASE_FENCE, ACQUIRE_FENCE = range(8)
SET, RELEASE, AWAIT, ACQUIRE, PASS_ON = range(8, 13)
PLAYER = """
#define OTHER (OWN ^ CLK_LOCAL_MEM_FENCE ^ CLK_GLOBAL_MEM_FENCE)
#define flag (flags + line.y)
#define ORDER(order) memory_order_##order, memory_scope_device
kernel void k(global int* data, global atomic_int* flags, global const int2* script, int steps) {
    int total = 0;
#if OWN == CLK_LOCAL_MEM_FENCE
#define data tile
#define flags own_flags
    local int tile[1];
    local atomic_int flags[16];
    for (int n = 0; n < 16 && !get_local_id(0); n++) tile[0] = 0, atomic_init(flags + n, 0);
    barrier(OWN);
#endif
    for (int step = 0; step < steps; step++) {
        int2 line = script[step * get_global_size(0) + get_global_id(0)];
        switch (line.x) {
            case 1: total += data[line.y]; break;
            case 2: data[line.y] = total; break;
            case 3: barrier(OWN); break;
            case 4: barrier(OTHER); break;
            case 5: sub_group_barrier(OWN, memory_scope_sub_group); break;
#if FLAGS
            case 6: atomic_work_item_fence(OWN, ORDER(release)); break;
            case 7: atomic_work_item_fence(OWN, ORDER(acquire)); break;
            case 8: atomic_store_explicit(flag, 1, ORDER(relaxed)); break;
            case 9: atomic_store_explicit(flag, 1, ORDER(release)); break;
            case 10: while (!atomic_load_explicit(flag, ORDER(relaxed))); break;
            case 11: while (!atomic_load_explicit(flag, ORDER(acquire))); break;
#endif
        }
    }
}
"""


def draw(rng, blocks, block, width, has_flags):
    """Steps, each an action with its threads and its operand. A thread waits only for flags of earlier steps."""
    cast = rng.sample(range(blocks * block), min(rng.randint(2, 4), blocks * block))
    steps, flags = [], 0
    for _ in range(rng.randint(2, 4)):
        steps.append((rng.choice([READ, READ, WRITE]), [actor := rng.choice(cast)], 0))
        for _ in range(rng.randint(0, 3)):
            first = actor - actor % block
            action = rng.choice([BARRIER, OTHER_BARRIER, SUBGROUP_BARRIER, *[PASS_ON] * 6 * has_flags])
            if action == SUBGROUP_BARRIER:
                start = actor - actor % block % width
                steps.append((action, range(start, min(start + width, first + block)), 0))
            elif action != PASS_ON:
                steps.append((action, range(first, first + block), 0))
            else:
                sends = rng.choice([[RELEASE], [RELEASE], [RELEASE_FENCE, SET], [SET]])
                receives = rng.choice([[ACQUIRE], [ACQUIRE], [AWAIT, ACQUIRE_FENCE], [AWAIT]])
                steps += [(each, [actor], flags) for each in sends]
                listeners = rng.sample(cast, rng.randint(1, len(cast)))
                steps += [(each, listeners, flags) for each in receives]
                actor, flags = listeners[0], flags + 1
    return steps


def verdicts(steps, threads):
    """Whether it races if a barrier is no fence for flags, and whether it does if it is one."""
    return tuple(_races(steps, threads, barriers_fence) for barriers_fence in (False, True))


def _races(steps, threads, barriers_fence):
    known, fenced, by_fence, seen = ([frozenset()] * threads for _ in range(4))
    accesses, flags = [], {}
    for action, actors, operand in steps:
        if action in (BARRIER, SUBGROUP_BARRIER):
            together = frozenset().union(*(known[t] | seen[t] if barriers_fence else known[t] for t in actors))
        elif action == OTHER_BARRIER:  # Any barrier passes on what a fence before it released.
            passed_on = frozenset().union(*(by_fence[t] for t in actors))
        for t in actors:
            if action in (READ, WRITE):
                if any(WRITE in (action, other) and number not in known[t] for number, other in enumerate(accesses)):
                    return True
                known[t] |= {len(accesses)}
                accesses.append(action)
            elif action in (BARRIER, SUBGROUP_BARRIER):
                known[t] = together
                fenced[t] = together if barriers_fence else fenced[t]
            elif action == OTHER_BARRIER:
                known[t] |= passed_on
            elif action == RELEASE_FENCE:
                fenced[t] = by_fence[t] = known[t]
            elif action in (SET, RELEASE):
                flags[operand] = known[t] if action == RELEASE else fenced[t]
            elif action == AWAIT:
                seen[t] |= flags[operand]
            elif action in (ACQUIRE, ACQUIRE_FENCE):
                known[t] |= flags[operand] if action == ACQUIRE else seen[t]
    return False


@pytest.mark.parametrize(("space", "has_flags"), [("GLOBAL", 0), ("GLOBAL", 1), ("LOCAL", 0), ("LOCAL", 1)])
def test_the_verdict_is_that_of_happens_before(opencl, space, has_flags):
    player = opencl(f"#define FLAGS {has_flags}\n#define OWN CLK_{space}_MEM_FENCE\n{PLAYER}")
    rng, counts = random.Random(has_flags), Counter()
    for seed in range(1500):
        blocks, block, width = rng.choice([1, 1, 2, 3]), rng.choice([2, 3, 6, 70]), rng.choice([1, 2, 4, 128])
        blocks = blocks if space == "GLOBAL" else 1
        steps = draw(rng, blocks, block, width, has_flags)
        script = np.zeros((len(steps), blocks * block, 2), "int32")
        for line, (action, actors, operand) in zip(script, steps, strict=True):
            line[list(actors)] = action, operand
        arrays = np.zeros(1, "int32"), np.zeros(16, "int32"), script
        findings = player(blocks, block, *arrays, len(steps), width=width, seed=seed % 4).findings
        assert {each.kind for each in findings} <= {"race"}, findings[0]
        # The two differ only where a barrier of a block's scope would have to serve as a fence within that block.
        expected = verdicts(steps, blocks * block)
        assert bool(findings) in expected, f"{blocks, block, width, steps}"
        counts[expected] += 1
    assert min(counts[True, True], counts[False, False]) > 300
