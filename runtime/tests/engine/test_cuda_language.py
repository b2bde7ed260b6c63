"""What C++ says and PTX does not: variables, subscripts, copies, calls and undefined behaviour.

Compiling costs more than running, so each kernel holds several cases, and `which` chooses one.
"""

import numpy as np
import pytest

import crosswarp as cw


class Cases:
    def __init__(self, folder, declarations, cases):
        lines = [f"    if (which == {number}) {{ {text} }}" for number, text in enumerate(cases.values())]
        header = "__global__ void k(int* y, int which, int zero) {"
        (folder / "k.cu").write_text("\n".join([declarations, header, *lines, "}"]), encoding="utf-8")
        self._kernel, self._names = cw.load_kernel(folder / "k.cu"), list(cases)

    def findings(self, name, threads=1):
        return cw.check(self._kernel.bind(1, threads), np.arange(8, dtype="int32"), self._names.index(name), 0).findings

    def result(self, name, threads=1):
        y = cw.nd.array(np.arange(8, dtype="int32"), cw.device("cuda"))
        self._kernel(1, threads, y, self._names.index(name), 0)
        return y.numpy().tolist()


DECLARATIONS = """
struct Padded { char c; int n; };
struct Fields { unsigned low : 3, high : 9; bool flag : 1; };
struct Cell { int n; __device__ void operator=(int value) { n = value; } };
struct Base { __device__ virtual int value() { return 1; } };
struct Derived : Base { int own = 9; __device__ int value() override { return own; } };
__device__ int table[4] = {5, 6};
__constant__ int fixed[2] = {1, 2};
__device__ int* second = &table[1];
__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int sometimes(int x) { if (x) return 1; }
__device__ Padded doubled(Padded p) { p.n *= 2; return p; }
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ bool is_odd(int n);
__device__ bool is_even(int n) { return n == 0 || is_odd(n - 1); }
__device__ bool is_odd(int n) { return n != 0 && is_even(n - 1); }
__device__ void sum_up(int n, int* total) { int part = 0; if (n) sum_up(n - 1, &part); *total = part + n; }
__device__ int endless(int n) { return endless(n) + 1; }
__device__ __noinline__ int at(const int* p, int i) { return p[i]; }
__device__ int shifted(int x, int n) { asm("shl.b32 %0, %0, %1;" : "+r"(x) : "n"(n)); return x; }
"""
RIGHT = {
    "recursion": (
        "y[0] = fibonacci(10 + zero); y[1] = is_even(7); y[2] = is_even(8); sum_up(4, y + 3);",
        [55, 0, 1, 10],
    ),
    "pointers to functions": ("int (*f[2])(int) = {twice, negated}; y[0] = f[zero](3); y[1] = f[y[1]](3);", [6, -3]),
    "virtual functions": (
        "Base a; Derived b; Base* p[2] = {&a, &b}; y[0] = p[0]->value(); y[1] = p[1]->value();",
        [1, 9],
    ),
    "a structure by value, half unset": ("Padded p; p.n = 4; y[0] = doubled(p).n; y[1] = p.n;", [8, 4]),
    "a lambda's references": ("int a = 1; auto f = [&](int n) { a += n; }; f(2); f(3); y[0] = a;", [6]),
    "an address as a first value": ("y[0] = *second; y[1] = table[3];", [6, 0]),
    "padding in shared memory": ("__shared__ Padded s; s.c = 1; s.n = 2; Padded p = s; y[0] = p.c + p.n;", [3]),
    "bit-fields": ("Fields f; __shared__ Fields s; f.low = 5; s.high = 300; f.flag = 1; *y = f.low + s.high;", [305]),
    "a word written in halves": ("int w; ((short*)&w)[0] = 1; ((short*)&w)[1] = 2; y[0] = w;", [0x20001]),
    "a vector with unset lanes": ("int4 v; v.y = 7; int4 w = v; y[0] = w.y;", [7]),
    "a pointer past a row": ("int a[2][2] = {{1, 2}, {3, 4}}; int* end = &a[0][2 + zero]; y[0] = end[-1];", [2]),
    "constant subscripts": (
        "__shared__ Cell t[2][2]; t[1][1] = 3; atomicAdd(&t[1][y[1]].n, 2); y[0] = at(&t[1][2].n, -1);",
        [5],
    ),
    "a string that looks like IR": ('const char* s = "} comdat @table"; y[0] = s[2 + zero];', [ord("c")]),
    "overlapping bytes": (
        "__builtin_memmove(y + 1, y, 12 + zero); __builtin_memset(y, 1, 2 + zero);",
        [257, 0, 1, 2, 4],
    ),
    "a copy of bytes is a write": ("__shared__ int t[3]; __builtin_memcpy(t, y + 3, 12); y[0] = t[2];", [5]),
    "conversions that saturate": (
        "float big = 3e9f + zero; y[0] = __float2int_rz(big); y[1] = (int)big; y[2] = (unsigned)(zero - 5.0f);",
        [2**31 - 1, 2**31 - 1, 0],
    ),
    "a division by -1": ("y[0] = (zero - 0x7fffffff) / (zero - 1); y[1] = y[7] % (zero - 4);", [2**31 - 1, 3]),
    "unsigned overflow": ("y[0] = (0xffffffffu + zero) * 3 + 5;", [2]),
    "a jump into a loop": ("int n = 0; if (!zero) goto in; do { n += 10; in: n++; } while (n < 20); y[0] = n;", [23]),
    "a switch": (
        "for (int i = 0; i < 6; i++) switch (i) { case 0: y[i] = 9; break; case 1: case 2: y[i] = 8; "
        "case 3: y[i]++; break; case 5: y[i] = 0; }",
        [9, 9, 9, 4, 4, 0],
    ),
    "an immediate that inlining gives": ("y[0] = shifted(3, 4);", [48]),
    "a delay": ("long long start = clock64(); while (clock64() - start < 100000) {} y[0] = 1;", [1]),
}
WRONG = {
    "a dropped read": ("int v = y[8];", "out_of_bounds", "global `y[8]`"),
    "a half-aligned vector": ("*(int4*)(y + 4) = *(const int4*)(y + 2);", "misaligned", "multiple of 16"),
    "a sum that is never set": (
        "int sum; for (int j = 0; j < 4; j++) sum += y[j]; *y = sum;",
        "uninitialized",
        "`sum`",
    ),
    "set on one path": ("int é; if (zero) é = 1; *y = é;", "uninitialized", "`é`"),
    "an element that is never set": ("int a[4]; a[0] = 1; *y = a[y[2]];", "uninitialized", "`a`"),
    "a member that is never set": ("Padded p; p.c = 1; *y = doubled(p).n;", "uninitialized", "`p`"),
    "a bit-field that is never set": ("Fields f; f.low += 1; *y = f.low;", "uninitialized", "`f`"),
    "a whole vector that is never set": ("int4 v; *(int4*)y = v;", "uninitialized", "`v`"),
    "a vector half written": ("__shared__ int4 s; s.x = 1; *(int4*)y = s;", "uninitialized", "shared `s"),
    "past a local through a pointer": ("int a[2] = {}, b[2] = {}; *y = at(a, 2) + b[0];", "out_of_bounds", "`a[2]`"),
    "past a module's variable": ("*y = at(table, 4);", "out_of_bounds", "`table[4]`"),
    "past a constant variable": ("*y = at(fixed, 2);", "out_of_bounds", "`fixed[2]`"),
    "a copy of a length that is no constant": ("__builtin_memcpy(y, y + 4, 16 + zero);", "race", "`y[0]`"),
    "into the next row": ("__shared__ int t[4][4]; t[0][y[5]] = 1;", "out_of_bounds", "4 elements along this axis"),
    "a constant past its row": ("__shared__ int t[4][4]; t[1][4] = 1;", "out_of_bounds", "along this axis"),
    "an atomic past its row": ("__shared__ int t[4][4]; atomicAdd(&t[0][y[4]], 1);", "out_of_bounds", "this axis"),
    "a method past its row": ("__shared__ Cell t[4][4]; t[0][y[4]] = 1;", "out_of_bounds", "along this axis"),
    "a read that is masked away": ("*y = y[8] & 0;", "out_of_bounds", "global `y[8]`"),
    "a word of which one byte is used": ("*y = *(int*)((char*)y + 1) & 255;", "misaligned", "multiple of 4"),
    "a write to constant memory": ("fixed[zero] = fixed[1];", "undefined", "`fixed`, which is in constant memory"),
    "a division by zero": ("*y = 7 / zero;", "undefined", "division by zero"),
    "a signed product": ("*y = (zero + 50000) * 60000;", "undefined", "multiplication does not fit 32"),
    "a signed difference": ("*y = (-0x7fffffffffffffffLL + zero - 2) >> 40;", "undefined", "does not fit 64"),
    "the least number over -1": ("*y = (zero - 0x7fffffff - 1) / (zero - 1);", "undefined", "division does not fit"),
    "a null pointer": ("__builtin_memset((int*)(size_t)zero, 0, 16);", "out_of_bounds", "null"),
    "a null function": ("int (*f)(int) = zero ? twice : nullptr; *y = f(3);", "undefined", "through a pointer"),
    "no value returned": ("*y = sometimes(zero);", "undefined", "without returning a value"),
    "a broken promise": ("if (!zero) __builtin_unreachable();", "undefined", "no thread comes here"),
    "endless recursion": ("*y = endless(1);", "trap", "nested more than"),
    "a failed assertion": ("assert(zero);", "trap", "assert(zero)"),
    "a forged address": (
        "int a[2] = {}; *y = at(a, zero); for (long n = 1; n < 400; n++) at((int*)(n << 48 | 1L << 47), 9);",
        "out_of_bounds",
        "elements",
    ),
}


@pytest.fixture(scope="module")
def right(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("right"), DECLARATIONS, {name: case[0] for name, case in RIGHT.items()})


@pytest.fixture(scope="module")
def wrong(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("wrong"), DECLARATIONS, {name: case[0] for name, case in WRONG.items()})


@pytest.mark.parametrize("name", RIGHT)
def test_right_code_gives_its_value_and_no_finding(right, name):
    expected = RIGHT[name][1]
    assert not right.findings(name)
    assert right.result(name)[: len(expected)] == expected


@pytest.mark.parametrize("name", WRONG)
def test_wrong_code_is_found_and_explained(wrong, name):
    _, kind, words = WRONG[name]
    findings = wrong.findings(name, threads=2 if kind == "race" else 1)
    assert kind in {each.kind for each in findings}
    assert any(words in str(each) for each in findings), findings[0]
    assert len(findings) == 1 or name == "a forged address"
