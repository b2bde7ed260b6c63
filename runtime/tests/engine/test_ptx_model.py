"""PTX's memory model and its waits. Each verdict follows from docs/memory-model.md, and each fault has a twin."""

import re
from functools import cache

import numpy as np
import pytest

from crosswarp.engine import cuda_c
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Launch, Memory, Packed, Source, View
from crosswarp.engine.run import run

PRELUDE = r"""
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
#define GIVES(text, ...) ({ int result; asm volatile(text : "=r"(result) : __VA_ARGS__ : "memory"); result; })
#define SHARED(pointer) "r"(unsigned(__cvta_generic_to_shared(pointer)))
#define FENCE __threadfence();
#define SYNC __syncthreads();
#define V(x) (*(volatile int*)&(x))
#define SET(i) atomicExch(f + i, 1);
#define AWAIT(i) while (!atomicAdd(f + i, 0)) {}
#define COPY(to, from) PTX("cp.async.ca.shared.global [%0], [%1], 4;", SHARED(s + (to)), "l"(a + (from)));
#define COMMIT PTX("cp.async.commit_group;");
#define WAIT(n) PTX("cp.async.wait_group " #n ";");
#define MBARRIER(text) PTX(text, SHARED(&bar));
#define INIT(n) if (t == 0) MBARRIER("mbarrier.init.shared.b64 [%0], " #n ";") SYNC
#define ARRIVE MBARRIER("mbarrier.arrive.shared.b64 _, [%0];")
#define HAS_ENDED(n) \
    GIVES("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], " #n "; selp.b32 %0, 1, 0, p; }", SHARED(&bar))
#define PHASE(n) while (!HAS_ENDED(n)) {}
extern "C" __global__ void k(int* a, int* f, int* out, int which) {
    __shared__ int s[128];
    __shared__ long long bar;
    int t = threadIdx.x, b = blockIdx.x, i = b * blockDim.x + t;
    switch (which) {
"""

# `<<wrong|right>>` marks where the twins differ. Each entry has a kind, words of its reason, a grid, a block and code.
NO_ACQUIRE, NO_RELEASE = "must follow the read of the flag at", "must come between the first access and the setting"
UNORDERED, VOLATILE, COPYING = "no barrier orders them", "`volatile` does not make", "is an asynchronous copy"
ORDERS = {
    "atomic of a block": ("race", "scope of one atomic", 4, 32, "<<atomicAdd_block|atomicAdd>>(a, 1);"),
    "atomics of two scopes": (
        "race", "scope of one atomic", 2, 2, "if (t) atomicAdd_block(a + b, 1); else atomicAdd(a + <<1 - b|b>>, 1);",
    ),
    "fence of the writer": (
        "race", NO_RELEASE, 2, 1, "if (b) { *a = 1; <<|FENCE>> SET(0) } else { AWAIT(0) FENCE *out = *a; }",
    ),
    "fence of the reader": (
        "race", NO_ACQUIRE, 2, 1, "if (b) { *a = 1; FENCE SET(0) } else { AWAIT(0) <<|FENCE>> *out = *a; }",
    ),
    "fence of the reader is too narrow": (
        "race", NO_ACQUIRE, 2, 1,
        "if (b) { *a = 1; FENCE SET(0) } else { AWAIT(0) <<__threadfence_block();|FENCE>> *out = *a; }",
    ),
    "fences within a block": (
        "race", NO_ACQUIRE, 1, 2,
        "if (t) { *s = 1; __threadfence_block(); V(*f) = 1; }"
        "else { while (!V(*f)) {} <<|__threadfence_block();>> *out = *s; }",
    ),
    "write after the fence": (
        "race", NO_RELEASE, 2, 1,
        "if (b) { <<FENCE *a = 1;|*a = 1; FENCE>> SET(0) } else { AWAIT(0) FENCE *out = *a; }",
    ),
    "release and acquire": (
        "race", NO_ACQUIRE, 2, 1,
        'if (b) { *a = 1; PTX("st.release.gpu.b32 [%0], 1;", "l"(f)); }'
        'else { while (!GIVES("ld.<<relaxed|acquire>>.gpu.b32 %0, [%1];", "l"(f))) {} *out = *a; }',
    ),
    "a reduction acquires nothing": (
        "race", UNORDERED, 2, 1,
        'if (b) { *a = 1; FENCE SET(0) } else { <<PTX("red.add.u32 [%0], 0;", "l"(f));|AWAIT(0)>> FENCE *out = *a; }',
    ),
    "one of two readers is waited for": (
        "race", UNORDERED, 3, 1,
        "if (b < 2) { out[b] = *a; FENCE SET(b) } else { AWAIT(0) <<|AWAIT(1)>> FENCE *a = 5; }",
    ),
    "plain read, then volatile read": (
        "race", UNORDERED, 1, 64, "if (t == 0) { <<*out = *a;|>> out[1] = V(*a); } if (t == 32) atomicAdd(a, 1);",
    ),
    "plain read after one's own atomic": (
        "race", UNORDERED, 1, 64, "atomicAdd(a, 1); <<|SYNC>> if (t == 63) *out = *a;",
    ),
    "lock": (
        "race", NO_ACQUIRE, 2, 33, "while (atomicCAS(f, 0, 1)) {} <<|FENCE>> *a += 1; FENCE atomicExch(f, 0);",
    ),
    "lock that a volatile write opens": (
        "race", NO_RELEASE, 2, 2, "while (atomicCAS(f, 0, 1)) {} FENCE *a += 1; <<|FENCE>> V(*f) = 0;",
    ),
    "volatile writes under a lock": (
        "race", NO_ACQUIRE, 2, 1, "while (atomicCAS(f, 0, 1)) {} <<|FENCE>> V(*a) = b; FENCE atomicExch(f, 0);",
    ),
    "all fence, and one sets the flag": (
        "race", NO_RELEASE, 2, 64,
        "if (b) { a[t] = 1; <<if (t != 40)|>> FENCE SYNC if (t == 0) SET(0) } else { AWAIT(0) FENCE out[t] = a[t]; }",
    ),
    "one of those that fenced sets it": (
        "race", NO_RELEASE, 2, 64,
        "if (b) { a[t] = 1; if (t < 40) FENCE SYNC if (t == 50) SET(0) }"
        "else if (t < <<41|40>>) { AWAIT(0) FENCE out[t] = a[t]; }",
    ),
    "a fence is not renewed by later barriers": (
        "race", NO_RELEASE, 2, 64,
        "if (b) { if (t == 63) *a = 1; <<if (t < 32)|>> FENCE SYNC __syncwarp(); if (t == 0) SET(0) }"
        "else if (t == 0) { AWAIT(0) FENCE *out = *a; }",
    ),
    "one reads the flag, and all fence": (
        "race", NO_ACQUIRE, 2, 64,
        "if (b) { a[t] = 1; SYNC if (t == 0) { FENCE SET(0) } }"
        "else { if (t == 9) AWAIT(0) SYNC <<if (t != 40)|>> FENCE out[t] = a[t]; }",
    ),
    "fences through a counted barrier": (
        "race", NO_RELEASE, 2, 96,
        'if (b && t < 64) { a[t] = 1; <<if (t != 40)|>> FENCE PTX("bar.sync 1, 64;"); if (t == 0) SET(0) }'
        "if (!b && t < 64) { AWAIT(0) FENCE out[t] = a[t]; }",
    ),
    "the last block adds up volatile data": (
        "race", NO_RELEASE, 5, 8,
        "if (t == 0) { V(a[b]) = b; <<|FENCE>> *s = atomicInc((unsigned*)f, 5) == 4; } SYNC "
        "if (*s) { if (t < 5) s[1 + t] = V(a[4 - t]); SYNC if (t == 0) { V(*a) = s[1] + s[5]; *f = 0; } }",
    ),
    "the last block adds up plain data": (
        "race", NO_ACQUIRE, 5, 8,
        "if (t == 0) { a[b] = b; FENCE *s = atomicInc((unsigned*)f, 5) == 4; <<|FENCE>> } SYNC "
        "if (*s && t < 5) out[t] = a[t];",
    ),
    "a count is reset by another than the last": (
        "race", UNORDERED, 3, 40, "if (atomicAdd(f, 1) == <<50|119>>) *f = 0;",
    ),
    "volatile sum": ("race", VOLATILE, 2, 1, "FENCE <<V(*a) = V(*a) + 1|atomicAdd(a, 1)>>;"),
    "volatile sum with a test": (
        "race", VOLATILE, 2, 1, "FENCE int v = V(a[<<0|b>>]); if (v < 9) V(a[<<0|b>>]) = v + 1;",
    ),
    "volatile write against an atomic": (
        "race", VOLATILE, 2, 1, "FENCE if (b) <<V(*a) = 1|atomicExch(a, 1)>>; else atomicAdd(a, 1);",
    ),
    "two set one flag": (
        "race", UNORDERED, 3, 1, "if (b == 2) while (!V(*f)) {} else if (<<true|b>>) { FENCE V(*f) = 1; }",
    ),
    "maximum in lockstep": (
        "race", VOLATILE, 1, 32,
        "s[t] = t; s[t + 32] = 0; FENCE SYNC for (int by = 16; by; by /= 2) {"
        "int other = V(s[t + by]); <<|__syncwarp();>> if (V(s[t]) < other) V(s[t]) = other; <<|__syncwarp();>> }",
    ),
    "a loop waits for a sum in lockstep": (
        "race", VOLATILE, 1, 2,
        "__shared__ int u[3]; u[t] = 1; if (t) u[2] = 1; SYNC do { int v = V(u[t + 1]); <<|SYNC>> V(u[t]) += v; SYNC "
        "} while (({ int v = *u; SYNC v < 9; }));",
    ),
    "a flag that is its own data": (
        "race", VOLATILE, 2, 1, "if (b) V(*f) = 7; else { int v; do v = V(*f); while (<<false|!v>>); *out = v; }",
    ),
    "a flag that is looked at once": (
        "race", UNORDERED, 2, 1, "if (b) { <<|FENCE>> V(*f) = 1; } else if (V(*f)) *out = 1;",
    ),
    "a plain write after a flag that is still polled": (
        "race", UNORDERED, 2, 1, "if (b) { V(*f) = 1; <<*f = 2;|V(*f) = 2;>> } else while (!V(*f)) {}",
    ),
    "volatile messages back and forth": (
        "race", UNORDERED, 2, 1,
        "for (int n = 1; n < 40; n++) if (b) { while (V(*f)) {} V(*a) = n; <<|FENCE>> V(*f) = 1; }"
        "else { while (!V(*f)) {} out[n] = V(*a); FENCE V(*f) = 0; }",
    ),
    "a flag that none sets": ("deadlock", "it spins", 2, 2, "if (i == 0) AWAIT(0) if (i == 3) SET(<<1|0>>)"),
    "barriers of a grid in a loop": (
        "race", UNORDERED, 3, 2,
        "auto meet = [&](int n) { SYNC if (t == 0) { FENCE atomicAdd(f, 1); while (V(*f) < 3 * n) {} FENCE } SYNC };"
        "meet(1); int v = a[(i + 2) % 6]; <<|meet(2);>> a[i] = v; meet(<<2|3>>);",
    ),
}  # fmt: skip

WAITS = {
    "threads that have exited": (
        "race", UNORDERED, 1, 96,
        "s[t] = t; if (t >= 40) <<out[t] = s[0];|return;>> if (t < 40) { SYNC out[t] = s[95 - t]; }",
    ),
    "a ragged loop": (
        "divergent_barrier", "same barrier", 1, 64, "for (int n = t; n < 70; n += 64) SYNC <<SYNC|>>",
    ),
    "different turns": (
        "divergent_barrier", "different turns", 1, 64, "for (int n = 0; n < 2; n++) if (n == <<t / 32|1>>) SYNC",
    ),
    "a barrier that need not be aligned": (
        "divergent_barrier", "same barrier", 1, 64,
        's[t] = t; if (t % 3) PTX("<<bar|barrier>>.sync 0;"); else { *(out + t) = 0; PTX("<<bar|barrier>>.sync 0;"); }'
        "out[t] = s[63 - t];",
    ),
    "barriers of two numbers": (
        "divergent_barrier", "same barrier", 1, 64, 'PTX("barrier.sync %0;", "r"(<<t / 32|b + 1>>));',
    ),
    "a counted barrier for each half": (
        "race", UNORDERED, 1, 128, 's[t] = t; PTX("bar.sync %0, 64;", "r"(1 + t / 64)); out[t] = s[t ^ <<64|32>>];',
    ),
    "one arrives and one waits": (
        "race", UNORDERED, 1, 64,
        's[t] = t; if (t < 32) PTX("bar.arrive 1, 64;"); '
        'else PTX("bar.sync 1, 64;"); <<|if (t >= 32)>> out[t] = s[t ^ 32];',
    ),
    "a producer that does not wait for its consumer": (
        "race", UNORDERED, 1, 64,
        'for (int n = 0; n < 3; n++) if (t < 32) { s[t] = n; PTX("bar.sync 1, 64;"); <<|PTX("bar.sync 2, 64;");>> }'
        'else { PTX("bar.sync 1, 64;"); out[t] += s[63 - t]; <<|PTX("bar.arrive 2, 64;");>> }',
    ),
    "too few for a count": (
        "deadlock", "waits for 96 threads, and only 64 come", 1, 96, 'if (t < 64) PTX("bar.sync 1, <<96|64>>;"); SYNC',
    ),
    "a count that exited warps fill": ("deadlock", "waits for 96", 1, 64, 'if (t < 32) PTX("bar.sync 1, <<96|64>>;");'),
    "half a warp at a counted barrier": (
        "divergent_barrier", "same barrier", 1, 64, 'if (t < <<16|32>>) PTX("bar.sync 1, 32;"); SYNC',
    ),
    "a count of half a warp": ("undefined", "multiple of 32", 1, 32, 'PTX("bar.sync 1, %0;", "r"(b + <<16|32>>));'),
    "a barrier's number": ("undefined", "below 16", 1, 32, 'PTX("bar.sync %0;", "r"(b + <<16|15>>));'),
    "a counted barrier while others spin": (
        "deadlock", "it spins", 1, 96, 'if (t >= 64) AWAIT(0) else { PTX("bar.sync 1, <<96|64>>;"); SET(0) }',
    ),
    "lanes meet in two arms": (
        "deadlock", "never meet", 1, 32,
        "s[t] = t; if (t % 2) __syncwarp(); else <<__any_sync(~0u, t)|__syncwarp()>>; out[t] = s[t ^ 1];",
    ),
    "a mask leaves out its caller": (
        "bad_mask", "the mask 0xffff leaves out", 1, 32, "if (t < <<17|16>>) out[t] = __shfl_sync(0xffff, t, 0);",
    ),
    "masks that differ": (
        "bad_mask", "differ: 0x3 and 0x7", 1, 32, "if (t < 2) __syncwarp(t ? <<7|3>> : 3);",
    ),
    "a value from outside the mask": (
        "bad_mask", "reads lane 16, which takes no part (mask 0xffff)", 1, 32,
        "if (t < 16) { int v = __shfl_down_sync(0xffff, t, 1); if (t < <<16|15>>) out[t] = v; }",
    ),
    "such a value in shared memory": (
        "bad_mask", "no part", 1, 32, "if (t < 16) s[t] = __shfl_down_sync(0xffff, t, 1); SYNC out[t] = s[<<15|14>>];",
    ),
    "a value from a lane that has exited": (
        "bad_mask", "reads lane 20", 1, 32, "if (t >= 20) return; out[t] = __shfl_sync(~0u, t, <<20|19>>);",
    ),
    "lanes meet while another spins": (
        "deadlock", "it spins", 1, 32, "if (t == 31) AWAIT(0) else { __syncwarp(<<~0u|~0u / 2>>); SET(0) }",
    ),
    "the active lanes do not wait for one that spins": (
        "deadlock", "it spins", 1, 32, "if (t == 31) AWAIT(0) else if (__activemask() == <<~0u|~0u / 2>>) SET(0)",
    ),
}  # fmt: skip

COPIES = {
    "read before the wait": ("race", COPYING, 1, 32, "COPY(t, t) COMMIT <<|WAIT(0)>> out[t] = s[t]; WAIT(0)"),
    "write before the wait": ("race", COPYING, 1, 32, "COPY(t, t) COMMIT <<|WAIT(0)>> s[t] = 1; WAIT(0)"),
    "source changed before the wait": ("race", COPYING, 1, 32, "COPY(t, t) COMMIT <<|WAIT(0)>> a[t] = 1;"),
    "two copies to one place": ("race", COPYING, 1, 32, "COPY(t, t) COMMIT <<|WAIT(0)>> COPY(t, 0)"),
    "no commit": ("race", COPYING, 1, 32, 'COPY(t, t) <<WAIT(0)|PTX("cp.async.wait_all;");>> out[t] = s[t];'),
    "a barrier is no wait": (
        "race", COPYING, 1, 64, "COPY(t, t) COMMIT <<|WAIT(0)>> SYNC out[t] = s[63 - t]; SYNC WAIT(0)",
    ),
    "a wait is no barrier": (
        "race", "and a barrier must follow", 1, 64,
        "COPY(t, t) COMMIT SYNC WAIT(0) <<__syncwarp();|SYNC>> out[t] = s[t ^ 33];",
    ),
    "an exit is no wait": (
        "race", COPYING, 1, 64, "if (t >= 32) { COPY(t, t) COMMIT <<|WAIT(0)>> return; } SYNC out[t] = s[t + 32];",
    ),
    "the latest group stays under way": (
        "race", COPYING, 1, 32, "COPY(t, t) COMMIT COPY(t + 32, t) COMMIT WAIT(1) out[t] = s[t<< + 32|>>];",
    ),
    "an empty group counts": ("race", COPYING, 1, 32, "COPY(t, t) COMMIT <<|COMMIT>> WAIT(1) out[t] = s[t];"),
    "a stage is refilled while it is read": (
        "race", COPYING, 1, 64,
        "COPY(t, t) COMMIT for (int n = 0; n < 4; n++) {"
        "COPY(t + 64 * (~n & 1), t) COMMIT WAIT(1) SYNC out[t] += s[63 - t + 64 * (n & 1)]; <<|SYNC>> }",
    ),
    "zeros stand for what is past the end": (
        "out_of_bounds", "256 elements", 1, 1,
        'PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;", SHARED(s), "l"(a + 256), "r"(b + <<1|0>>));',
    ),
    "more from the source than is copied": (
        "undefined", "more from its source", 1, 1,
        'PTX("cp.async.ca.shared.global [%0], [%1], 4, %2;", SHARED(s), "l"(a), "r"(b + <<5|4>>));',
    ),
    "a copy off its alignment": (
        "misaligned", "16 bytes", 1, 1,
        'PTX("cp.async.cg.shared.global [%0], [%1], 16;", SHARED(s), "l"(a + <<2|4>>));',
    ),
    "an arrival with no wait": (
        "race", UNORDERED, 1, 64, "INIT(64) s[t] = t; ARRIVE <<|PHASE(0)>> out[t] = s[63 - t];",
    ),
    "a test that fails orders nothing": (
        "race", UNORDERED, 1, 2,
        "INIT(2) if (t) { *s = 1; ARRIVE SET(0) } else { AWAIT(0) <<|ARRIVE>> HAS_ENDED(0); *out = *s; }",
    ),
    "an arrival for the next phase orders nothing yet": (
        "race", UNORDERED, 1, 2,
        "INIT(2) s[t] = t; ARRIVE PHASE(0) out[t] = s[1 - t]; <<|ARRIVE PHASE(1)>> s[t] = 0; ARRIVE PHASE(<<1|0>>)",
    ),
    "the wrong parity": (
        "race", UNORDERED, 1, 2, "INIT(<<2|1>>) if (t) { *s = 1; ARRIVE } else { PHASE(<<1|0>>) *out = *s; }",
    ),
    "too few arrive": ("deadlock", "it spins", 1, 8, "INIT(<<9|8>>) ARRIVE PHASE(0)"),
    "too many arrive": (
        "undefined", "than it expects", 1, 1, 'INIT(2) MBARRIER("mbarrier.arrive.shared.b64 _, [%0], <<3|2>>;")',
    ),
    "one drops out": (
        "deadlock", "it spins", 1, 8,
        'INIT(8) if (t == 3) MBARRIER("mbarrier.<<arrive|arrive_drop>>.shared.b64 _, [%0];")'
        "else { ARRIVE PHASE(0) ARRIVE PHASE(1) }",
    ),
    "transactions hold up a phase": (
        "deadlock", "it spins", 1, 2,
        'INIT(1) if (t) MBARRIER("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;")'
        'else MBARRIER("mbarrier.complete_tx.shared.b64 [%0], <<8|16>>;") PHASE(0)',
    ),
    "an arrival that must not end the phase": (
        "undefined", "noComplete", 1, 1, 'INIT(2) MBARRIER("mbarrier.arrive.noComplete.shared.b64 _, [%0], <<2|1>>;")',
    ),
    "use after invalidation": (
        "undefined", "invalidated", 1, 1, 'INIT(2) <<|ARRIVE>> MBARRIER("mbarrier.inval.shared.b64 [%0];") <<ARRIVE|>>',
    ),
    "copies that a phase waits for": (
        "race", COPYING, 1, 64,
        'INIT(64) COPY(t, t) <<|MBARRIER("cp.async.mbarrier.arrive.shared.b64 [%0];")>> ARRIVE PHASE(0) '
        "out[t] = s[63 - t];",
    ),
    "a barrier does not stand for the phase": (
        "race", COPYING, 1, 64,
        'INIT(64) COPY(t, t) MBARRIER("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];") '
        "<<|if (t == 5) PHASE(0)>> SYNC out[t] = s[63 - t];",
    ),
    "a copy after the arrival": (
        "race", COPYING, 1, 32,
        'INIT(32) COPY(t, t) MBARRIER("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];") COPY(t + 32, t) PHASE(0)'
        "out[t] = s[t<< + 32|>>];",
    ),
    "a wait for copies that a phase has too": (
        "race", COPYING, 1, 32,
        'INIT(33) COPY(t, t) MBARRIER("cp.async.mbarrier.arrive.shared.b64 [%0];") COMMIT WAIT(<<1|0>>) out[t] = s[t];',
    ),
}  # fmt: skip
TWINS = {name: table for table in (ORDERS, WAITS, COPIES) for name in table}


@cache
def compiled(bodies, width=32):
    """One kernel has many cases, since compiling takes far longer than running."""
    cases = "".join(f"case {number}: {{ {body} }} break;\n" for number, body in enumerate(bodies))
    return cuda_c.source_of(f"{PRELUDE}{cases}}} }}", "k", width=width, is_own=True)


def launch(bodies, which, grid, block, a=None, width=32, **options):
    arrays = {"a": np.zeros(256, "int32") if a is None else a, "f": np.zeros(4, "int32"), "out": np.zeros(256, "int32")}
    views = [View(name, Memory(array.view("uint8")), 0, array.nbytes, 4) for name, array in arrays.items()]
    slots = dict(enumerate([*(Packed(bytes(8), {0: view}) for view in views), Packed(np.int32(which).tobytes())]))
    outcome = run(compiled(tuple(bodies), width), Launch((grid,), (block,), slots, width, **options))
    return outcome.findings, views[0].memory.data.view("int32"), views[2].memory.data.view("int32")


def twins(template):
    return [re.sub(r"<<(.*?)\|(.*?)>>", rf"\{side}", template) for side in (1, 2)]


def run_twin(name, side, **options):
    table = TWINS[name]
    bodies = [body for *_, template in table.values() for body in twins(template)]
    return launch(bodies, 2 * list(table).index(name) + side, *table[name][2:4], **options)[0]


@pytest.mark.parametrize("name", TWINS)
def test_a_fault_is_found_in_every_order_and_its_twin_is_clean(name):
    kind, words = TWINS[name][name][:2]
    wrong = [run_twin(name, 0, seed=seed) for seed in range(4)]
    assert [{each.kind for each in findings} for findings in wrong] == [{kind}] * 4, wrong
    assert any(words in each.reason for findings in wrong for each in findings), wrong
    assert [run_twin(name, 1, seed=seed) for seed in range(4)] == [()] * 4


@pytest.mark.parametrize(
    "name", ["threads that have exited", "a value from a lane that has exited", "lanes meet in two arms"]
)
def test_our_own_kernels_must_meet_whole_and_at_one_place(name):
    assert {each.kind for each in run_twin(name, 1, is_strict=True)} == {"divergent_barrier"}


def test_with_checking_off_threads_pass_different_barriers():
    assert not run_twin("a barrier that need not be aligned", 0, is_lenient=True)
    assert [each.kind for each in run_twin("masks that differ", 0, is_lenient=True)] == ["bad_mask"]


def test_a_fence_of_a_block_is_named_where_the_device_needs_one():
    body = "if (b) { *a = 1; __threadfence_block(); SET(0) } else { AWAIT(0) *out = V(*a); }"
    (finding,), *_ = launch([body], 0, 2, 1)
    assert re.search(r"The fence at kernel.cu:\d+ orders memory only within a block", finding.reason)


# --- Results ---

VALUES = np.random.default_rng(0).integers(-9, 9, 256, "int32")


def _mask(holds):
    return sum(1 << lane for lane, each in enumerate(holds) if each)


def _segment(t):
    return t - t % 8


# What lane `t` gets, from the values `v` of its warp. A mask is folded to 31 bits, so that all its lanes count.
LANES = {
    "__shfl_sync(ALL, v, t * 3 + 1)": lambda t, v: v[(t * 3 + 1) % len(v)],
    "__shfl_sync(ALL, v, 11, 8)": lambda t, v: v[_segment(t) + 3],
    "__shfl_up_sync(ALL, v, 3, 8)": lambda t, v: v[t - 3 * (t % 8 >= 3)],
    "__shfl_down_sync(ALL, v, 5)": lambda t, v: v[t + 5 * (t + 5 < len(v))],
    "__shfl_down_sync(ALL, v, 2, 8)": lambda t, v: v[t + 2 * (t % 8 < 6)],
    "__shfl_xor_sync(ALL, v, 9, 8)": lambda t, v: v[min(t ^ 9, t) if t & 8 else t],
    "t % 2 ? __shfl_xor_sync(ALL, v, 1) : __shfl_xor_sync(ALL, 2 * v, 1)": lambda t, v: v[t ^ 1] * (1 + t % 2),
    "__ballot_sync(ALL, v > 0) % PRIME": lambda t, v: _mask(v > 0) % (2**31 - 1),
    "__all_sync(EIGHT, v > -8) + 2 * __any_sync(EIGHT, v > 6) + 4 * __uni_sync(EIGHT, v > 6)": (
        lambda t, v: (own := v[_segment(t) :][:8], all(own > -8) + 2 * any(own > 6) + 4 * (not any(own > 6)))[1]
    ),
    "__match_any_sync(ALL, v) % PRIME": lambda t, v: _mask(v == v[t]) % (2**31 - 1),
    "({ int all; __match_all_sync(EIGHT, t / 12, &all) % PRIME + all; })": (
        lambda t, v: (_segment(t) // 12 == (_segment(t) + 7) // 12) * ((255 << _segment(t)) % (2**31 - 1) + 1)
    ),
    "__reduce_add_sync(ALL, v)": lambda t, v: v.sum(),
    "__reduce_min_sync(EIGHT, v)": lambda t, v: v[_segment(t) :][:8].min(),
    "__reduce_max_sync(ALL, unsigned(v))": lambda t, v: v.view("uint32").max().view("int32"),
    "__reduce_xor_sync(ALL, v) + __reduce_or_sync(ALL, v & 12)": (
        lambda t, v: np.bitwise_xor.reduce(v) + np.bitwise_or.reduce(v & 12)
    ),
    "v > 0 ? __activemask() % PRIME : 0": lambda t, v: (v[t] > 0) * (_mask(v > 0) % (2**31 - 1)),
    "({ for (int n = 0; n < v; n++) __activemask(); __activemask() % PRIME; })": (
        lambda t, v: (2 ** len(v) - 1) % (2**31 - 1)
    ),
    "({ if (v > 0) return; __ballot_sync(ALL, 1) % PRIME; })": lambda t, v: (v[t] <= 0) * (_mask(v <= 0) % (2**31 - 1)),
}  # fmt: skip


@pytest.mark.parametrize("width", [32, 64])
def test_lanes_exchange_values(width):
    start = "int v = a[t], PRIME = ~0u / 2; auto ALL = decltype(__activemask())(-1), EIGHT = (ALL & 255) << (t & -8);"
    bodies = [f"{start} out[t] = {expression};" for expression in LANES]
    for which, (expression, expected) in enumerate(LANES.items()):
        findings, _, out = launch(bodies, which, 1, width, VALUES, width, seed=which)
        assert (findings, out[:width].tolist()) == ((), [expected(t, VALUES[:width]) for t in range(width)]), expression


def test_a_mask_of_32_bits_names_half_of_64_lanes():
    (finding,), *_ = launch(["out[t] = __shfl_xor_sync(0xffffffff, t, 1);"], 0, 1, 64, width=64)
    assert (finding.reason, finding.count) == ("the mask 0xffffffff leaves out the lane that passes it", 32)


def _halves(values, dtype):
    return np.asarray(values, dtype).view("int32")


FIRST = VALUES[:64]
RESULTS = {
    "out[t] = __syncthreads_count(a[t] > 0);": [(FIRST > 0).sum()] * 64,
    "if (t < 50) out[t] = __syncthreads_and(t < 50) + 2 * __syncthreads_or(t == 49);": [3] * 50,
    "out[t] = 1 + __syncthreads_and(t != 7) + __syncthreads_or(t == 64);": [1] * 64,
    'out[t] = GIVES("{ .reg .pred p; setp.gt.s32 p, %2, 0; bar.red.popc.u32 %0, %1, 32, !p; }",'
    '"r"(t / 32), "r"(a[t]));': np.repeat((FIRST <= 0).reshape(2, 32).sum(1), 32),
    'if (t % 32 > 4) out[t] = GIVES("{ .reg .pred p; elect.sync %0|p, -32; @p add.s32 %0, %0, 10; }");': (
        [0] * 5 + [15] + [5] * 26
    ),
    "atomicAdd(out, a[t]); atomicMin(out + 1, a[t]); atomicMax((unsigned*)out + 2, a[t]); atomicXor(out + 3, a[t]);": [
        FIRST.sum(), FIRST.min(), FIRST.view("uint32").max().view("int32"), np.bitwise_xor.reduce(FIRST),
    ],
    "atomicInc((unsigned*)out, 9); atomicDec((unsigned*)out + 1, 9); atomicOr(out + 2, 1 << t % 9);": [4, 6, 511],
    "int old = atomicCAS(out, t, t + 1); if (t == 9) out[1] = old + atomicCAS(out + 2, 1, 5);": [64, 9, 0],
    "atomicAdd((double*)out, a[t] / 4.0); atomicAdd((float*)out + 2, 0.5f);": [
        *_halves([FIRST.sum() / 4], "float64"), *_halves([32], "float32"),
    ],
    'PTX("red.add.noftz.f16x2 [%0], %1;", "l"(out), "r"(0x40003c00));': _halves([64, 128], "float16"),
    'PTX("red.add.v2.f32 [%0], {%1, %2};", "l"(out), "f"(1.0f), "f"(2.0f));': _halves([64, 128], "float32"),
    "if (!t) *s = 0; SYNC float tiny = __int_as_float(1);"
    "atomicAdd((float*)out, tiny); atomicAdd((float*)s, tiny); SYNC if (!t) out[1] = *s;": [0, 64],
    'if (t < 17) { PTX("cp.async.cg.shared.global [%0], [%1], 16, %2;", SHARED(s + 4 * t), "l"(a), "r"(t));'
    'PTX("cp.async.wait_all;"); for (int n = 4 * t; n < 4 * t + 4; n++) out[n] = s[n]; }': (
        np.concatenate([VALUES[:4].view("uint8") * (np.arange(16) < taken) for taken in range(17)]).view("int32")
    ),
    'PTX("{ .reg .pred p; setp.lt.s32 p, %2, 0; cp.async.ca.shared.global [%0], [%1], 4, p; }", SHARED(s + t),'
    '"l"(a + t), "r"(a[t])); COMMIT WAIT(0) out[t] = s[t];': np.maximum(FIRST, 0),
    'INIT(70) out[t] = GIVES("{ .reg .b64 r; mbarrier.arrive.noComplete.shared.b64 r, [%1], 1;"'
    '"mbarrier.pending_count.b64 %0, r; }", SHARED(&bar));': range(70, 6, -1),
}  # fmt: skip


@pytest.mark.parametrize("which", range(len(RESULTS)))
def test_barriers_atomics_and_copies_give_their_results(which):
    findings, _, out = launch(RESULTS, which, 1, 64, VALUES)
    expected = list(list(RESULTS.values())[which])
    assert (findings, out[: len(expected)].tolist()) == ((), expected)


@pytest.mark.parametrize(
    ("instruction", "feature"),
    [
        ("barrier.cluster.arrive", "clusters"),
        ("mapa.shared::cluster.u32 r, r, 1", "clusters"),
        ("cp.async.bulk.commit_group", "TMA"),
        ("wgmma.fence.sync.aligned", "wgmma"),
    ],
)
def test_what_is_not_run_is_refused_by_name(instruction, feature):
    text = f".version 8.0\n.target sm_90a\n.address_size 64\n.entry k() {{ .reg .b32 r; {instruction}; ret; }}"
    with pytest.raises(NotCheckable, match=f"does not run .*{feature}"):
        run(Source(text.encode(), "k", "k", is_ptx=True), Launch((1,), (1,), {}, 32))


def test_a_kernel_that_asks_for_clusters_is_refused():
    text = ".version 8.0\n.target sm_90\n.address_size 64\n.entry k() .explicitcluster .reqnctapercluster 2, 1 { ret; }"
    with pytest.raises(NotCheckable, match="does not run clusters"):
        run(Source(text.encode(), "k", "k", is_ptx=True), Launch((2,), (1,), {}, 32))
