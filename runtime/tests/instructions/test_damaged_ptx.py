"""Whatever is done to our own PTX, the checker gives a verdict or one of its errors."""

import contextlib
import random
import re
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crosswarp as cw
from crosswarp.engine import cuda_c
from runtime.tests.instructions import forms, of_libdevice, test_instructions, test_matrices
from runtime.tests.instructions.of_matrices import MMA, WMMA

CUDA = """
struct Pair { int n; float x; };
__device__ int table[4] = {5, 6};
__device__ int* second = &table[1];
__device__ int sum(int n) { return n ? n + sum(n - 1) : 0; }
__device__ Pair twice(Pair p) { p.n *= 2; return p; }
extern "C" __global__ void k(const int* a, int* b) {
    __shared__ int tile[4][8];
    int own[2] = {a[0], *second}, t = threadIdx.x;
    int (*f)(int) = a[1] ? nullptr : sum;
    tile[t / 8][t % 8] = f(own[t & 1] & 3);
    __syncthreads();
    for (int i = 0; i < 3; i++) atomicAdd(b, tile[i][0] + twice({t, 1}).n);
    b[1 + t] = __shfl_xor_sync(~0u, t, 1);
}"""
_TOKEN = re.compile(r"\.?[%$\w]+|\s+|.")
_WILD = '0 -1 3 64 255 65536 4294967296 18446744073709551616 1e999 0f7FC00000 1<<99999999999 1/0 _ {} [] () é \0 " /*'
_WILD += " .b128 .pred .b1 .u4 .f64 .e4m3 .f16x2 .v8 .shared .local .param .reg .volatile ! | @ ; : { } %tid.x WARP_SZ"


@cache
def compiled():
    return cuda_c.source_of(CUDA, "k").binary.decode()


def specimen(generator):
    """What Clang makes for us, or a few cases of the generated suite."""
    choice = generator.choice(["compiled"] * 6 + ["libdevice", "mma", "wmma", *test_instructions.FAMILIES])
    if choice == "compiled":
        return compiled()
    if "mma" in choice:
        product = generator.choice(MMA if choice == "mma" else WMMA)
        return forms.kernel(getattr(test_matrices, f"with_{choice}")(product, product.matrices(False))[0], 90)
    family = of_libdevice.functions() if choice == "libdevice" else test_instructions.all_of(choice)
    return forms.text_of(generator.sample(family, 2), forms.BLOCK)


def _kind(token):
    return re.sub(r"\d+", "0", token) if token[0] in "%$" else token[0] if token[0] == "." else token[0].isalpha()


def damaged(text, generator):
    """Most changes put a word in the place of one like it, so that the text gets past the reader."""
    how = generator.choice(["alike"] * 5 + ["wild"] * 3 + ["drop", "add", "lose line", "repeat line", "move line"])
    parts = text.splitlines(keepends=True) if "line" in how else _TOKEN.findall(text)
    filled = [n for n, each in enumerate(parts) if (re.search(r"\w", each) if how == "alike" else each.strip())]
    at, other = generator.choice(filled), generator.choice(filled)
    if how == "alike":
        parts[at] = generator.choice([parts[n] for n in filled if _kind(parts[n]) == _kind(parts[at])])
    elif how in ("wild", "add"):
        parts[at] = parts[at] * (how == "add") + generator.choice(_WILD.split(" "))
    elif how == "move line":
        parts.insert(other, parts.pop(at))
    else:
        parts[at] *= 2 * (how == "repeat line")
    return "".join(parts)


def mutant(seed):
    generator = random.Random(seed)
    text = specimen(generator)
    for _ in range(generator.choice((1, 1, 2, 3))):
        text = damaged(text, generator)
    return text


def verdict(path, text):
    path.write_text(text)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CROSSWARP_CHECK_BLOCK_STEPS", "1000000")
        return cw.check(cw.load_kernel(path).bind(1, forms.BLOCK), np.zeros(2048), np.zeros(2048))


def test_the_specimens_are_sound(tmp_path):
    assert verdict(tmp_path / "k.ptx", compiled())
    assert all(verdict(tmp_path / "k.ptx", specimen(random.Random(seed))) for seed in range(6))


def test_damage_gives_a_verdict_or_an_error(tmp_path, is_full):
    @settings(max_examples=3000 if is_full else 40)
    @given(st.integers(0, 2**32))
    def check(seed):
        with contextlib.suppress(cw.Error):
            str(verdict(tmp_path / "k.ptx", mutant(seed)))

    check()


@pytest.mark.parametrize(
    ("sound", "broken", "message"),
    [(".param .u64 inputs", ".reg .u64 inputs", "cannot be a register"), ("word, 8, ins", "word, 1if, ins", "`1if`")],
)
@pytest.mark.filterwarnings("error")
def test_what_fuzzing_has_found(tmp_path, sound, broken, message):
    with pytest.raises(cw.CompileError, match=message):
        verdict(tmp_path / "k.ptx", forms.kernel("", 80).replace(sound, broken))
