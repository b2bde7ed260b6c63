"""Turn any name into an identifier that means nothing else in CUDA C++, OpenCL C or C.

One rule serves all three, so that a name reads the same on every target.
"""

import re
import unicodedata

_LONGEST = 80

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t class co_await co_return
    co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true
    try typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while xor xor_eq

    addrspace_cast complex constant generic global imaginary kernel local pipe read_only read_write uniform vec_step
    write_only barrier enqueue_kernel dot select min max

    blockDim blockIdx cooperative_groups dim3 gridDim threadIdx warpSize

    aligned_alloc errno free i386 linux math_errhandling stderr stdin stdout unix L_ctermid L_cuserid L_tmpnam P_tmpdir
"""

_PATTERNS = (
    *_WORDS.split(),
    # Types.
    r"(bool|u?(char|short|int|long|longlong)|half|float|double|quad)\d*(x\d+)?",
    r"\w+_t",
    # Families of built-in functions, and our own helpers.
    r"(as|broadcast|convert|min|max|select)_(bool|u?(char|short|int|long)|half|float|double)[\dx]*",
    r"v(load|store)\d+|get_(group_id|local_id|sub_group_\w+)|(intel_)?sub_group_\w+",
    r"atom(ic)?_(add|min|max|and|or|xor|xchg|cmpxchg|u?int|u?long|\w+_explicit|work_item_fence)|mem_fence",
    r"atomic(Add|Min|Max|And|Or|Xor|Exch|CAS)(_block)?|memory_(order|scope)_\w+",
    # Macros differ from one compiler's headers to the next, so all that is spelled like one is avoided.
    r"[A-Z]{3}\w*|[A-Z]{1,2}_(\d_)?[A-Z]\w*|cl(es)?_\w+|cuda[A-Z]\w*",
)
_RESERVED = re.compile("|".join(_PATTERNS))


def identifier(name: str) -> str:
    """`name` itself where that is safe. A reserved word gets an underscore, which no header's names end in."""
    letters = "".join(map(_in_ascii, unicodedata.normalize("NFKD", name)))
    word = re.sub(r"[\W_]+", "_", letters)[:_LONGEST].strip("_")
    if not word[:1].isalpha():
        word = f"v{word}"
    return f"{word}_" if _RESERVED.fullmatch(word) else word


def entry_symbol(kernel_name: str) -> str:
    """What a driver looks the kernel up by. It says `kernel`, which keeps it apart from every library's functions."""
    word = identifier(kernel_name)
    return word if re.search(r"_kernel\d", word) else identifier(f"{word[: _LONGEST - 8]}_kernel0")


def _in_ascii(letter: str) -> str:
    if letter.isascii():
        return letter
    if unicodedata.combining(letter):
        return ""
    if letter.casefold().isascii():
        return letter.casefold()
    return f"u{ord(letter):04x}" if letter.isalnum() else "_"
