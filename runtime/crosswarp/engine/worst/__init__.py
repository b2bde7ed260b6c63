"""The worst device that an API allows. Only a kernel that asks for it is translated with this package.

`builder` writes the code that errs, rounds and fuses. `vulkan`, `opencl` and `cuda` have each API's allowances. Those
come from the specifications, and share nothing with the tables behind the derived bounds, so the two check each other.
"""
