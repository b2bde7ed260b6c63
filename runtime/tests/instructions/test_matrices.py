"""Tensor cores: each product and each way to move a matrix, against NumPy."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import NotCheckable, checking
from runtime.tests.instructions.forms import kernel, spellings, width_of
from runtime.tests.instructions.of_matrices import FLOATS, MMA, WMMA, encoded, fragments

ROOM = 4096
"""Bytes for each matrix."""


def registers(letter, count, type="b32"):
    """Their declaration, and their list."""
    return f".reg .{type} {letter}<{count}>;", "{" + ", ".join(f"{letter}{n}" for n in range(count)) + "}"


def word_of(type):
    return ("f64", 8) if type == "f64" else ("b32", 4)


def chosen(cuda, products, is_full):
    """Short of all, one for each shape with each factor and sum, and for each pair of layouts and option with those."""
    found = {}
    for each in filter(lambda each: cuda.can_run(each.architecture), products):
        size = width_of(each.types[1])
        found.setdefault((each.shape, size), each)
        found.setdefault((each.types, each.option), each)
        found.setdefault((each.layouts, size), each)
        found.setdefault(each if is_full else None, each)
    return list(dict.fromkeys(found.values()))


def run_products(cuda, products, case):
    """`case` gives a product's PTX, and the bytes of its A, B and C and of the D that they must give. Each of two
    blocks has matrices of its own, at `ins` and `outs`."""
    inputs, wanted = np.zeros((2, len(products), 3, ROOM), "uint8"), np.zeros((2, len(products), ROOM), "uint8")
    lines = [f"mad.wide.u32 ins, block, {inputs[0].size}, ins; mad.wide.u32 outs, block, {wanted[0].size}, outs;"]
    for n, product in enumerate(products):
        for block in (0, 1):
            code, parts = case(product, product.matrices(has_edges=block))
            for into, part in zip((wanted[block, n], *inputs[block, n]), parts, strict=True):
                into[: part.size] = part.ravel()
        lines.append(f"{{ {code} }}\nadd.u64 ins, ins, {3 * ROOM}; add.u64 outs, outs, {ROOM};")
    text = kernel("\n".join(lines), max(each.architecture for each in products))
    found = cuda.run(text, 2, inputs, np.zeros_like(wanted))
    for n, product in enumerate(products):
        dtype = FLOATS.get(product.types[0], "int32")
        np.testing.assert_array_equal(found[:, n].view(dtype), wanted[:, n].view(dtype), str(product))


def with_mma(product, matrices):
    parts = [encoded(fragments(product, n, matrices[n]), type) for n, type in enumerate(product.types)]
    lines, lists, stores = [".reg .b64 at;"], [], []
    for n, (letter, type, part) in enumerate(zip("dabc", product.types, parts, strict=True)):
        word, size = word_of(type)
        declaration, listed = registers(letter, count := part.shape[1] // size, word)
        own = f"mad.wide.u32 at, lane, {part.shape[1]}, {'ins' if n else 'outs'};"
        lists.append(listed)
        if n:
            lines += [
                declaration,
                own,
                *(f"ld.{word} {letter}{i}, [at+{(n - 1) * ROOM + i * size}];" for i in range(count)),
            ]
        else:
            lines.append(declaration)
            stores = [own, *(f"st.{word} [at+{i * size}], d{i};" for i in range(count))]
    opcode = ".".join(
        filter(None, ("mma.sync.aligned", product.shape, *product.layouts, *product.types, product.option))
    )
    return "\n".join([*lines, f"{opcode} {', '.join(lists)};", *stores]), parts


def with_wmma(product, matrices):
    """C has the layout of A, and D that of B. D's stride is left to its default, and the others have gaps."""
    layouts, lines, lists, parts, last = (product.layouts[1], *product.layouts, product.layouts[0]), [], [], [], ""
    for n, (letter, type, layout) in enumerate(zip("dabc", product.types, layouts, strict=True)):
        stored = matrices[n][0] if layout == "row" else matrices[n][0].T
        word, size = word_of(type)
        count = 8 if type == "f16" and letter in "ab" else stored.size * width_of(type) // (256 * size)
        declaration, listed = registers(letter, count, word)
        suffix = f"{letter}.sync.aligned.{layout}.{product.shape}{'.global' * (n % 2)}.{type}"
        lines.append(declaration)
        lists.append(listed)
        if n:
            unit = 256 // width_of(type)
            stored = np.pad(stored, [(0, 0), (0, unit - stored.shape[1] % unit)], constant_values=1)
            lines.append(f"wmma.load.{suffix} {listed}, [ins+{(n - 1) * ROOM}], {stored.shape[1]};")
        else:
            last = f"wmma.store.{suffix} [outs], {listed};"
        parts.append(encoded(stored, type))
    types = product.types[::3] if product.types[1] == "f16" else product.types
    before, after = (product.option, "") if "popc" in product.option else ("", product.option)
    opcode = ".".join(
        filter(None, ("wmma.mma", before, "sync.aligned", *product.layouts, product.shape, *types, after))
    )
    return "\n".join([*lines, f"{opcode} {', '.join(lists)};", last]), parts


def test_mma_has_the_manuals_layouts(cuda, is_full):
    run_products(cuda, chosen(cuda, MMA, is_full), with_mma)


def test_wmma_loads_multiplies_and_stores(cuda, is_full):
    run_products(cuda, chosen(cuda, WMMA, is_full), with_wmma)


def test_a_product_of_doubles_rounds_as_it_is_told(cuda):
    if not cuda.can_run(80):
        pytest.skip("this GPU has no such product")
    one, small = "0d3FF0000000000000", "0d3C30000000000000"
    lines = [
        f"mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64.{mode} {{d0, d1}}, {{{one}}}, {{{small}}}, {{{one}, -1.0}};"
        f"st.v2.f64 [outs+{16 * n}], {{d0, d1}};".replace("st.", "@first st.")
        for n, mode in enumerate(("rn", "rz", "rp", "rm"))
    ]
    text = kernel(".reg .f64 d<2>; .reg .pred first; setp.eq.u32 first, lane, 0;" + "\n".join(lines), 80)
    found = cuda.run(text, 1, np.zeros(1), np.zeros((4, 2)))
    up = 2.0**-53  # Each of the four steps moves by one place.
    assert found.tolist() == [[1, -1], [1, -1 + 4 * up], [1 + 8 * up, -1 + 4 * up], [1, -1]]


TILES = ".shared .align 16 .b8 tiles[1024];"
ROWS = ".reg .b64 row; .reg .b32 r<8>; mov.u64 row, tiles; mul.lo.u32 word, lane, 5; and.b32 word, word, 31;"
ROWS += "mad.wide.u32 row, word, 16, row; mad.wide.u32 in, word, 16, ins; mad.wide.u32 out, lane, 16, outs;"
ALL = "{r0, r1, r2, r3}"


def move_tiles(cuda, body, architecture):
    """Lane n gives the address of row 5n, modulo 32. Gives the rows as the lanes name them, and the 16 bytes of each
    lane after each of the six forms."""
    forms, rows = spellings("1 2 4", "- .trans"), np.arange(256, dtype="uint16").reshape(32, 8) * 251
    lines = [f"{ROWS} ld.v4.b32 {{r4, r5, r6, r7}}, [in];"]
    for n, (count, *turned) in enumerate(forms):
        code = body(f"sync.aligned.m8n8.x{count}{''.join(turned)}.shared.b16", registers("r", int(count))[1])
        lines.append(f"{code} st.v4.b32 [out+{512 * n}], {ALL}; bar.warp.sync -1;")
    found = cuda.run(kernel("\n".join(lines), architecture, TILES), 1, rows, np.zeros((6, 32, 8), "uint16"))
    return rows[np.arange(32) * 5 % 32], zip(
        [(int(count), bool(turned)) for count, *turned in forms], found, strict=True
    )


def in_lanes(tiles):
    """Lanes 4g to 4g + 3 have row g of each tile."""
    return tiles.reshape(-1, 32, 2).transpose(1, 0, 2).reshape(32, -1)


def test_ldmatrix(cuda):
    fill = "st.shared.v4.b32 [row], {r4, r5, r6, r7}; bar.warp.sync -1; mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r3, 0;"
    rows, results = move_tiles(cuda, lambda suffix, listed: f"{fill} ldmatrix.{suffix} {listed}, [row];", 75)
    for (count, is_turned), found in results:
        tiles = rows.reshape(4, 8, 8)[:count]
        np.testing.assert_array_equal(found[:, : 2 * count], in_lanes(tiles.transpose(0, 2, 1) if is_turned else tiles))


def test_stmatrix(cuda):
    if not cuda.can_run(90):
        pytest.skip("this GPU has no stmatrix")
    before = f"ld.v4.b32 {ALL}, [in]; st.shared.v4.b32 [row], {{0, 0, 0, 0}}; bar.warp.sync -1;"
    after = f"bar.warp.sync -1; ld.shared.v4.b32 {ALL}, [row];"
    given, results = move_tiles(cuda, lambda suffix, listed: f"{before} stmatrix.{suffix} [row], {listed}; {after}", 90)
    for (count, is_turned), found in results:
        tiles = found.reshape(4, 8, 8)[:count]
        np.testing.assert_array_equal(in_lanes(tiles.transpose(0, 2, 1) if is_turned else tiles), given[:, : 2 * count])
        assert not found[8 * count :].any()


def test_movmatrix(cuda):
    tile = np.arange(64, dtype="uint16").reshape(8, 8) * 1021
    body = "mad.wide.u32 in, lane, 4, ins; mad.wide.u32 out, lane, 4, outs; ld.b32 word, [in];"
    body += "movmatrix.sync.aligned.m8n8.trans.b16 word, word; st.b32 [out], word;"
    np.testing.assert_array_equal(cuda.run(kernel(body, 75), 1, tile, np.zeros_like(tile)), tile.T)


EIGHT, PAIR = registers("r", 8)[1], "{r0, r1}"
LOAD_A, STORE = "wmma.load.a.sync.aligned.row.m16n16k16.f16", "wmma.store.d.sync.aligned.row.m16n16k16.f32"
LOAD_C, TILE = "wmma.load.c.sync.aligned.row.m16n16k16.f32", "ldmatrix.sync.aligned.m8n8.x1"
FILL = "st.shared.v4.b32 [row], {1, 2, 3, 4};"
PRODUCT = f"mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {PAIR}, {{lane, lane}}, {{word}}, {{lane, lane}};"
PRODUCT += "st.b32 [out], r0;"
NEXT_ROW = "mov.u64 in, tiles+16; mad.wide.u32 in, lane, 16, in;"
MISUSES = {
    "a stride of 16 bytes more": (f"{LOAD_A} {EIGHT}, [ins+32], 24;", None),
    "a stride of 8 bytes more": (f"{LOAD_A} {EIGHT}, [ins], 20;", "misaligned"),
    "halves at 16 bytes": (f"{LOAD_A} {EIGHT}, [ins+16], 16;", "misaligned"),
    "bytes at 16 bytes": (f"wmma.load.a.sync.aligned.row.m16n16k16.u8 {PAIR}, [ins+16], 32;", None),
    "one row for all": (f"{LOAD_C} {EIGHT}, [ins], 0;", None),
    "a store at 16 bytes": (f"{LOAD_C} {EIGHT}, [ins]; {STORE} [outs+16], {EIGHT};", "misaligned"),
    "a store whose rows overlap": (f"{LOAD_C} {EIGHT}, [ins]; {STORE} [outs], {EIGHT}, 8;", "race"),
    "a last row past the end": (f"{LOAD_C} {EIGHT}, [ins+1056];", "out_of_bounds"),
    "an address for each lane": (f"mad.wide.u32 in, lane, 32, ins; {LOAD_A} {EIGHT}, [in];", "undefined"),
    "rows after a barrier": (f"{FILL} bar.warp.sync -1; {TILE}.shared.b16 {{r0}}, [row+16];", None),
    "rows with no barrier": (f"{FILL} {TILE}.shared.b16 {{r0}}, [row+32];", "race"),
    "rows at 8 bytes": (f"{FILL} bar.warp.sync -1; {TILE}.shared.b16 {{r0}}, [row+8];", "misaligned"),
    "rows that nobody wrote": (f"{TILE}.shared.b16 {{r0}}, [row];", "uninitialized"),
    "rows in global memory": (f"{TILE}.b16 {{r0}}, [in];", "undefined"),
    "a product in all lanes": (PRODUCT, None),
    "a factor that one lane did not set": (f"@p mov.b32 r5, 1; {PRODUCT.replace('word', 'r5')}", "uninitialized"),
    "a product that one lane skips": (f"@!p bra END; {PRODUCT} END:", "divergent_barrier"),
}


@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_is_found(cuda, misuse):
    body, kind = MISUSES[misuse]
    text = kernel(f"{ROWS} .reg .pred p; setp.ne.u32 p, lane, 9; {body}", 80, TILES)
    found = {each.kind for each in cw.check(cuda.load(text).bind(1, 32), np.zeros(256), np.zeros(256)).findings}
    assert kind in found if kind else not found


def test_lanes_that_rely_on_meeting_get_a_gpus_result(cuda, emulator):
    """Each lane reads the next one's row, with no barrier before or after. That is a race, which is let pass here."""
    body = f"{ROWS} st.shared.v4.b32 [row], {{word, word, word, word}}; {NEXT_ROW} {TILE}.shared.b16 {{r0}}, [in];"
    body += f"{FILL} mad.wide.u32 out, lane, 4, outs; st.b32 [out], r0;"
    with checking(False):
        found = cuda.run(kernel(body, 80, TILES), 1, np.zeros(1), np.zeros(32, "int32"))
    assert found.tolist() == [lane // 4 + 1 for lane in range(32)]


@pytest.mark.parametrize(
    "opcode",
    ["mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8"],
)
def test_what_cannot_be_run_is_refused_by_name(cuda, opcode):
    with pytest.raises(NotCheckable, match=opcode):
        cw.check(cuda.load(kernel(f"{opcode} {{word}}, {{word}};", 80)).bind(1, 32), np.zeros(1), np.zeros(1))


def test_wmma_from_cuda_with_a_loop_over_the_elements(tmp_path):
    (path := tmp_path / "k.cu").write_text("""#include <mma.h>
    using namespace nvcuda::wmma;
    __global__ void k(const half* a, const half* b, float* d) {
        fragment<matrix_a, 16, 16, 16, half, row_major> x;
        fragment<matrix_b, 16, 16, 16, half, col_major> y;
        fragment<accumulator, 16, 16, 16, float> sum;
        fill_fragment(sum, 1);
        for (int k = 0; k < 32; k += 16) {
            load_matrix_sync(x, a + k, 32), load_matrix_sync(y, b + k, 32);
            for (int i = 0; i < x.num_elements; i++) x.x[i] += half(2);
            mma_sync(sum, x, y, sum);
        }
        for (int i = 0; i < sum.num_elements; i++) sum.x[i] *= 3;
        store_matrix_sync(d, sum, 16, mem_row_major);
    }""")
    a, b = np.random.default_rng(0).integers(-4, 5, (2, 16, 32)).astype("float16")
    arrays = [cw.nd.array(each, cw.device("cuda")) for each in (a, b, np.zeros((16, 16), "float32"))]
    cw.load_kernel(path)(1, 32, *arrays)
    np.testing.assert_array_equal(arrays[2].numpy(), 3 * (1 + (a.astype("float64") + 2) @ b.T))
