"""The system's headers that go before a kernel's text, for Clang and for NVRTC, which has no standard library."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from crosswarp.engine.cuda_c import command
from crosswarp.engine.nvptx import ptx_name

_IMPLIED = {
    "cuda_fp16.h": r"\b(__)?half2?\b|\b__\w*half\w*\(",
    "cuda_bf16.h": r"nv_bfloat16|\b__\w*bfloat16\w*\(",
    "cuComplex.h": r"\bcu(Float|Double)?Complex\b",
    "cooperative_groups.h": r"\bcooperative_groups\b",
}
"""Those that may have come with a header that was passed over or left out."""
_OF_HOSTS = r"(cublas|cudnn|cufft|cusparse|cusolver|nccl|npp|nvrtc|nvml|nvjpeg|nvtx3/).*"
_THRUST, _CUB = "thrust/.*", "cub/.*"
_SIGNS = {
    _THRUST: r"\b(thrust|cuda)\b",
    _CUB: r"\b(cub|cuda)\b",
    r"(?!c)\w+|chrono|complex": r"\bstd\b",
    "cuda_bf16.h": "bfloat16",
    "cuda_fp[468].h": r"_fp\d|e8m0|__NV_|_tf32",
    "curand.*": "curand|CURAND|mtgp32|skipahead",
    "mma.h": "nvcuda",
    _OF_HOSTS: "(?i)cublas|cudnn|cufft|cusparse|cusolver|npp",
    r"cuda_\w+_interop.h|cuda(GL|EGL|VDPAU).h": "(?!)",
}
"""For headers, what a text that uses them must mention."""
_DECLARES_HALF = re.compile(r"\b(struct|class|using|namespace)\s+half2?\b|\btypedef\b[^;]*\bhalf2?\s*;|\}\s*half2?\s*;")
_CUB_FOR_NVRTC = ("block/block_*.cuh", "warp/warp_*.cuh", "thread/thread_*.cuh")
_STANDARD = ("type_traits", "limits", "utility", "cmath", "cstdint", "cstring", "array", "algorithm", "tuple")


def with_implied(includes: Sequence[str], text: str) -> list[str]:
    """Without those of which the text shows no sign, since they take most of the time of compiling it."""
    unused = [header for header, sign in _SIGNS.items() if not re.search(sign, text)]
    kept = [line for line in includes if not any(re.fullmatch(f"#include <({each})>", line) for each in unused)]
    for name, pattern in _IMPLIED.items():
        if re.search(pattern, text) and not (name == "cuda_fp16.h" and _DECLARES_HALF.search(text)):
            kept.append(f"#include <{name}>")
    # Thrust includes CUB.
    if _THRUST in unused and _CUB not in unused and any("<thrust/" in line for line in includes):
        kept.append("#include <cub/cub.cuh>")
    return kept


def portable(includes: Sequence[str], text: str, mentioned: Collection[str], in_symbols: Collection[str]) -> str:
    """The text with what it needs of them. `in_symbols` has the names that the kernel's symbol may hold."""
    code = re.sub(r"(?m)^#line .*", "", text)
    words = set(re.findall(r"\w+", code))
    lines = with_implied(includes, code)
    lines = [line for i, line in enumerate(lines) if not (line.startswith("#include") and line in lines[:i])]
    # NVRTC takes only ASCII in names, and findings should show the user's own.
    renamed = {
        word: f"#define {word} {ptx_name(word)}" for word in sorted(words) if not word.isascii() and word.isidentifier()
    }
    for_nvrtc = [*_for_nvrtc(lines, mentioned), *_definitions(words, mentioned), *renamed.values()]
    lines += [line for word, line in renamed.items() if word in in_symbols]
    if for_nvrtc != lines:
        lines = ["#ifdef __CUDACC_RTC__", *for_nvrtc, "#else", *lines, "#endif"]
    return _spelled_in_ascii("".join(f"{line}\n" for line in lines) + text)


def _for_nvrtc(lines: Sequence[str], mentioned: Collection[str]) -> Iterator[str]:
    nvidia = command.nvidia_headers()
    for line in lines:
        name = line.removeprefix("#include <").removesuffix(">")
        if name == "cub/cub.cuh":
            paths = sorted(path for pattern in _CUB_FOR_NVRTC for path in (nvidia / "cccl/cub").glob(pattern))
            yield from (f"#include <cub/{path.parent.name}/{path.name}>" for path in paths)
        elif not line.startswith("#include") or _is_for_devices(nvidia, name):
            yield line
    if "std" in mentioned:
        yield from (f"#include <cuda/std/{name}>" for name in _STANDARD)
        yield "namespace std { using namespace cuda::std; using ::printf; }"


def _is_for_devices(nvidia: Path, name: str) -> bool:
    is_for_hosts = re.fullmatch(r"cuda([A-Z]\w*|_runtime\w*|_\w+_interop|_occupancy)?\.h|curand\.h|" + _OF_HOSTS, name)
    return not is_for_hosts and ((nvidia / name).is_file() or (nvidia / "cccl" / name).is_file())


_TYPES = {
    **{f"int{bits}_t": name for bits, name in ((8, "signed char"), (16, "short"), (32, "int"), (64, "long"))},
    **{f"uint{bits}_t": f"unsigned {name}" for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))},
    **dict.fromkeys(("intptr_t", "ssize_t"), "long"),
    "uintptr_t": "unsigned long",
    "ulong": "unsigned long",
    "uint": "unsigned",
    "ushort": "unsigned short",
}
_MACROS = {
    "__null": " nullptr",
    **dict.fromkeys(("__builtin_inff", "__builtin_huge_valf"), "() __builtin_bit_cast(float, 0x7f800000)"),
    **dict.fromkeys(("__builtin_inf", "__builtin_huge_val"), "() double(__builtin_bit_cast(float, 0x7f800000))"),
    "__builtin_nanf": "(tag) __builtin_bit_cast(float, 0x7fc00000)",
    "__builtin_offsetof": "(T, member) size_t(&((T*)0)->member)",
    "register": "",
}


def _definitions(words: Collection[str], mentioned: Collection[str]) -> Iterator[str]:
    """What the system's headers would have declared, or have left in the text."""
    for name, meaning in _TYPES.items():
        if name in words:
            # libcu++ has `long long` for these under NVRTC, which would give a kernel another symbol.
            yield f"#define {name} host_{name}"
            if name in mentioned:
                yield f"typedef {meaning} {name};"
                if "std" in mentioned:
                    yield f"namespace cuda::std {{ using ::{name}; }}"
    yield from (f"#define {name}{meaning}" for name, meaning in _MACROS.items() if name in words)
    if "CUDART_" in " ".join(words):
        yield "#include <math_constants.h>"


def _spelled_in_ascii(text: str) -> str:
    """Even the name of a macro must be so for NVRTC."""
    if text.isascii():
        return text
    part = re.compile(r"""(^#line .*|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|[^\0-\x7f]""", re.MULTILINE)
    return part.sub(lambda found: found[1] or (" " if found[0].isspace() else f"\\U{ord(found[0]):08x}"), text)
