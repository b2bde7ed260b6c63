"""What an OpenCL device can run, from its answers to clGetDeviceInfo. The real driver and the simulated one use it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from crosswarp.backends.opencl.capabilities import OpenCLCapabilities
from crosswarp.backends.opencl.compiled_needs import OPTIONAL, compiled_lacks
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.runtime.driver import Dispatch
from crosswarp.runtime.profile import Profile
from crosswarp.target.needs import Lack

DENORM, INF_NAN, ROUND_TO_NEAREST, EXACT_DIVISION = 1, 2, 4, 128
ATOMIC_QUERIES = ("CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES", "CL_DEVICE_ATOMIC_FENCE_CAPABILITIES")
"""New in OpenCL 3.0, which made optional what every device of 2.0 has."""
_ACQ_REL, _SEQ_CST, _DEVICE_SCOPE = 2, 4, 32
_CPU = 2
_PREFERRED_WARP = 16

MINIMUMS: dict[str, Any] = {
    "CL_PLATFORM_NAME": "",
    "CL_DRIVER_VERSION": "",
    "CL_DEVICE_NAME": "an OpenCL device",
    "CL_DEVICE_VERSION": "OpenCL 1.2",
    "CL_DEVICE_PROFILE": "FULL_PROFILE",
    "CL_DEVICE_EXTENSIONS": "",
    "CL_DEVICE_TYPE": 0,
    "CL_DEVICE_ADDRESS_BITS": 64,
    "CL_DEVICE_MAX_WORK_GROUP_SIZE": 1,
    "CL_DEVICE_MAX_WORK_ITEM_SIZES": (1, 1, 1),
    "CL_DEVICE_LOCAL_MEM_SIZE": 32 * 1024,
    "CL_DEVICE_MAX_MEM_ALLOC_SIZE": 32 * 2**20,
    "CL_DEVICE_MAX_PARAMETER_SIZE": 1024,
    "CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT": 1,
    "CL_DEVICE_SINGLE_FP_CONFIG": INF_NAN | ROUND_TO_NEAREST,
    "CL_DEVICE_HALF_FP_CONFIG": 0,
    "CL_DEVICE_IMAGE_SUPPORT": False,
    **dict.fromkeys(ATOMIC_QUERIES, 0),
    "CL_DEVICE_SUB_GROUP_SIZES_INTEL": (),
}
"""The facts that we read, each with what the full profile guarantees. Wide pointers leave the least room."""
EMBEDDED_MINIMUMS = {
    "CL_DEVICE_LOCAL_MEM_SIZE": 1024,
    "CL_DEVICE_MAX_PARAMETER_SIZE": 256,
    "CL_DEVICE_SINGLE_FP_CONFIG": 0,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class OpenCLProfile(Profile):
    kind = "opencl"
    facts: Mapping[str, Any]

    def has(self, *extensions: str) -> bool:
        return set(extensions) <= set(self.facts["CL_DEVICE_EXTENSIONS"].split())

    @property
    def widths(self) -> tuple[int, ...]:
        """Those that a kernel can insist on. Without that, the compiler picks one for each kernel."""
        can_insist = self.has("cl_intel_subgroups", "cl_intel_required_subgroup_size")
        return tuple(width for width in self.facts["CL_DEVICE_SUB_GROUP_SIZES_INTEL"] if can_insist and width > 1)

    @property
    def hidden_extensions(self) -> tuple[str, ...]:
        """OpenCL 3.0 has subgroups without `cl_khr_subgroups`, and any extension of them shows that."""
        implied = ["cl_khr_subgroups"] * ("subgroup" in self.facts["CL_DEVICE_EXTENSIONS"])
        return tuple(name for name in OPTIONAL if not self.has(name) and name not in implied)

    def compiled_lacks(self, kernel: CompiledKernel) -> list[Lack]:
        return [] if kernel.lowered else list(compiled_lacks(kernel, self.capabilities, self.hidden_extensions))

    def _float_widths(self, behaviour: int) -> str:
        """Every float64 has all that we ask about, and a type that the device lacks is no exception to anything."""
        half = self.facts["CL_DEVICE_HALF_FP_CONFIG"] if self.has("cl_khr_fp16") else behaviour
        configs = {16: half, 32: self.facts["CL_DEVICE_SINGLE_FP_CONFIG"], 64: behaviour}
        return ",".join(str(bits) for bits, config in configs.items() if config & behaviour)

    def _has_atomics(self, wanted: int) -> bool:
        is_2 = self.facts["CL_DEVICE_VERSION"].startswith("OpenCL 2")
        return is_2 or all(self.facts[name] & wanted == wanted for name in ATOMIC_QUERIES)

    def _capabilities(self) -> OpenCLCapabilities:
        facts, has, widths = self.facts, self.has, self.widths
        on_cpu = bool(facts["CL_DEVICE_TYPE"] & _CPU)
        return OpenCLCapabilities(
            device_class="cpu" if on_cpu else "gpu",
            int64=facts["CL_DEVICE_PROFILE"] == "FULL_PROFILE" or has("cles_khr_int64"),
            float16=has("cl_khr_fp16"),
            float64=has("cl_khr_fp64"),
            thread_warp_size=min(widths, key=lambda width: abs(width - _PREFERRED_WARP), default=1),
            subgroup_barrier=bool(widths),
            subgroup_shuffle=bool(widths),
            # Its functions are declared only from OpenCL C 3.0 on, which an older device refuses to compile.
            integer_dot_product=has("cl_khr_integer_dot_product") and facts["CL_DEVICE_VERSION"] >= "OpenCL 3",
            int64_atomics=has("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"),
            ordered_atomics=self._has_atomics(_ACQ_REL | _DEVICE_SCOPE),
            sequential_consistency=self._has_atomics(_ACQ_REL | _SEQ_CST | _DEVICE_SCOPE),
            denormals=bool(facts["CL_DEVICE_SINGLE_FP_CONFIG"] & DENORM),
            # Blocks are launched flat, along x.
            max_threads_per_block=min(
                facts["CL_DEVICE_MAX_WORK_GROUP_SIZE"], facts["CL_DEVICE_MAX_WORK_ITEM_SIZES"][0]
            ),
            max_shared_memory_per_block=facts["CL_DEVICE_LOCAL_MEM_SIZE"],
            # OpenCL has no query for this, but NVIDIA's driver has CUDA's limit.
            max_blocks_per_axis=2**31 - 1 if on_cpu else 65535,
            max_buffers=facts["CL_DEVICE_MAX_PARAMETER_SIZE"] * 8 // facts["CL_DEVICE_ADDRESS_BITS"],
            max_buffer_bytes=facts["CL_DEVICE_MAX_MEM_ALLOC_SIZE"],
            vector_bytes=max(16, 4 * facts["CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT"]),
            signed_zero_inf_nan_widths=self._float_widths(INF_NAN),
            denormal_widths=self._float_widths(DENORM),
            round_to_even_widths=self._float_widths(ROUND_TO_NEAREST),
            sound_vector_functions=facts["CL_PLATFORM_NAME"] not in ("", "Portable Computing Language"),
        )

    def build_options(self, kernel: CompiledKernel) -> list[str]:
        options = ["-w"]
        if kernel.options.fast_math:
            options += ["-cl-mad-enable", "-cl-no-signed-zeros", "-cl-denorms-are-zero"]
        elif self.facts["CL_DEVICE_SINGLE_FP_CONFIG"] & EXACT_DIVISION:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        if self.capabilities.integer_dot_product:
            options.append("-cl-std=CL3.0")
        elif any(need.capability == "ordered_atomics" for need in kernel.needs):
            options.append(f"-cl-std=CL{'2' if self.facts['CL_DEVICE_VERSION'] < 'OpenCL 3' else '3'}.0")
        return options

    def lacks(self, kernel: CompiledKernel, known: Collection[str] = ()) -> Iterator[Lack]:
        block, axes = tuple(kernel.block), self.facts["CL_DEVICE_MAX_WORK_ITEM_SIZES"]
        if "max_threads_per_block" not in known:
            detail = f"has a block of {block}, but OpenCL device `{self.device}` has at most {axes}"
            sizes = zip(block, axes, strict=False)
            yield from (Lack("max_threads_per_block", size, most, detail) for size, most in sizes if size > most)
        if not self.facts["CL_DEVICE_IMAGE_SUPPORT"] and any(each.image for each in kernel.signature.parameters):
            yield Lack("image_format", detail=f"takes an image, but {self.device} has no images")

    def require_launch(self, dispatch: Dispatch) -> None:
        """A file's program is loaded once, for all the blocks that it is launched with."""
        self.require_kernel(dispatch.kernel)
