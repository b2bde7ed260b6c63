"""`printf`, which Clang makes a call of `vprintf` with its arguments in memory."""

from crosswarp.engine.ir import I64
from crosswarp.engine.ptx.context import Call, Context
from crosswarp.engine.ptx.tables import external


@external("vprintf")
def _print(c: Context, call: Call) -> None:
    call.give(c.builder.print(call.argument(0, I64), call.argument(1, I64)))
