"""Would a kernel work on devices that are not here? `--profile` compares its needs, and `--compilers` compiles it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from crosswarp.checker.cuda_launch import architecture_named, compiled_as
from crosswarp.engine.cuda_c import depends_on_architecture
from crosswarp.errors import ArgumentError
from crosswarp.report import compilations, summary
from crosswarp.report.compilations import Compilation
from crosswarp.report.model import DeviceInfo
from crosswarp.report.portability import Attempt, KernelReach, portability
from crosswarp.runtime.profile import FLEET, Profile, fleet
from crosswarp.screening.examination import Verdict, examine
from crosswarp.screening.setting import Setting
from crosswarp.target.needs import Fit
from crosswarp.target.profiles import anchored, find_profile, named
from crosswarp.target.registry import backends, kinds
from crosswarp.vendors import Vendor

_OF_THE_BLOCK = ("max_threads_per_block", "maxComputeWorkGroupSize")
_SHARED = "max_shared_memory_per_block"
_CHANGES_LISTED = 5


def chosen_profiles(texts: Iterable[str]) -> list[Profile]:
    """A text is a file, or else a list of names."""
    built_in = {name: [each] for kind in kinds() for name, each in named(kind).items()} | {FLEET: fleet()}
    found: list[Profile] = []
    for text in texts:
        if "." in text or "/" in text:
            found.append(_from_file(anchored(text)))
            continue
        for name in map(str.strip, text.split(",")):
            if name not in built_in:
                raise ArgumentError(f"--profile takes a file, or names among {', '.join(built_in)}, not {name!r}")
            found += built_in[name]
    return list(dict.fromkeys(found))


def _from_file(path: str) -> Profile:
    errors: dict[str, list[str]] = {}
    for kind in (each for each in kinds() if backends(each)[0].profiles):
        try:
            profile: Profile = find_profile(kind, path)
        except ArgumentError as error:
            errors.setdefault(str(error), []).append(kind.name)
        else:
            return profile
    reasons = [f"as {' or '.join(names)}: " * (len(errors) > 1) + error for error, names in errors.items()]
    raise ArgumentError("\n  ".join(["the file of --profile is no profile:", *reasons]))


@dataclass(frozen=True)
class Answer:
    """For one kernel."""

    lines: list[str] = field(default_factory=list)
    faults: list[Compilation] = field(default_factory=list)


class Elsewhere:
    def __init__(self, chosen: Sequence[Profile] = (), vendors: Sequence[Vendor] = ()) -> None:
        self._vendors, self._kernels = vendors, 0
        self._profiles: dict[str, Profile] = {}
        for each in chosen:  # Two files can have one name.
            self._profiles[each.source if each.name in self._profiles else each.name] = each
        self._columns = [
            DeviceInfo(name, each.kind, capabilities=dict(each.capabilities), simulated=True)
            for name, each in self._profiles.items()
        ]
        self._labels = {each.id: each.label for each in self._columns}
        self._attempts: list[Attempt] = []
        self._compiled: list[Compilation] = []

    def as_they_run_it(self, verdict: Verdict) -> Verdict:
        """Also at a width or for an architecture that only a profile has."""
        notes = []
        for where, setting in self._untried(verdict):
            if verdict.faults:
                break
            verdict = max(verdict, examine(setting), key=lambda each: (len(each.faults), len(each.judged)))
            notes.append(f"also checked {where}, for a profile")
        return replace(verdict, notes=[*verdict.notes, *notes])

    def _untried(self, verdict: Verdict) -> Iterator[tuple[str, Setting]]:
        setting, tried = verdict.setting, verdict.trials[0].result
        own = [each for each in self._profiles.values() if each.kind == setting.entry.kind]
        widths = {each.capabilities.thread_warp_size for each in own}
        for width in sorted(widths - {1, *tried.warp_sizes}) if len(tried.warp_sizes) > 1 else ():
            yield f"at warp width {width}", setting.at_width(width)
        seen = {*tried.architectures, *tried.left_out}
        for profile in own:
            if profile.arch and (arch := f"sm_{compiled_as(architecture_named(profile.arch))}") not in seen:
                (kernel,) = setting.least_launch(verdict.block).kernels
                if depends_on_architecture(kernel.source) and not _without_guesses(profile.fit(kernel), verdict).lacks:
                    seen.add(arch)
                    yield f"for {arch}", setting.for_architecture(arch)

    def answer(self, verdict: Verdict) -> Answer:
        if not (self._profiles or self._vendors):
            return Answer()
        self._kernels += 1
        plan = verdict.setting.least_launch(verdict.block).plan
        made = [each for vendor in self._vendors for each in vendor.examine(plan)]
        self._compiled += made
        lines = [f"{each.compiler}: {each.summary}".replace("\n", "\n    ") for each in made]
        if self._profiles:
            (kernel,), test = plan.kernels, str(self._kernels)
            own = {name: each for name, each in self._profiles.items() if each.kind == plan.target.kind.name}
            fits = {name: _without_guesses(each.fit(kernel), verdict) for name, each in own.items()}
            attempts = [Attempt(test, name, [[fit]], fit.lacks, bool(verdict.faults)) for name, fit in fits.items()]
            self._attempts += attempts
            reaches = portability(self._columns, attempts).kernels
            told = self._told(reaches[0], verdict) if reaches else [f"no profile is for {plan.target.kind}"]
            lines = [*told, *lines]
        return Answer(lines, [each for each in made if each.is_fault])

    def _told(self, reach: KernelReach, verdict: Verdict) -> Iterator[str]:
        met = reach.fits + len(reach.failed)
        yield f"needs {summary.needs_of(reach) or 'nothing that is known'}"
        yield from (f"not compared, since it was guessed: {what}" for what in _guessed(verdict.setting))
        yield f"its needs are met by {met} of {summary.counted(met + len(reach.refused), 'profile')}"
        yield from (f"  not by {self._labels[each.device]}: {summary.spelled(each.lacks)}" for each in reach.refused)
        if verdict.faults:  # One of a single width or architecture does not show that it fails everywhere.
            yield "least device: none, while it has a finding"
            return
        yield f"least device: {', '.join(self._labels[each] for each in reach.least) or 'none'}"
        yield from filter(None, [summary.gain_of(reach)])

    def closing(self) -> list[str]:
        """What holds for several kernels together."""
        changes = portability(self._columns, self._attempts).changes[:_CHANGES_LISTED] if self._kernels > 1 else []
        lines = ["  " + "\n    ".join(summary.gains(each, self._labels, "refusal")) for each in changes]
        return ["the changes that would gain the most, each by itself:", *lines] * bool(lines)

    @property
    def unmet(self) -> int:
        """How many kernels need what some profile lacks."""
        return len({each.test for each in self._attempts if each.lacks})

    def idle(self) -> list[str]:
        """A sentence for each thing that was asked for and did nothing."""
        unused = ["--profile compared nothing: no kernel was for a profile's API."]
        compilers = compilations.idle([each.info for each in self._vendors], self._compiled)
        return unused * bool(self._profiles and not self._attempts) + compilers


def _guessed(setting: Setting) -> list[str]:
    block = ["the block; give it with --block"] * setting.guessed.block
    return block + ["the shared memory of its launch; give it with --shared-bytes"] * setting.guesses_shared_bytes


def _block_sizes_shared(verdict: Verdict) -> bool:
    shared, block = verdict.setting.entry.static_shared_bytes, (*verdict.block, 1, 1)[:3]
    sizes = {shared(block)}
    for axis in range(3):
        with suppress(ArgumentError):  # The shader fixes this axis.
            sizes.add(shared((*block[:axis], 2 * block[axis], *block[axis + 1 :])))
    return len(sizes) > 1


def _without_guesses(fit: Fit, verdict: Verdict) -> Fit:
    """A device must not be ruled out by a block that nobody asked for, nor by shared arrays that it sizes."""
    unknown: set[str] = set()
    if verdict.guessed.block:
        unknown = {*_OF_THE_BLOCK, *[_SHARED] * _block_sizes_shared(verdict)}
    # What the kernel itself declares can be too much already, though the whole is not known.
    untold = {*unknown, *[_SHARED] * verdict.setting.guesses_shared_bytes}
    needs = {name: amount for name, amount in fit.needs.items() if name not in untold}
    return Fit(fit.kernel, needs, [each for each in fit.lacks if each.capability not in unknown])
