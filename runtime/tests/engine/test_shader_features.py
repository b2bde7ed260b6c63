"""What the engine computes for the features of shaders, against NumPy. No device takes part."""

import numpy as np
import pytest

import crosswarp as cw
from crosswarp.checker import shader_arguments, shader_source
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Launch, Memory, View
from crosswarp.engine.run import run
from crosswarp.frontends import slang, wgsl

SUBGROUPS = [f"KHR_shader_subgroup_{name}" for name in ("vote", "arithmetic", "ballot", "clustered", "quad")]
SUBGROUPS += ["KHR_shader_subgroup_shuffle", "KHR_shader_subgroup_shuffle_relative"]
THREADS = 128


@pytest.fixture
def shader(tmp_path):
    """Loads GLSL that has a buffer for each of `buffers`. Its block is free along x, and `t` is the thread."""

    def load(buffers, body, *extensions, before="", **options):
        lines = ["#version 450"]
        for name in ("EXT_shader_explicit_arithmetic_types", "KHR_memory_scope_semantics", *extensions):
            lines.append(f"#extension GL_{name} : require")
        lines += ["layout(local_size_x_id = 0) in;"]
        lines += [f"layout(binding = {i}) buffer B{i} {{ {each}[]; }};" for i, each in enumerate(buffers)]
        lines += [before, "void main() { uint t = gl_LocalInvocationID.x;", body, "}"]
        (tmp_path / "k.comp").write_text("\n".join(lines))
        try:
            return cw.load_kernel(tmp_path / "k.comp", **options)
        except cw.CompileError as error:
            if "extension not supported" in str(error):
                pytest.skip("needs a newer glslang, which `scripts/run --with shaders` installs")
            raise

    return load


def launch(kernel, threads, *args, width=8, blocks=1):
    """The findings, and the arrays as they are afterwards."""
    (compiled,) = kernel.bind(blocks, threads).kernels
    given = list(zip(compiled.signature.parameters, args, strict=True))
    arrays = [(each.name, arg) for each, arg in given if each.role == "array"]
    views = [View(name, Memory(np.frombuffer(a.tobytes(), "uint8")), 0, a.nbytes, a.itemsize) for name, a in arrays]
    scalars = [each.dtype.numpy.type(arg) for each, arg in given if each.role == "scalar"]
    arguments = shader_arguments.arguments(compiled, views, scalars, [a.shape for _, a in arrays])
    outcome = run(shader_source.source(compiled), Launch((blocks, 1, 1), compiled.block, arguments, width, seed=2))
    after = [view.memory.data.view(a.dtype).reshape(a.shape) for view, (_, a) in zip(views, arrays, strict=True)]
    return outcome.findings, after


def computed(*args, **options):
    findings, after = launch(*args, **options)
    assert not findings, findings[0]
    return after


def kinds(*args, **options):
    return {finding.kind for finding in launch(*args, **options)[0]}


def numbers(shape, dtype, low=-9, high=10, seed=0):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def stores(expressions, cast):
    return "\n".join(f"o[{i * THREADS} + t] = {cast}({each});" for i, each in enumerate(expressions))


def assert_rows(table, rows, expected, where=slice(None)):
    for expression, row, wanted in zip(table, rows, expected, strict=True):
        assert row[where].tolist() == np.asarray(wanted).astype(row.dtype).ravel()[where].tolist(), expression


# --- Subgroups ---

# By GLSL's name: NumPy's, the operand's type, and the identity.
COMBINERS = [
    ("Add", np.add, "int32", 0),
    ("Add", np.add, "float32", 0),
    ("Add", np.add, "int64", 0),
    ("Add", np.add, "int8", 0),
    ("Mul", np.multiply, "int32", 1),
    ("Min", np.minimum, "int32", 2**31 - 1),
    ("Min", np.minimum, "uint32", 2**32 - 1),
    ("Min", np.minimum, "float32", np.inf),
    ("Max", np.maximum, "int16", -(2**15)),
    ("Max", np.maximum, "uint32", 0),
    ("Max", np.maximum, "float16", -np.inf),
    ("And", np.bitwise_and, "int32", -1),
    ("Or", np.bitwise_or, "int32", 0),
    ("Xor", np.bitwise_xor, "int32", 0),
]
EXTENDED = [f"EXT_shader_subgroup_extended_types_{name}" for name in ("int8", "int16", "int64", "float16")]


@pytest.mark.parametrize("width", [1, 4, 32, 128])
def test_reductions_and_scans_combine_the_active_lanes(shader, width):
    forms = ("", "Inclusive", "Exclusive")
    table = [f"subgroup{form}{name}({kind}_t(a[t]))" for name, _, kind, _ in COMBINERS for form in forms]
    body = f"if (t % 5 != 1) {{ {stores(table, 'double')} }}"
    a, active = numbers(THREADS, "int32") | 1, np.arange(THREADS) % 5 != 1
    kernel = shader(["int a", "double o"], body, *SUBGROUPS, *EXTENDED)
    _, rows = computed(kernel, THREADS, a, np.zeros((len(table), THREADS)), width=width)
    expected = []
    for _, combine, kind, identity in COMBINERS:
        lanes = np.where(active, a.astype(kind), identity).astype(kind).reshape(-1, width)
        scan = combine.accumulate(lanes, axis=1, dtype=kind)
        expected += [scan[:, -1].repeat(width), scan, np.insert(scan[:, :-1], 0, identity, axis=1)]
    assert_rows(table, rows, expected, active)


@pytest.mark.parametrize("width", [4, 16, 64, 128])
def test_votes_ballots_and_shuffles(shader, width):
    a = numbers(THREADS, "int32", 0, 40)
    a[:width] = 7
    x, lane = a.reshape(-1, width), np.arange(THREADS).reshape(-1, width) % width
    odd, each = x % 2 == 1, lambda per_subgroup: np.repeat(per_subgroup, width)

    def of_lane(source):
        return np.take_along_axis(x, source % width, axis=1)

    def word(index, bits):
        return each((bits[:, 32 * index : 32 * index + 32] << np.arange(32)[: max(0, width - 32 * index)]).sum(axis=1))

    table = {
        "gl_SubgroupID * 1000 + gl_NumSubgroups": np.arange(THREADS) // width * 1000 + THREADS // width,
        "subgroupElect()": lane == 0,
        "subgroupAll(odd)": each(odd.all(axis=1)),
        "subgroupAny(x == 3)": each((x == 3).any(axis=1)),
        "subgroupAllEqual(vec2(1, x))": each((x == x[:, :1]).all(axis=1)),
        "subgroupAnd(odd)": each(odd.all(axis=1)),
        "subgroupInclusiveOr(x < 5)": np.logical_or.accumulate(x < 5, axis=1),
        "subgroupXor(odd)": each(odd.sum(axis=1) % 2),
        "subgroupMul(odd ? -1.0 : 1.0)": each(np.where(odd, -1, 1).prod(axis=1)),
        "subgroupBroadcast(x, 3)": each(x[:, 3]),
        "subgroupBroadcastFirst(ivec2(0, x)).y": each(x[:, 0]),
        "lane < 2 ? 0 : subgroupBroadcastFirst(x)": np.where(lane < 2, 0, x[:, 2:3]),
        **{f"ballot[{index}]": word(index, odd) for index in range(4)},
        "subgroupInverseBallot(ballot)": odd,
        "subgroupBallotBitExtract(ballot, last - lane)": odd[:, ::-1],
        "subgroupBallotBitCount(ballot)": each(odd.sum(axis=1)),
        "subgroupBallotBitCount(uvec4(~0u))": each([width] * len(x)),
        "subgroupBallotInclusiveBitCount(ballot)": odd.cumsum(axis=1),
        "subgroupBallotExclusiveBitCount(ballot)": odd.cumsum(axis=1) - odd,
        "subgroupBallotFindLSB(gl_SubgroupGeMask)": lane,
        "subgroupBallotFindMSB(gl_SubgroupLeMask)": lane,
        "subgroupBallotFindMSB(gl_SubgroupEqMask)": lane,
        "subgroupBallotBitCount(gl_SubgroupLtMask)": lane,
        "subgroupBallotBitCount(gl_SubgroupGtMask)": width - 1 - lane,
        "subgroupShuffle(x, (5 * lane + 1) & last)": of_lane(5 * lane + 1),
        "subgroupShuffleXor(double(x), 3)": of_lane(lane ^ 3),
        "mix(subgroupShuffleUp(x, 2), 0, lane < 2)": np.where(lane < 2, 0, of_lane(lane - 2)),
        "mix(subgroupShuffleDown(x, 1), 0, lane == last)": np.where(lane == width - 1, 0, of_lane(lane + 1)),
        "subgroupClusteredAdd(x, 4)": x.reshape(-1, 4).sum(axis=1).repeat(4),
        "subgroupClusteredMax(x, 2)": x.reshape(-1, 2).max(axis=1).repeat(2),
        "subgroupQuadBroadcast(x, 2)": of_lane(lane & ~3 | 2),
        "subgroupQuadSwapHorizontal(x)": of_lane(lane ^ 1),
        "subgroupQuadSwapVertical(x)": of_lane(lane ^ 2),
        "subgroupQuadSwapDiagonal(x)": of_lane(lane ^ 3),
    }
    start = """int x = a[t]; bool odd = x % 2 == 1; uvec4 ballot = subgroupBallot(odd);
    uint lane = gl_SubgroupInvocationID, last = gl_SubgroupSize - 1;"""
    kernel = shader(["int a", "double o"], start + stores(table, "double"), *SUBGROUPS)
    _, rows = computed(kernel, THREADS, a, np.zeros((len(table), THREADS)), width=width)
    assert_rows(table, rows, table.values())


def test_rotations(shader):
    body = "o[t] = 100 * subgroupRotate(t, 3) + subgroupClusteredRotate(t, 1, 4);"
    (o,) = computed(shader(["uint o"], body, "KHR_shader_subgroup_rotate"), 16, np.zeros(16, "uint32"))
    t = np.arange(16)
    assert np.array_equal(o, 100 * np.roll(t.reshape(2, 8), -3, 1).ravel() + np.roll(t.reshape(4, 4), -1, 1).ravel())


def test_a_partitioned_reduction_is_not_taken_for_a_scan(shader):
    kernel = shader(["uint o"], "o[t] = subgroupPartitionedAddNV(t, uvec4(255));", "NV_shader_subgroup_partitioned")
    with pytest.raises(NotCheckable, match="partitions"):
        launch(kernel, 8, np.zeros(8, "uint32"))


# --- Atomics and numbers ---


def test_atomics_of_each_type_across_blocks(shader):
    body = """uint g = gl_GlobalInvocationID.x; int x = a[g];
    atomicAdd(i[0], x); atomicMin(i[1], x); atomicMax(i[2], x); atomicAnd(i[3], x | 5); atomicOr(i[4], x & 0x70);
    atomicXor(i[5], x); atomicAdd(i[6], atomicExchange(i[7], x));
    int seen = 1, old;
    while ((old = atomicCompSwap(i[8], seen, seen * (x | 1))) != seen) seen = old;
    atomicMin(u[0], uint64_t(x)); atomicMax(u[1], uint64_t(x)); atomicAdd(u[2], uint64_t(x) << 33);
    atomicAdd(f[0], 0.25 * x); atomicMin(f[1], float(x)); atomicMax(f[2], float(x));"""
    extensions = "EXT_shader_atomic_int64", "EXT_shader_atomic_float", "EXT_shader_atomic_float2"
    kernel = shader(["int a", "int i", "uint64_t u", "float f"], body, *extensions)
    a = numbers(48, "int32", -99, 99)
    first = np.array([0, 0, 0, -1, 0, 0, 0, 0, 1], "int32"), np.array([2**63, 0, 0], "uint64"), np.zeros(3, "float32")
    _, i, u, f = computed(kernel, 16, a, *first, blocks=3)
    bitwise = np.bitwise_and.reduce(a | 5), np.bitwise_or.reduce(a & 0x70), np.bitwise_xor.reduce(a)
    assert i[:6].tolist() == [a.sum(), a.min(), a.max(), *bitwise]
    assert (i[6] + i[7], i[8]) == (a.sum(), (a | 1).prod(dtype="int32"))
    wide = a.astype("uint64")
    assert u.tolist() == [wide.min(), wide.max(), (wide << 33).sum()]
    assert f.tolist() == [a.sum() / 4, a.min(), a.max()]


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "uint16", "int64", "uint64"])
def test_narrow_and_wide_integers_wrap(shader, kind):
    limits = np.iinfo(kind)
    x, y = np.random.default_rng(1).integers(limits.min, limits.max, (2, THREADS), kind, endpoint=True)
    y[y == 0] = 3
    quotient = [abs(int(p)) // abs(int(q)) * (-1 if (p < 0) != (q < 0) else 1) for p, q in zip(x, y, strict=True)]
    table = {
        "x + y": x + y,
        "x * y - x": x * y - x,
        "x / y": np.array(quotient, object),
        "(x >> 3) ^ (y << 2)": (x >> 3) ^ (y << 2),
        "max(x, y) & ~min(x, y)": np.maximum(x, y) & ~np.minimum(x, y),
        "x < y": x < y,
        "int8_t(x)": x.astype("int8"),
        "float(x) > float(y)": x.astype("float32") > y.astype("float32"),
    }
    body = f"{kind}_t x = a[t], y = b[t]; {stores(table, f'{kind}_t')}"
    kernel = shader([f"{kind}_t {name}" for name in "abo"], body)
    assert_rows(table, computed(kernel, THREADS, x, y, np.zeros((len(table), THREADS), kind))[2], table.values())


@pytest.mark.parametrize("kind", ["float16", "float64"])
def test_narrow_and_wide_floats_round_each_step(shader, kind):
    x, y = np.random.default_rng(2).uniform(0.1, 30, (2, THREADS)).astype(kind)
    table = {"x * y + x": x * y + x, "x / y - y": x / y - y, "sqrt(x)": np.sqrt(x), "float(x)": x.astype("float32")}
    body = f"{kind}_t x = a[t], y = b[t]; {stores(table, f'{kind}_t')}"
    kernel = shader([f"{kind}_t {name}" for name in "abo"], body)
    assert_rows(table, computed(kernel, THREADS, x, y, np.zeros((len(table), THREADS), kind))[2], table.values())


def test_bfloat16_and_floats_of_eight_and_four_bits(shader):
    body = """o[t] = float(bfloat16_t(a[t]));
    o[16 + t] = float(uintBitsToFloate4m3EXT(uint8_t(8 * t + 3)));
    o[16 + t] += float(uintBitsToFloate5m2EXT(uint8_t(0x3E + t / 16)));
    o[32 + t] = float(bitcastExtractfe2m1EXT(uint8_t(16 * t + 5), 4));
    o[48 + t] = vec2(unpackFloat2xfe2m1EXT(uint8_t(16 * t + 5))).y;"""
    extensions = "EXT_bfloat16", "EXT_float_e4m3", "EXT_float_e5m2", "EXT_float_e2m1"
    a = 256 + np.arange(16, dtype="float32")
    _, o = computed(shader(["float a", "float o"], body, *extensions), 16, a, np.zeros((4, 16), "float32"))
    assert o[0].tolist() == (2 * np.rint(a / 2)).tolist()
    assert o[1].tolist() == [
        1.5 + (1.375 * 2.0 ** (exponent - 7) if exponent else 0.375 / 64) for exponent in range(16)
    ]
    assert o[2].tolist() == o[3].tolist() == [sign * each for sign in (1, -1) for each in (0, 0.5, 1, 1.5, 2, 3, 4, 6)]


def test_integer_dot_products(shader):
    def declared(name, opcode, result, operands):
        head = 'extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6016, 6017, 6018, 6019]'
        return f"spirv_instruction({head}, id = {opcode}) {result} {name}({operands});\n"

    before = declared("s", 4450, "int", "int a, int b, spirv_literal int packed")
    before += declared("u", 4451, "uint", "u8vec4 a, u8vec4 b")
    before += declared("su", 4452, "int", "int a, uint b, spirv_literal int packed")
    before += declared("s_sat", 4453, "int16_t", "i8vec4 a, i8vec4 b, int16_t c")
    before += declared("u_sat", 4454, "uint", "uint a, uint b, uint c, spirv_literal int packed")
    a, b = (numbers((THREADS, 4), "int8", -128, 128, seed) for seed in (0, 1))
    a[0] = b[0] = -128
    (sa, sb), (ua, ub) = np.int64([a, b]), np.int64([a.view("uint8"), b.view("uint8")])
    table = {
        "s(x, y, 0)": (sa * sb).sum(axis=1),
        "u(unpack8(uint(x)), unpack8(uint(y)))": (ua * ub).sum(axis=1),
        "su(x, uint(y), 0)": (sa * ub).sum(axis=1),
        "s_sat(unpack8(x >> 16 << 16), unpack8(y >> 24 << 24), int16_t(30000))": np.minimum(
            sa[:, 3] * sb[:, 3] + 30000, 2**15 - 1
        ),
        "u_sat(uint(x), uint(y), ~0u - 60000, 0)": np.minimum((ua * ub).sum(axis=1) + 2**32 - 60001, 2**32 - 1),
    }
    body = "int x = a[t], y = b[t];" + stores(table, "int64_t")
    kernel = shader(["int a", "int b", "int64_t o"], body, "EXT_spirv_intrinsics", before=before)
    rows = computed(kernel, THREADS, a.view("int32"), b.view("int32"), np.zeros((len(table), THREADS), "int64"))[2]
    assert_rows(table, rows, table.values())


def test_a_dot_product_of_halves_is_added_in_single_precision(shader):
    before = """spirv_instruction(extensions = ["SPV_VALVE_mixed_float_dot_product"], capabilities = [6912], id = 6916)
    float mixed(f16vec2 a, f16vec2 b, float c);"""
    kernel = shader(
        ["f16vec2 a", "float o"], "o[t] = mixed(a[t], a[7 - t], o[t]);", "EXT_spirv_intrinsics", before=before
    )
    a, c = numbers((8, 2), "float16", -999, 999), numbers(8, "float32")
    assert np.array_equal(computed(kernel, 8, a, c)[1], (a.astype("float32") * a[::-1]).sum(axis=1) + c)


# --- Memory ---


@pytest.mark.parametrize(
    ("layout", "size", "matrix_at", "column_step", "row_step", "tail_at", "tail_step"),
    [
        ("std430", 16, 4, 4, 1, 12, 1),
        ("std430, row_major", 12, 4, 1, 2, 10, 1),
        ("std140, row_major", 24, 4, 1, 4, 16, 4),
        ("scalar", 11, 3, 3, 1, 9, 1),
    ],
)
def test_structures_and_matrices_lie_as_their_layout_says(
    shader, layout, size, matrix_at, column_step, row_step, tail_at, tail_step
):
    """The places, in floats, follow from Vulkan's rules of alignment."""
    before = f"""struct S {{ vec3 v; mat2x3 m; float tail[2]; }};
    layout(binding = 0, {layout}) buffer B {{ S s[]; }};"""
    body = """S own = s[t];
    own.v += own.m * vec2(own.tail[0], own.tail[1]);
    own.m = transpose(2 * transpose(own.m));
    s[t] = own;
    s[t].m[t % 2][2] = s.length();
    s[t].tail[1] = dot(s[t].m[1 - t % 2], vec3(1));"""
    data = numbers((4, size), "float32")
    matrix = matrix_at + column_step * np.arange(2)[:, None] + row_step * np.arange(3)
    tail, expected = [tail_at, tail_at + tail_step], data.copy()
    for t, record in enumerate(expected):
        record[:3] += record[tail] @ record[matrix]
        record[matrix] *= 2
        record[matrix[t % 2, 2]] = 4
        record[tail[1]] = record[matrix[1 - t % 2]].sum()
    assert np.array_equal(computed(shader([], body, "EXT_scalar_block_layout", before=before), 4, data)[0], expected)


def test_an_address_keeps_to_its_own_array(shader):
    before = """layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float at[]; };
    layout(push_constant) uniform P { Floats source; Floats target; uint shift; };"""
    body = "Floats(uint64_t(target) + 4 * t).at[shift] = 2 * Floats(uvec2(source)).at[3 - t];"
    kernel = shader([], body, "EXT_buffer_reference", "EXT_buffer_reference_uvec2", before=before)
    x = numbers(4, "float32")
    assert np.array_equal(computed(kernel, 4, x, np.zeros(5, "float32"), 1)[1], [0, *2 * x[::-1]])
    assert kinds(kernel, 4, x, np.zeros(5, "float32"), 2) == {"out_of_bounds"}


def test_images_convert_their_texels_and_have_atomics(shader):
    before = """layout(binding = 0, rgba8) uniform readonly image2D source;
    layout(binding = 1, rg16f) uniform image2D target;
    layout(binding = 2, r32i) uniform iimage1D counts;
    layout(binding = 3, rgba8_snorm) uniform image1D signs;
    layout(binding = 4) uniform writeonly uimage1D formless;
    layout(constant_id = 1) const int STEP = 1;"""
    body = """ivec2 size = imageSize(source), p = ivec2(t % size.x, t / size.x);
    vec4 texel = imageLoad(source, p);
    imageStore(target, p.yx * STEP, round(255 * texel.abgr));
    imageStore(formless, int(t), uvec4(t, 1, 2, ~0u));
    imageAtomicAdd(counts, int(texel.r > 0.5), 1);
    imageStore(signs, int(t), imageLoad(signs, int(t)).wzyx * 2);"""
    source, signs = numbers((2, 3, 4), "uint8", 0, 256), numbers((6, 4), "int8", -128, 128)
    args = source, np.zeros((3, 2, 2), "float16"), np.zeros(2, "int32"), signs, np.zeros((6, 4), "uint32")
    _, target, counts, doubled, formless = computed(shader([], body, before=before), 6, *args)
    assert np.array_equal(target, source[..., :1:-1].swapaxes(0, 1))
    assert counts.tolist() == np.bincount(source[..., 0].ravel() > 127, minlength=2).tolist()
    assert formless.tolist() == [[t, 1, 2, 2**32 - 1] for t in range(6)]
    assert np.array_equal(doubled, np.clip(2 * signs[:, ::-1].astype(int), -127, 127))
    assert kinds(shader([], body, before=before, constants={"STEP": 0}), 6, *args) == {"race"}


# --- Cooperative matrices ---

MODEL = "#pragma use_vulkan_memory_model"
TENSORS = "KHR_cooperative_matrix", "NV_cooperative_matrix2", "EXT_buffer_reference"
MATRICES = """#define M(type, rows, columns, use) coopmat<type, gl_ScopeWorkgroup, rows, columns, gl_MatrixUse##use>
#define LAYOUT(mode) createTensorLayoutNV(2, gl_CooperativeMatrixClampMode##mode##NV)
"""


@pytest.mark.parametrize("width", [4, 32, 128])
def test_nvidias_first_matrices_are_multiplied_in_each_subgroup(shader, width):
    body = """fcoopmatNV<16, gl_ScopeSubgroup, 8, 16> x; fcoopmatNV<16, gl_ScopeSubgroup, 16, 8> y;
    fcoopmatNV<32, gl_ScopeSubgroup, 8, 8> z = fcoopmatNV<32, gl_ScopeSubgroup, 8, 8>(1.0);
    coopMatLoadNV(x, a, 128 * gl_SubgroupID, 16, false);
    coopMatLoadNV(y, b, 0, 2, true);
    z = coopMatMulAddNV(x, y, z) * 2.0;
    for (int i = 0; i < z.length(); i++) z[i] = max(z[i], 0.0);
    coopMatStoreNV(z, o, 64 * gl_SubgroupID, 8, false);"""
    extensions = "NV_cooperative_matrix", "KHR_shader_subgroup_basic"
    kernel = shader(["float16_t a", "uvec4 b", "float o"], body, *extensions, before=MODEL)
    a, b, o = numbers((16, 16), "float16"), numbers((8, 16), "float16", seed=1), np.zeros((16, 8), "float32")
    assert np.array_equal(computed(kernel, 2 * width, a, b, o, width=width)[2], np.maximum(2 * (a @ b.T + 1), 0))
    assert kinds(kernel, 2 * width, a, b, o[1:], width=width) == {"out_of_bounds"}


@pytest.mark.parametrize("scope", ["Subgroup", "Workgroup"])
def test_a_product_of_matrices_orders_no_shared_memory(shader, scope):
    before = MATRICES.replace("Workgroup", scope) + "shared int tile[64];"
    body = """M(int8_t, 8, 16, A) x; M(uint8_t, 16, 8, B) y;
    coopMatLoad(x, a, 0, 16, gl_CooperativeMatrixLayoutRowMajor);
    coopMatLoad(y, b, 0, 16, gl_CooperativeMatrixLayoutColumnMajor);
    M(int, 8, 8, Accumulator) z = M(int, 8, 8, Accumulator)(0x7FFFFFFF - 9999);
    coopMatStore(coopMatMulAdd(x, y, z, gl_MatrixOperandsSaturatingAccumulation), tile, 0, 8, 0);
    if (WAITS) barrier(); else coopMatStore(coopMatMulAdd(x, y, z), o, 64, 8, 0);
    for (int i = 0; i < 4; i++) o[4 * t + i] = tile[4 * t + i];"""
    right, hasty = (
        shader(["int8_t a", "uint8_t b", "int o"], body, *TENSORS, before=before, defines={"WAITS": waits})
        for waits in ("true", "false")
    )
    args = numbers((8, 16), "int8", -99, 99), numbers((8, 16), "uint8", 0, 256), np.zeros((16, 8), "int32")
    expected = np.minimum(args[0].astype(int) @ args[1].T + 2**31 - 10000, 2**31 - 1)
    width = 16 if scope == "Subgroup" else 4
    assert np.array_equal(computed(right, 16, *args, width=width)[2][:8], expected)
    assert "race" in kinds(hasty, 16, *args, width=width)


def test_tensor_layouts_clamp_slice_and_transpose(shader):
    def copy(place, mode, view=""):
        return f"""z = M(float, 6, 8, Accumulator)(77);
        coopMatLoadTensorNV(z, a, 0, sliceTensorLayoutNV(setTensorLayoutClampValueNV(
            setTensorLayoutDimensionNV(LAYOUT({mode}), 3, 5), floatBitsToUint(0.5)), -2, 6, -1, 8){view});
        coopMatStore(z, o, {48 * place}, 8, 0);"""

    body = "M(float, 6, 8, Accumulator) z;"
    body += "".join(copy(*each) for each in enumerate(["Constant", "ClampToEdge", "Repeat", "MirrorRepeat"]))
    body += copy(4, "Constant", ", setTensorViewClipNV(createTensorViewNV(2), 1, 4, 0, 8)")
    body += """coopMatStoreTensorNV(z, b, 1, sliceTensorLayoutNV(setTensorLayoutStrideNV(
        setTensorLayoutDimensionNV(LAYOUT(Constant), 7, 4), 5, 1), 0, 8, 0, 6), createTensorViewNV(2, false, 1, 0));
    if (a[0] < 0) {"""
    body += copy(5, "Constant").replace("LAYOUT(Constant)", "createTensorLayoutNV(2)") + "}"
    kernel = shader(["float a", "float o", "float b"], body, *TENSORS, before=MATRICES)
    a, rest = numbers((3, 5), "float32", 0, 99), (np.zeros((6, 6, 8), "float32"), np.zeros((7, 5), "float32"))
    _, o, b = computed(kernel, 10, a, *rest)
    padded = [np.pad(a, ((2, 1), (1, 2)), constant_values=0.5)]
    padded += [np.pad(a, ((2, 1), (1, 2)), mode) for mode in ("edge", "wrap", "reflect")]
    clipped = np.pad(padded[0][:4], ((1, 1), (0, 0)), constant_values=77)
    assert np.array_equal(o[:5], [*padded, clipped])
    assert np.array_equal(b, np.pad(clipped.T[:7, :4], ((0, 0), (1, 0))))
    assert kinds(kernel, 10, -1 - a, *rest) == {"trap"}


def test_matrices_are_decoded_reduced_and_mapped_by_the_shaders_functions(shader):
    before = """struct Packed { float scale; int8_t q[4]; };
    layout(binding = 1) buffer P { Packed blocks[]; };
    layout(buffer_reference, buffer_reference_align = 4) buffer Block { Packed it; };
    float one(const in Block b, const in uint at[2], const in uint in_block[2]) {
        return b.it.scale * float(b.it.q[in_block[1]]) + at[0];
    }
    vec2 two(const in Block b, const in uint at[2], const in uint in_block[2]) {
        return b.it.scale * vec2(b.it.q[in_block[1]], b.it.q[in_block[1] + 1]) + at[0];
    }
    float add(const in float x, const in float y) { return x + y; }
    float mapped(const in uint row, const in uint column, const in float x, const in float k, const in float y) {
        return k * x - y + 100 * row + column;
    }"""
    body = """M(float, 4, 8, Accumulator) z, r, s; M(float, 2, 4, Accumulator) small; M(float, 8, 4, B) turned;
    coopMatLoadTensorNV(z, blocks, 0,
        setTensorLayoutDimensionNV(setTensorLayoutBlockSizeNV(createTensorLayoutNV(2), 1, 4), 4, 8), one, two);
    coopMatReduceNV(r, z, gl_CooperativeMatrixReduceRowNV, add); coopMatStore(r, o, 0, 8, 0);
    coopMatReduceNV(r, z, gl_CooperativeMatrixReduceColumnNV, add); coopMatStore(r, o, 32, 8, 0);
    coopMatPerElementNV(s, z, mapped, 3.0, r); coopMatStore(M(float, 4, 8, A)(s), o, 64, 8, 0);
    coopMatReduceNV(r, z, gl_CooperativeMatrixReduceRowAndColumnNV, add); coopMatStore(r, o, 96, 8, 0);
    coopMatTransposeNV(turned, z); coopMatStore(turned, o, 128, 4, 0);
    coopMatReduceNV(small, z, gl_CooperativeMatrixReduce2x2NV, add); coopMatStore(small, o, 160, 4, 0);"""
    kernel = shader(["float o"], body, *TENSORS, "NV_cooperative_matrix_decode_vector", before=MATRICES + before)
    blocks = np.zeros((4, 2), [("scale", "float32"), ("q", "int8", 4)])
    blocks["scale"], blocks["q"] = numbers((4, 2), "float32"), numbers((4, 2, 4), "int8")
    o, _ = computed(kernel, 12, np.zeros((6, 4, 8), "float32"), blocks.view("uint8"))
    row, column = np.indices((4, 8))
    z = (blocks["scale"][..., None] * blocks["q"]).reshape(4, 8) + row
    expected = z.sum(axis=1)[row], z.sum(axis=0)[column], 3 * z - z.sum(axis=0) + 100 * row + column
    assert np.array_equal(o[:5], [*expected, np.full((4, 8), z.sum()), z.T.reshape(4, 8)])
    assert np.array_equal(o[5, 0].reshape(2, 4), z.reshape(2, 2, 4, 2).sum(axis=(1, 3)))
    assert kinds(kernel, 12, o, blocks.view("uint8").ravel()[:-1]) == {"out_of_bounds"}


# --- Other languages ---

HLSL = """RWStructuredBuffer<float> values;
groupshared float tile[8];
[numthreads(8, 1, 1)] void main(uint t : SV_GroupIndex) {
    tile[t] = values[t];
    WAIT
    values[t] = tile[7 - t];
    AllMemoryBarrierWithGroupSync();
    float next = values[(t + 1) % 8];
    AllMemoryBarrierWithGroupSync();
    values[t] = next + WaveActiveSum(1);
}"""
# Its workgroup memory starts as zeros.
WGSL = """@group(0) @binding(0) var<storage, read_write> values: array<f32>;
var<workgroup> tile: array<f32, 8>;
@compute @workgroup_size(8) fn main(@builtin(local_invocation_index) t: u32) {
    tile[t] += values[t];
    WAIT
    values[t] = tile[7 - t];
    storageBarrier();
    let next = values[(t + 1) % 8];
    storageBarrier();
    values[t] = next + subgroupAdd(1.0);
}"""
SLANG = HLSL.replace("[numthreads", '[shader("compute")] [numthreads')


@pytest.mark.parametrize(
    ("suffix", "text", "wait", "compiler"),
    [
        ("hlsl", HLSL, "GroupMemoryBarrierWithGroupSync();", slang.compiler),
        ("slang", SLANG, "GroupMemoryBarrierWithGroupSync();", slang.compiler),
        ("wgsl", WGSL, "workgroupBarrier();", wgsl.compiler),
    ],
    ids=["hlsl", "slang", "wgsl"],
)
def test_a_missing_barrier_is_cited_in_the_users_language(tmp_path, suffix, text, wait, compiler):
    if compiler() is None:
        pytest.skip("needs the compiler that `scripts/run --with shaders` installs")
    path, x = tmp_path / f"k.{suffix}", np.arange(8, dtype="float32")
    path.write_text(text.replace("WAIT", wait))
    assert np.array_equal(computed(cw.load_kernel(path), 8, x)[0], np.roll(x[::-1], -1) + 8)
    path.write_text(text.replace("WAIT", ""))
    races = [each for each in launch(cw.load_kernel(path), 8, x)[0] if each.kind == "race"]
    assert {(step.file, step.line, step.text) for each in races for step in each.steps} == {
        (str(path), line, text.split("\n")[line - 1].strip()) for line in (4, 6)
    }
