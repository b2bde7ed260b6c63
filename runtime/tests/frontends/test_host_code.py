"""What is read from the text of CUDA's host code, where a wrong block would accuse a right kernel."""

import pytest

from crosswarp.frontends.cuda.host_code import uses_of
from crosswarp.frontends.cuda.outline import Declaration


def uses(*named):
    """Of `k`, in a file of these declarations, each with its name."""
    code, declarations = "", []
    for name, text in named:
        declarations.append(Declaration("function", [name], len(code), len(code) + text.index(name), text))
        code += text
    return [(each.arguments, each.block) for each in uses_of("k", code, declarations)]


@pytest.mark.parametrize(
    ("body", "block"),
    [
        ("k<<<f(a, b), 256u>>>(x);", (256,)),
        ("k<<<g, dim3(16, SIDE >> 1), 0, stream>>>(x);", (16, 4)),
        ("int t = 64; dim3 b = dim3(t, 2); dim3 g(n / b.x); k<<<g, b>>>(x);", (64, 2)),
        ("dim3 a(4, 2), b(8); k<<<g, a.x * a.y>>>(x);", (8,)),
        ("{ int t = 1; } const int t{32}; print(t); k<<<g, t>>>(x);", (32,)),
        ("k<<<g, n>>>(x);", None),
        ("k<<<g, given>>>(x);", None),
        ("int t = 64; if (big) t *= 2; k<<<g, t>>>(x);", None),
        ("dim3 b(64); b.y = n; k<<<g, b>>>(x);", None),
        ("int t = 64; choose(&t); k<<<g, t>>>(x);", None),
        ("int t = 64; choose(n, t); k<<<g, t>>>(x);", None),
        ("int t = t; k<<<g, t>>>(x);", None),
        ("int t = 1 / 0; k<<<g, t>>>(x);", None),
    ],
)
def test_a_block_is_known_only_if_it_is_constant(body, block):
    constants = ("SIDE", "const int SIDE = 8;"), ("given", "const int given = 8;")
    assert uses(*constants, ("run", f"void run(int given) {{ {body} }}")) == [("", block)]


def test_arguments_are_followed_through_the_host_s_templates():
    found = uses(
        ("k", "template <class T, int N> __global__ void k(T* x) {}"),
        (
            "inner",
            "template <typename U, int M> void inner() { using P = Pair<U, U>; typedef\n P V; k<V, M><<<1, M>>>(x); }",
        ),
        ("outer", "template <class T> void outer() { inner<T, 32>(); inner<T, 64>(); }"),
        ("unused", "template <class T> void unused() { k<T, 1><<<1, 1>>>(x); }"),
        ("main", "int main() { outer<unsigned int>(); }"),
    )
    assert found == [(f"<Pair<unsigned int, unsigned int>, {n}>", (n,)) for n in (32, 64)]
