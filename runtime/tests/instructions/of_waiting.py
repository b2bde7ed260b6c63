"""Barriers, fences, asynchronous copies and hints, each in a right use. A block is one warp.

The tests of the memory model show what they order. Here it is the values that they give, or let through.
"""

from functools import partial

from runtime.tests.instructions.forms import BLOCK, Form, spellings
from runtime.tests.instructions.of_memory import in_space

_NEIGHBOUR = ".reg .b32 t; .reg .b64 other; xor.b32 t, lane, 1; mov.u64 other, near; mad.wide.u32 other, t, 32, other;"
_FAR = f".reg .b64 source; mov.u64 source, far; mad.lo.u32 word, block, {BLOCK}, lane; "
_FAR += "mad.wide.u32 source, word, 32, source;"
_BARRIER = ".shared .align 8 .b64 gate; .reg .b64 state; .reg .pred first, done; setp.eq.u32 first, lane, 0;"
_HINTS = {
    75: "membar.cta | membar.gl | membar.sys | fence.sc.cta | fence.acq_rel.gpu | fence.acq_rel.sys | "
    "membar.proxy.alias | fence.proxy.alias | nanosleep.u32 1 | pmevent 1 | "
    "prefetch.global.L2 [at] | prefetchu.L1 [ins]",
    80: "applypriority.global.L2::evict_normal [far], 128 | createpolicy.fractional.L2::evict_last.b64 policy, 1.0",
    90: "fence.mbarrier_init.release.cluster | fence.proxy.async | griddepcontrol.wait | "
    "griddepcontrol.launch_dependents",
}


def _passing(name, code, architecture=75):
    """Each lane gives its value to its neighbour, and `code` makes that safe."""
    code = f"{_NEIGHBOUR} st.shared.u32 [at], a0; {code} ld.shared.u32 d0, [other]; bar.warp.sync -1;"
    plain = in_space("shared", name, code, "u32", "u32", None, architecture)
    return plain._replace(reference=lambda rows: [rows[lane ^ 1][0] for lane in range(32)], is_of_warp=True)


def _gate(count, arrival, wait):
    """The barrier is made for `count` arrivals."""
    start = f"{_BARRIER} @first mbarrier.init.shared.b64 [gate], {count}; bar.warp.sync -1;"
    return f"{start} {arrival} AGAIN: {wait}; @!done bra AGAIN;"


_DONE = "bar.warp.sync -1; @first mbarrier.inval.shared.b64 [gate];"
_ARRIVE, _WAIT = "mbarrier.arrive.shared.b64 state, [gate];", "mbarrier.test_wait.shared.b64 done, [gate], state"


def _copied(size, length, value):
    """Bytes past the length become zeros, and those past the size stay as they were."""
    found = (value.to_bytes(8, "little") * 2)[:length] + bytes(size - length) + b"\xff" * (16 - size)
    return [int.from_bytes(found[at : at + 8], "little") for at in (0, 8)]


def _copy(kind, size, length, wait):
    code = f"{_FAR} st.global.v2.b64 [source], {{a0, a0}}; st.shared.v2.b64 [at], {{-1, -1}};"
    code += f"cp.async.{kind}.shared.global [at], [source], {size}{f', {length}' * (length < size)}; {wait}"
    code += "ld.shared.v2.b64 {d0, d1}, [at];" + _DONE * ("mbarrier" in wait)
    reference = partial(_copied, size, length)
    return in_space("shared", f"cp.async.{kind} {size} {length}", code, "b64 b64", "b64", reference, 80)


_VOTES = {"mov.pred p, a0": bool, "setp.lt.u32 p, lane, 32": lambda _: True, "setp.ge.u32 p, lane, 32": lambda _: False}


def _counted(function, vote, rows):
    return [function(not vote(value) for (value,) in rows)] * 32


def waiting():
    yield _passing("bar.warp.sync", "bar.warp.sync -1;")
    for name in ("bar", "bar.cta", "barrier", "barrier.cta"):
        yield _passing(f"{name}.sync", f"{name}.sync 0;")
        yield _passing(f"{name}.arrive", f"{name}.arrive 1, 32; {name}.sync 2, 32;")
        for how, result, function in (("popc", "u32", sum), ("and", "pred", all), ("or", "pred", any)):
            opcode = f"{name}.red.{how}.{result}"
            for code, vote in _VOTES.items():
                code = f".reg .pred p; {code}; {opcode} d0, 0, !p;"
                yield Form(opcode, code, (result,), ("pred",), partial(_counted, function, vote), is_of_warp=True)
    yield Form("activemask.b32", "bar.warp.sync -1; activemask.b32 d0;", ("b32",), ("pred",), lambda _: -1)
    for architecture, hints in _HINTS.items():
        for hint in hints.split(" | "):
            code = f".reg .b64 policy; st.global.u32 [at], a0; {hint}; ld.global.u32 d0, [at];"
            yield in_space("global", hint.split()[0], code, "u32", "u32", lambda a: a, architecture)
    for kind, size in [*spellings("ca", "4 8 16"), ("cg", "16")]:
        yield _copy(kind, int(size), int(size), "cp.async.wait_all;")
        for length in (0, 3, int(size) - 2):
            yield _copy(kind, int(size), length, "cp.async.commit_group; cp.async.commit_group; cp.async.wait_group 1;")
    yield _copy("ca", 16, 9, _gate(32, f"cp.async.mbarrier.arrive.shared.b64 [gate]; {_ARRIVE}", _WAIT))
    yield _passing("mbarrier.arrive", _gate(32, _ARRIVE, _WAIT) + _DONE, 80)
    yield _passing("mbarrier.arrive_drop", _gate(32, _ARRIVE.replace("arrive", "arrive_drop"), _WAIT) + _DONE, 80)
    bytes = "mbarrier.expect_tx.shared.b64 [gate], 16; mbarrier.complete_tx.shared.b64 [gate], 16;"
    parity = "mbarrier.try_wait.parity.shared.b64 done, [gate], 0"
    yield _passing("mbarrier.try_wait.parity", _gate(32, bytes + _ARRIVE, parity) + _DONE, 90)
    code = ".reg .b64 state; mbarrier.init.shared.b64 [at], 9; mbarrier.arrive.noComplete.shared.b64 state, [at], 2;"
    code += "mbarrier.arrive.noComplete.shared.b64 state, [at], 3; mbarrier.pending_count.b64 d0, state;"
    yield in_space(
        "shared", "mbarrier.pending_count", f"{code} mbarrier.inval.shared.b64 [at];", "u32", "pred", lambda _: 7, 80
    )
