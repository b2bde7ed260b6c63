"""Find devices from other processes, so that this one loads no driver and a broken driver hides no other."""

import faulthandler
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from crosswarp.checker.simulated import simulated_names
from crosswarp.discovery.icds import LOADERS
from crosswarp.errors import ArgumentError
from crosswarp.processes.channel import Channel
from crosswarp.processes.child import Child, SessionChild, can_fork, describe_exit
from crosswarp.report.model import DeviceInfo
from crosswarp.runtime.device import Device, devices, simulated_id
from crosswarp.target.registry import discovered, find_kind
from crosswarp.target.target import Target

TIMEOUT_VARIABLE = "CROSSWARP_DISCOVERY_TIMEOUT"


@dataclass
class Survey:
    """What one kind of target has on this machine."""

    devices: list[DeviceInfo] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    """Why a back end has no device, and how to get one."""
    broken: list[str] = field(default_factory=list)
    """A sentence for each driver that crashed or hung."""
    environment: dict[str, str] = field(default_factory=dict)
    """Variables under which a process sees just these devices, and not the broken drivers. Empty means unset."""
    profiles: dict[str, Any] = field(default_factory=dict)
    """By a device's id, the JSON that `-profile=` reads."""


def described(dev: Device) -> DeviceInfo:
    """A simulated device loads no driver, so any process can describe it."""
    profile = dev.target.profile
    return DeviceInfo(
        *(dev.id, dev.kind, dev.name, dev.driver, dev.emulated, dict(dev.capabilities), str(dev.target)),
        simulated=dev.simulated,
        profile=profile.name if profile else "",
        source=profile.source if profile else "",
    )


def twin(device: DeviceInfo, worst_case: int) -> DeviceInfo:
    """The same device, simulated in the worst case. Nothing is loaded to tell."""
    target, options = Target(device.target).with_attrs(worst_case=worst_case), device.id.split("+")[1:]
    id = "+".join([simulated_id(target), *options])
    if device.simulated:
        return replace(device, id=id, target=str(target))
    name, driver = simulated_names(device.name, device.driver)
    return replace(device, id=id, name=name, driver=driver, emulated=True, target=str(target), simulated=True)


def survey(kinds: Sequence[str]) -> dict[str, Survey]:
    with ExitStack() as stack:
        # A fork spares a new Python's imports. All are made before the pool has a thread.
        probes = [stack.enter_context(_probing(kind, {}, can_fork())) for kind in kinds]
        with ThreadPoolExecutor() as pool:
            return dict(zip(kinds, pool.map(_survey_kind, kinds, probes), strict=True))


def environment_with(changes: Mapping[str, str]) -> dict[str, str]:
    # Set but empty, OCL_ICD_FILENAMES makes some loaders corrupt their heap.
    return {name: value for name, value in {**os.environ, **changes}.items() if changes.get(name) != ""}


def _survey_kind(kind: str, first: Callable[[], Survey | str]) -> Survey:
    whole = first()
    if isinstance(whole, Survey):
        return whole
    broken = [f"The {kind} driver {whole} while listing its devices."]
    if loader := LOADERS.get(kind):
        installed = loader.installed()
        with ThreadPoolExecutor() as pool:
            alone = list(pool.map(lambda icd: _probe(kind, loader.only([icd])), installed))
        verdicts = list(zip(installed, alone, strict=True))
        broken = [
            f"The {kind} driver {icd} {verdict} while listing its devices, so it was left out."
            for icd, verdict in verdicts
            if isinstance(verdict, str)
        ] or broken
        if sound := [icd for icd, verdict in verdicts if isinstance(verdict, Survey)]:
            environment = loader.only(sound)
            if isinstance(rest := _probe(kind, environment), Survey):
                return Survey(rest.devices, rest.reasons, broken, environment)
    return Survey(broken=broken)


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or "30"
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise ArgumentError(f"{TIMEOUT_VARIABLE} must be a number of seconds above 0, not {text!r}")
    return float(text)


def _probe(kind: str, environment: Mapping[str, str]) -> Survey | str:
    with _probing(kind, environment, fork=False) as answer:
        return answer()


@contextmanager
def _probing(kind: str, environment: Mapping[str, str], fork: bool) -> Iterator[Callable[[], Survey | str]]:
    """Asks another process. The function waits for its answer, or tells how it failed to give one."""
    timeout = _timeout()

    def answer() -> Survey | str:
        try:
            found: Survey = child.receive(timeout)
        except TimeoutError:
            return f"hung for {timeout:g} s"
        except EOFError:
            status = child.end(grace=timeout)
            log.seek(0)
            return describe_exit(status) + _last_words(log)
        return found

    with tempfile.TemporaryFile() as log:
        child = (
            SessionChild(_answer_into, log.fileno(), kind, timeout, fork=True)
            if fork
            else Child(_answer, kind, timeout, env=environment_with(environment), stderr=log)
        )
        with child:
            yield answer


def _last_words(log: Iterable[bytes]) -> str:
    lines = [line.decode(errors="replace").strip() for line in log if line.strip()]
    return f", saying {lines[-1]!r}," if lines else ""


def _answer_into(parent: Channel, log: int, kind: str, timeout: float) -> None:
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    faulthandler.disable()  # pytest's would write a crash to the terminal.
    _answer(parent, kind, timeout)


def _answer(parent: Channel, kind: str, timeout: float) -> None:
    # A driver that hangs as it loads holds the GIL, and then only this ends a probe whose parent was killed.
    faulthandler.dump_traceback_later(timeout + 1, exit=True)
    found = devices(kind)
    profiles = {dev.id: profile.document for dev in found if (profile := dev._driver.describe()) and profile.document}
    parent.send(Survey(list(map(described, found)), list(discovered(find_kind(kind))[1]), profiles=profiles))
    os._exit(0)
