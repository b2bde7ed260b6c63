"""Compile OpenCL C for the engine: Clang makes LLVM's IR of it, and llvm-spirv makes SPIR-V of that.

Nothing is optimized, since an optimizer drops the very accesses that we want judged.
"""

import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from crosswarp.engine import clang
from crosswarp.engine.errors import NotCheckable
from crosswarp.engine.launch import Source
from crosswarp.engine.opencl_builtins import prelude, with_workarounds
from crosswarp.runtime.cache import cached_file

_VERSIONS = {"1.2": 120, "3.0": 300, "2.0": 200}
"""In the order in which they are tried. A driver that is not told a version takes 1.2."""
_EXTENSIONS = (
    *("cl_khr_fp16", "cl_khr_fp64", "__opencl_c_fp64", "cl_khr_byte_addressable_store"),
    *(f"cl_khr_{kind}_base_atomics" for kind in ("global_int32", "local_int32", "int64")),
    *(f"cl_khr_{kind}_extended_atomics" for kind in ("global_int32", "local_int32", "int64")),
    *("cl_khr_subgroups", "__opencl_c_subgroups", "cl_intel_subgroups", "cl_intel_subgroups_short"),
    *("__opencl_c_generic_address_space", "__opencl_c_program_scope_global_variables"),
    *(f"__opencl_c_atomic_{each}" for each in ("order_acq_rel", "order_seq_cst", "scope_device", "scope_all_devices")),
    *("__opencl_c_images", "__opencl_c_read_write_images", "__opencl_c_3d_image_writes", "cl_khr_3d_image_writes"),
    "cl_clang_storage_class_specifiers",
)  # fmt: skip
_CLANG = (
    *("-x", "cl", "-target", "spir64", "-w", "-fno-color-diagnostics", "-ferror-limit=5", "-emit-llvm"),
    *("-O0", "-Xclang", "-disable-O0-optnone", "-ffp-contract=off", "-fno-discard-value-names"),
    # Otherwise an `inline` function that is not inlined has no body.
    "-fgnu89-inline",
)
_WITH_LINES = ("-c", "-gline-tables-only", "-gno-column-info", "-fdebug-compilation-dir=.")
_TRANSLATOR = (
    "--spirv-ext=+SPV_INTEL_subgroups,+SPV_EXT_shader_atomic_float_add,+SPV_EXT_shader_atomic_float_min_max",
)


class Refused(NotCheckable):
    """Clang does not take the text. A driver still may, if the text is in its own dialect."""


class _Untranslated(NotCheckable):
    pass


def source_of(
    text: str,
    entry: str,
    *,
    name: str | None = None,
    files: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
    without: Collection[str] = (),
    may_fuse: bool = False,
) -> Source:
    """One kernel of the text. `files` has the text of each file that its `#line` directives name.

    `options` are as for clBuildProgram, and `without` names extensions that the device lacks. With `may_fuse`, each
    multiply-add that FP_CONTRACT lets a device fuse becomes a `mad`.
    """
    options = [*options, *["-ffp-contract=on"] * may_fuse]
    compiler, translator = clang.find_pair()
    own_file = f"{entry}.cl"
    whole = _whole(text, own_file)

    def compile_as(flags: Sequence[str]) -> bytes:
        commands = [compiler, *_CLANG, *_WITH_LINES, *flags], [translator, *_TRANSLATOR]
        try:
            return _translate(*commands, whole)
        except _Untranslated as failure:
            try:
                return _translate(*commands, with_workarounds(whole))
            except NotCheckable:
                raise failure from None

    key = [*map(clang.identity, (compiler, translator)), *_CLANG, *_WITH_LINES, *_TRANSLATOR, whole]
    binary = _in_first_version(compile_as, key, options, without)
    return Source(binary, entry, name or entry, {own_file: text, **(files or {})}, is_generated=not files)


def llvm_text(text: str, without: Collection[str] = ()) -> str:
    """With the names and types of each kernel's parameters. It needs no llvm-spirv."""
    command, whole = [clang.find_clang(), *_CLANG, "-S", "-cl-kernel-arg-info"], _whole(text, "kernel.cl")

    def compile_as(flags: Sequence[str]) -> bytes:
        done = subprocess.run([*command, *flags, "-", "-o", "-"], input=_encoded(whole), capture_output=True)
        if done.returncode:
            raise _refusal(done.stderr)
        return done.stdout

    return _in_first_version(compile_as, [clang.version(), *command, whole], (), without).decode(errors="replace")


def _whole(text: str, file: str) -> str:
    return f'#line 1 "<built-in functions>"\n{prelude(text)}#line 1 "{file}"\n{text}\n'


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _refusal(log: bytes) -> Refused:
    return Refused(f"Clang cannot compile this OpenCL C:\n{log.decode(errors='replace').rstrip()}")


def _in_first_version(
    compile_as: Callable[[Sequence[str]], bytes], key: Sequence[str], options: Sequence[str], without: Collection[str]
) -> bytes:
    """What the first version of the language that accepts the text gives."""
    lacking = {*without, *(each.replace("cl_khr_", "__opencl_c_") for each in without)}
    extensions = ",".join(["-cl-ext=-all", *(f"+{each}" for each in _EXTENSIONS if each not in lacking)])
    flags = ["-Xclang", extensions, "-D__IMAGE_SUPPORT__=1", *options]
    named = [version for version in _VERSIONS if f"-cl-std=CL{version}" in options]

    def produce(path: Path) -> None:
        refusals = {}
        for version in named or _VERSIONS:
            try:
                made = compile_as([f"-cl-std=CL{version}", f"-D__OPENCL_VERSION__={_VERSIONS[version]}", *flags])
            except Refused as refusal:
                refusals[version] = refusal
            else:
                path.write_bytes(made)
                return
        raise min(refusals.values(), key=lambda refusal: str(refusal).count(" error: "))

    return cached_file([*key, *flags], ".clang", produce).read_bytes()


def _translate(compiler: Sequence[str], translator: Sequence[str], text: str) -> bytes:
    """Each program spends most of its time starting, so they start together."""
    pipe = subprocess.PIPE
    with subprocess.Popen([*translator, "-", "-o", "-"], stdin=pipe, stdout=pipe, stderr=pipe) as second:
        first = subprocess.run([*compiler, "-", "-o", "-"], input=_encoded(text), capture_output=True)
        if first.returncode:
            second.kill()
            raise _refusal(first.stderr)
        binary, log = second.communicate(first.stdout)
    if second.returncode or not binary:
        cause = log.decode(errors="replace").strip().partition("PLEASE submit")[0] or f"status {second.returncode}"
        raise _Untranslated(f"{Path(translator[0]).name} cannot make SPIR-V of this OpenCL C: {cause}")
    return binary
