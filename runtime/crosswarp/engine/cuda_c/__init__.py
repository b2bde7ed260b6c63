"""Compile CUDA C++ for the engine: Clang makes LLVM's IR of it, and `nvptx` makes PTX of that.

The text is compiled as it is, and nothing is optimized, since an optimizer drops the very accesses that we want judged.
"""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from crosswarp.engine import nvptx
from crosswarp.engine.cuda_c import command
from crosswarp.engine.cuda_c.command import ARCHITECTURES, DEFAULT_ARCHITECTURE, HARDWARE_WIDTH
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Source
from crosswarp.errors import CompileError
from crosswarp.runtime.cache import cached_file

__all__ = [
    "ARCHITECTURES",
    "DEFAULT_ARCHITECTURE",
    "depends_on_architecture",
    "is_ptx",
    "llvm_text",
    "naming_passed_over",
    "passed_over",
    "source_of",
]

_TO_IR = ("-S", "-emit-llvm", "-O0", "-Xclang", "-disable-llvm-passes", "-fno-discard-value-names", "-gno-column-info")
_PTX = re.compile(r"(?:\s|//.*|/\*[\s\S]*?\*/)*+\.version\s")
_ROUNDED_OPERATOR = re.compile(r"(?s)// begin inline asm.*?// end inline asm|\b(add|sub|mul)\.rn\b")
_PASSED_OVER = "// Passed over: "
_USES_MACROS = re.compile(r"^\s*#\s*(?!include|pragma|line)", re.MULTILINE)
_BY_WIDTH = re.compile(r"warpSize|_sync\b|__syncwarp|__activemask|\b(cooperative_groups|cub)\b")
_BY_ARCHITECTURE = re.compile(
    r"__CUDA_ARCH|\bNV_(IF|DISPATCH)|\b(cub|cuda|nvcuda|thrust|cooperative_groups)\b|bfloat16|nv_fp\d|__nvvm_|__pipeline"
    r"|__mbarrier|__reduce_|cluster|__(isGrid|cvta_\w*grid)|\b__h(max|min|fma)|\bh2?tanh|atomic\w*128|__nv_atomic"
)


def is_ptx(text: str) -> bool:
    return bool(_PTX.match(text))


def depends_on_architecture(text: str) -> bool:
    """Whether another architecture may give other code, or none."""
    return not is_ptx(text) and bool(_BY_ARCHITECTURE.search(re.sub(r"(?m)^#line .*", "", text)))


def naming_passed_over(headers: Sequence[str]) -> str:
    """A first line for a text that was read without these headers."""
    return f"{_PASSED_OVER}{', '.join(headers)}.\n" if headers else ""


def passed_over(text: str) -> list[str]:
    first = text.partition(".\n")[0]
    return first.removeprefix(_PASSED_OVER).split(", ") if first.startswith(_PASSED_OVER) else []


def source_of(
    text: str,
    symbol: str,
    *,
    name: str | None = None,
    files: Mapping[str, str] | None = None,
    architecture: int = DEFAULT_ARCHITECTURE,
    width: int = HARDWARE_WIDTH,
    fast_math: bool = False,
    is_own: bool = False,
    may_fuse: bool = False,
) -> Source:
    """One kernel of the text, which may be PTX already. `files` has the text of each file that it cites.

    With `may_fuse`, the PTX leaves it to the device whether to fuse the source's products and sums.

    Raises CompileError if it cannot be built for the architecture, and NotCheckable if not for the width.
    """
    if is_ptx(text):
        if width != HARDWARE_WIDTH:
            raise NotCheckable(f"PTX has warps of {HARDWARE_WIDTH} lanes, so it cannot run at a width of {width}")
        return Source(text.encode(), symbol, name or symbol, files or {}, listing=text, is_ptx=True)
    if not _BY_WIDTH.search(text):
        width = HARDWARE_WIDTH
    if is_own and not (depends_on_architecture(text) or "asm" in text or _USES_MACROS.search(text)):
        architecture = DEFAULT_ARCHITECTURE
    compiler, build = command.compiler(), command.Build(architecture, fast_math)

    def produce(path: Path) -> None:
        ptx = nvptx.to_ptx(llvm_text(text, build, width, is_own, may_fuse), symbol, compiler)
        path.write_bytes(_with_clusters(_free_to_fuse(ptx) if may_fuse else ptx, text).encode())

    key = [*command.identity(), _marking_version(), repr((build, width, is_own, may_fuse)), symbol, text]
    ptx = cached_file(key, ".ptx", produce).read_bytes()
    return Source(
        ptx,
        nvptx.ptx_name(symbol),
        name or symbol,
        {command.OWN_FILE: text, **(files or {})},
        is_ptx=True,
        is_generated=not files,
    )


def _free_to_fuse(ptx: str) -> str:
    """Without an optimizer Clang gives every operator `.rn`, which forbids fusing. nvcc gives it only where the source
    asks: in `asm`, and in `__fmul_rn` and its like, which are calls here."""
    return _ROUNDED_OPERATOR.sub(lambda found: found[1] or found[0], ptx)


def _with_clusters(ptx: str, text: str) -> str:
    """Clang drops `__cluster_dims__`. The engine must see it to refuse it, and any size above 1 serves for that."""
    if not re.search(r"\b__cluster_dims__\s*\((?!\s*1(\s*,\s*1)*\s*\))", text):
        return ptx
    return re.sub(r"\.entry [^{;]*", r"\g<0>.reqnctapercluster 2\n", ptx)


@cache
def _marking_version() -> bytes:
    paths = (Path(__file__), *sorted(Path(nvptx.__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def llvm_text(
    text: str, build: command.Build, width: int = HARDWARE_WIDTH, is_own: bool = False, unfused: bool = False
) -> str:
    """Unless it `is_own`, its debug information has types too."""
    whole = f'#line 1 "{command.OWN_FILE}"\n{text}\n'

    def compile_with(flags: Sequence[str]) -> str:
        debug = ["-gline-tables-only"] if is_own else ["-g", "-fstandalone-debug"]
        return command.run([*build.flags(), *flags, *_TO_IR, *debug, *["-ffp-contract=off"] * unfused], whole, build)

    if is_own:
        # The small prelude refuses whatever NVIDIA's headers might read in another way.
        if not _USES_MACROS.search(text):
            with suppress(CompileError):
                return compile_with(command.small_prelude(width))
        return _at_width(compile_with, text, build, width)

    def produce(path: Path) -> None:
        path.write_bytes(_at_width(compile_with, text, build, width).encode())

    key = [*command.identity(), *_TO_IR, repr((build, width, unfused)), text]
    return cached_file(key, ".ll", produce).read_text("utf-8")


def _at_width(compile_with: Callable[[Sequence[str]], str], text: str, build: command.Build, width: int) -> str:
    if width == HARDWARE_WIDTH:
        return compile_with(build.precompiled())
    if re.search(r"\bcub\s*[:;]", text):
        raise NotCheckable(
            f"CUB is written for warps of {HARDWARE_WIDTH} lanes, so it cannot run at a width of {width}"
        )
    try:
        return compile_with([*command.other_width(width, text), *build.precompiled()])
    except CompileError as error:
        compile_with(build.precompiled())
        raise NotCheckable(
            f"the kernel compiles for warps of {HARDWARE_WIDTH} lanes, but not {width}: {error}"
        ) from None
