import crosswarp as cw
from crosswarp import tir
from crosswarp.backends import Instruction
from crosswarp.tir.accesses import buffers_read, buffers_written, own_accesses


def arguments(names):
    ib = tir.ir_builder.create()
    return ib, [ib.argument(name, (8,), "int32") for name in names]


def touched(stmt):
    return ["".join(sorted(buffer.name for buffer in find(stmt))) for find in (buffers_read, buffers_written)]


def test_reads_count_in_indices_conditions_and_extents():
    ib, (a, b, c, d, e) = arguments("abcde")
    with ib.for_range(0, a[0]), ib.if_scope(b[0] > 0):
        c[d[0]] = tir.if_then_else(b[1] > 0, e[0], 0)
    assert touched(ib.get()) == ["abde", "c"]


def test_an_instruction_may_touch_any_element_of_its_windows():
    _, (a, b) = arguments("ab")
    instruction = Instruction("add", (a.window(4),), (b.window(4),))
    assert touched(instruction) == ["ab", "a"]
    assert [access.indices for access in own_accesses(instruction) if access.writes] == [None]


def test_a_library_call_touches_its_operands():
    _, (a, b) = arguments("ab")
    assert touched(tir.call_library("cublas.matmul", [a], [b])) == ["a", "b"]


def test_a_launch_touches_its_arguments_and_not_its_own_memory():
    ib, (a, b) = arguments("ab")
    tx = ib.thread("threadIdx.x", 8)
    tile = ib.allocate("int32", (8,), "tile", scope="shared")
    tile[tx] = a[tx]
    b[tx] = tile[7 - tx]
    assert touched(cw.lower(ib.function(), target="cuda").body) == ["a", "b"]
