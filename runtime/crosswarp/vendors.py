"""Give kernels to GPU vendors' own compilers, and keep their verdicts in the cache."""

import hashlib
import inspect
import json
import math
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from crosswarp.backends.vendor import Description, Lost, VendorCompiler
from crosswarp.build import rebuilt_for
from crosswarp.errors import ArgumentError, CompileError, DeviceError, ScheduleError, UnsupportedError
from crosswarp.kernel.compiled import CompiledKernel
from crosswarp.report.compilations import Compilation, CompilerInfo
from crosswarp.runtime.cache import Unwritable, cached_file
from crosswarp.runtime.host_plan import HostPlan
from crosswarp.runtime.plan import Plan
from crosswarp.target.kind import TargetKind
from crosswarp.target.registry import backends, kinds
from crosswarp.target.target import Target

DEFAULT_TIMEOUT = 60.0
_LINES_KEPT = 40


def chosen(texts: Iterable[str], timeout: float | None = None) -> list["Vendor"]:
    """From lists such as `radv,ptxas:sm_90`. Raises for one that is unknown or missing. A timeout of 0 is none."""
    if not (texts := list(texts)):
        return []
    known = {each.name: (kind, each) for kind in kinds() for each in backends(kind)[0].compilers()}
    vendors: dict[str, Vendor] = {}
    for text in (each.strip() for listed in texts for each in listed.split(",")):
        name, colon, device = text.partition(":")
        if name not in known:
            raise ArgumentError(f"--compilers takes {', '.join(known)}, each with an optional :DEVICE, not {text!r}")
        if colon and not re.fullmatch(r"\w[\w.-]*", device, re.ASCII):
            raise ArgumentError(
                f"in --compilers, {device!r} is not a device, as in {name}:{known[name][1].default_device}"
            )
        kind, compiler = known[name]
        vendor = Vendor(kind, compiler(device), DEFAULT_TIMEOUT if timeout is None else timeout or math.inf)
        vendors.setdefault(vendor.name, vendor)
    for vendor in vendors.values():
        try:
            vendor.info  # noqa: B018
        finally:
            vendor.close()
    return list(vendors.values())


class Vendor:
    """One compiler, for one device."""

    def __init__(self, kind: TargetKind, compiler: VendorCompiler, timeout: float) -> None:
        self.name = f"{compiler.name}:{compiler.device}"
        self._kind, self._compiler, self._timeout = kind, compiler, timeout
        self._verdicts: dict[str, dict[str, Any]] = {}
        """Also those that the cache does not keep, so that a kernel that hangs it does so once."""

    @cached_property
    def _description(self) -> Description:
        try:
            return self._compiler.describe()
        except (CompileError, DeviceError) as error:
            raise DeviceError(f"the compiler {self.name} cannot be used: {error}") from None

    @property
    def info(self) -> CompilerInfo:
        return CompilerInfo(self.name, self._description.version, self._description.profile.device)

    def close(self) -> None:
        self._compiler.close()

    def examine(self, plan: Plan) -> list[Compilation]:
        """Nothing for a plan of another API."""
        if plan.target.kind is not self._kind:
            return []
        made: dict[str, Compilation] = {}
        for each in self._examine(plan):
            made.setdefault(each.digest, each)
        return list(made.values())

    def _examine(self, plan: Plan) -> Iterator[Compilation]:
        as_built = [self._of_kernel(kernel) for kernel in plan.kernels]
        unfit = [each for each in as_built if each.lacks]
        yield from (each for each in as_built if not each.lacks)
        # The compiler may have chosen what the vendor lacks, such as a width of subgroup, and can choose again.
        if unfit and isinstance(plan, HostPlan) and not (plan.options.postprocess or plan.options.compile):
            try:
                kernels = rebuilt_for(plan, self._target).kernels
            except UnsupportedError as error:
                remaining = {fit.kernel: fit.lacks for fit in error.kernels}
                unfit = [
                    replace(each, lacks=remaining.get(each.kernel) or [*error.lacks] or each.lacks) for each in unfit
                ]
            except ScheduleError:
                pass
            else:
                unfit = [replace(self._of_kernel(kernel), rebuilt=True) for kernel in kernels]
        yield from unfit

    @cached_property
    def _target(self) -> Target:
        return Target(self._kind.name).with_attrs(**self._description.profile.capabilities)

    def _of_kernel(self, kernel: CompiledKernel) -> Compilation:
        # A figure of registers can depend on the block.
        facts = kernel.symbol, kernel.block, kernel.fixed_width, kernel.options.fast_math, kernel.lowered is None
        code = hashlib.sha256(repr(facts).encode() + kernel.source.encode(errors="replace"))
        code.update(kernel.code.binary or b"")
        lacks = self._description.profile.fit(kernel).lacks
        # The same code can be launched with more shared memory than there is.
        digest = hashlib.sha256(code.digest() + repr(lacks).encode()).hexdigest()[:32]
        if not lacks and digest not in self._verdicts:
            self._verdicts[digest] = self._verdict(kernel, digest)
        verdict: dict[str, Any] = {"outcome": "unsupported", "lacks": lacks} if lacks else self._verdicts[digest]
        return Compilation(self.name, self._description.version, kernel.name, digest, **verdict)

    @cached_property
    def _key(self) -> list[str | bytes]:
        sources = (Path(each).read_bytes() for each in (__file__, inspect.getfile(type(self._compiler))))
        return [self.name, self._description.version, self._description.build, *sources]

    def _verdict(self, kernel: CompiledKernel, digest: str) -> dict[str, Any]:
        """A crash or a timeout may come of the machine's load, so the cache does not keep it."""

        def produce(path: Path) -> None:
            path.write_text(json.dumps(self._compile(kernel)))

        try:
            try:
                verdict: dict[str, Any] = json.loads(cached_file([*self._key, digest], ".json", produce).read_text())
            except Unwritable:
                verdict = self._compile(kernel)
        except Lost as loss:
            return {"outcome": loss.outcome, "message": _in_brief(str(loss))}
        return verdict

    def _compile(self, kernel: CompiledKernel) -> dict[str, Any]:
        self._compiler.timeout = self._timeout
        try:
            with tempfile.TemporaryDirectory(prefix="crosswarp-") as folder:
                return {"outcome": "compiled", **asdict(self._compiler.compile(kernel, Path(folder)))}
        except CompileError as error:
            return {"outcome": "refused", "message": _in_brief(str(error))}


def _in_brief(words: str) -> str:
    lines = [line[:500] for line in words.splitlines()]
    return "\n".join(
        [*lines[:_LINES_KEPT], *[f"and {len(lines) - _LINES_KEPT} more lines"] * (len(lines) > _LINES_KEPT)]
    )
