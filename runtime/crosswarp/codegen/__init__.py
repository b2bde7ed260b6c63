"""Lowered kernels as text or words. Emitters print; whatever needs a decision is a pass.

What an emitter is given:

- `Store`, `Let`, `Seq`, `If`, `Barrier`, `Shuffle` of a 32-bit number, and `For` of kind SERIAL, or UNROLLED
  as a hint. Whatever is costly and used twice is bound by a `Let`, so expressions can be printed as trees.
- `While`, `Fence`, and `Atomic` of an integer. One of a float is an `add`, for which the device has the capability.
- `Subgroup` at the kernel's `warp_size`, of the language's `subgroup_operations`. A broadcast's lane is a constant.
- A `MatrixStep` only where the language has `matrices`, and with `mma` only its `multiply`.
- One scalar index in each access. A buffer may have a vector type. Only where the language has vector arithmetic can
  the index be a `Ramp` of stride 1, into a buffer of scalars, and there is no other `Ramp`. No buffer holds bools.
- Vectors only of the language's widths. Without vector arithmetic they are only moved: by `Load`, `Store`, `Let`,
  `Pack`, `Broadcast`, `Lane` and `IfThenElse`, and never of bools. With it, any node can be a vector, but a native
  call only where the language has vector functions. How to hold a vector of bools is the emitter's choice.
- `add`, `sub`, `mul`, `div`, `and`, `or`, `xor`; `min` and `max` of integers; `truncdiv` and `truncmod` of integers
  that are not negative, by a positive one; `shl` and `shr` by less than the width. Where the language leaves signed
  overflow undefined, none occurs. A result narrower than `int` is the emitter's to narrow again.
- Comparisons of numbers, never of bools. Of floats, `!=` holds for NaN and the others do not.
- Calls to `neg`, `not`, and `native.<name>`, which is the language's own function of that name. In SPIR-V that is
  a GLSL.std.450 instruction (`native.Exp`) or a core one (`native.OpBitCount`). `dot4` only where the device has
  `integer_dot_product`.
- No cast to or from bool. A cast between integers wraps, and one to a float rounds to nearest even.
- float16 is cast only to and from float32, and given to no native function. Where the language has no float16
  arithmetic it is otherwise only moved, selected and reinterpreted.
- Float arithmetic to be done as written: an emitter may fuse `a * b + c`, but nothing may be reassociated.
- `BLOCK_IDX`, and `THREAD_IDX` (x alone unless the language ties lanes to threads; none if it has no threads).
  `WARP_IDX` and `LANE_IDX` only where lanes are not tied to threads.
"""
