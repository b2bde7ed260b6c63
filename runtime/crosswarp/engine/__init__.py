"""The engine runs a kernel's own code on the CPU, and watches every access and barrier.

    SPIR-V -> spirv/ -> thread IR (ir.py) -> native/ -> machine code <-> core/: scheduler, memory model, faults

`run.run` is the way in, and `launch` describes what it takes. `worst/` translates for the worst device of an API.
"""
