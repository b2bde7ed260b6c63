"""A stand-in for the `naga` command: `python wgpu_naga.py RELAY LOADER INPUT ENTRY OUTPUT [OVERRIDE=VALUE...]`.

The wgpu package holds naga, but shows its SPIR-V only to the driver. So this process has wgpu build a pipeline, and
takes the module on its way there. wgpu loads the library RELAY in place of Vulkan's LOADER, and so asks us for each
function.
"""

import os
import sys
from ctypes import CDLL, CFUNCTYPE, Structure, c_char_p, c_int, c_size_t, c_uint32, c_void_p, cast, string_at
from importlib import import_module
from pathlib import Path

RELAY = """void *(*look_up)(void *, const char *);
void *vkGetInstanceProcAddr(void *instance, const char *name) { return look_up(instance, name); }
"""
_LookUp = CFUNCTYPE(c_size_t, c_void_p, c_char_p)
_Create = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_void_p)
_OF_INSTANCE, _OF_DEVICE, _CREATE = b"vkGetInstanceProcAddr", b"vkGetDeviceProcAddr", b"vkCreateShaderModule"


class _ShaderModuleCreateInfo(Structure):
    _fields_ = (("type", c_int), ("next", c_void_p), ("flags", c_uint32), ("size", c_size_t), ("code", c_void_p))


def _address(function: object) -> int:
    return cast(function, c_void_p).value or 0  # type: ignore[arg-type]


class _Relay:
    output: Path | None = None
    """Until this is set, modules are wgpu's own, and go on to the driver."""

    def __init__(self, relay: str, loader: str) -> None:
        self._ours = {
            _OF_INSTANCE: _LookUp(lambda instance, name: self._look_up(_OF_INSTANCE, instance, name)),
            _OF_DEVICE: _LookUp(lambda device, name: self._look_up(_OF_DEVICE, device, name)),
            _CREATE: _Create(self._create),
        }
        # Both have one soname, and whoever asks for that gets the first that was loaded.
        c_void_p.in_dll(CDLL(relay), "look_up").value = _address(self._ours[_OF_INSTANCE])
        self._theirs = {_OF_INSTANCE: _address(CDLL(loader).vkGetInstanceProcAddr)}

    def _look_up(self, through: bytes, handle: int, name: bytes) -> int:
        found: int = _LookUp(self._theirs[through])(handle, name)
        if not found or name not in self._ours:
            return found
        self._theirs[name] = found
        return _address(self._ours[name])

    def _create(self, device: int, info: int, *rest: int) -> int:
        if self.output is None:
            return int(_Create(self._theirs[_CREATE])(device, info, *rest))
        module = _ShaderModuleCreateInfo.from_address(info)
        self.output.write_bytes(string_at(module.code, module.size))
        os._exit(0)


def main(library: str, loader: str, source: str, entry: str, output: str, *overrides: str) -> None:
    os.environ.setdefault("XDG_RUNTIME_DIR", os.getcwd())  # Or else Wayland's library complains.
    relay = _Relay(library, loader)
    wgpu, native = import_module("wgpu"), import_module("wgpu.backends.wgpu_native._api").libf
    import_module("wgpu.backends.wgpu_native.extras").set_instance_extras(["Vulkan"], ["Debug"])
    if not (adapters := wgpu.gpu.enumerate_adapters_sync()):
        sys.exit("wgpu compiles only for a Vulkan device, and finds none")
    adapter = max(adapters, key=lambda each: len(each.features))
    native.wgpuDeviceCreateShaderModule = lambda *args: native.wgpuDeviceCreateShaderModuleTrusted(*args, 0)
    constants = {key: float(value) for key, value in (each.split("=") for each in overrides)}
    try:
        device = adapter.request_device_sync(required_features=list(adapter.features), required_limits=adapter.limits)
        module = device.create_shader_module(label=source, code=Path(source).read_text("utf-8"))
        relay.output = Path(output)
        stage = {"module": module, "entry_point": entry, "constants": constants}
        device.create_compute_pipeline(layout="auto", compute=stage)
    except (wgpu.GPUError, RuntimeError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
