"""The small functions that generated code calls. The optimizer inlines them."""

from crosswarp.engine.native import floats, windows

FUEL, ORIGINS, SPINNING, YIELDING, OFFER, REQUEST, SPECIALS = 0, 8, 16, 20, 24, 32, 40
"""Offsets in the core's `Engine`."""

CORE = {
    "cw_read": "ptr @cw_read(ptr, i64, i32)",
    "cw_read_opening": "ptr @cw_read_opening(ptr, i64, i32, ptr) cold",
    "cw_write": "ptr @cw_write(ptr, i64, i32)",
    "cw_move": "void @cw_move(ptr, i64, i64, i32, i32)",
    "cw_peek": "i64 @cw_peek(ptr, i64, i32)",
    "cw_commit": "void @cw_commit(ptr, i64, i32, i64, i64)",
    "cw_fence": "void @cw_fence(ptr, i32)",
    "cw_lane": "ptr @cw_lane(ptr, i32, i32)",
    "cw_dot": "ptr @cw_dot(ptr, i32, i32, i32, i32, i32, i32, i32)",
    "cw_bytes_from": "i64 @cw_bytes_from(ptr, i64)",
    "cw_space_of": "i64 @cw_space_of(ptr, i64)",
    "cw_widen": "double @cw_widen(i32, i32, i32) memory(none)",
    "cw_narrow": "i32 @cw_narrow(double, i32, i32, i32) memory(none)",
    "cw_miss": "void @cw_miss(ptr, i64, i32) cold",
    "cw_bad_index": "i64 @cw_bad_index(ptr, i64, i64, i64, i32) cold",
    "cw_unset": "void @cw_unset(ptr, i32, i32) cold",
    "cw_store_unset": "void @cw_store_unset(ptr, i64, i32, i32, i32) cold",
    "cw_trap": "void @cw_trap(ptr, i32) cold",
    "cw_overflow": "void @cw_overflow(ptr, i32) cold",
    "cw_print": "i32 @cw_print(ptr, i64, i64, i32) cold",
    "cw_exhausted": "void @cw_exhausted(ptr, i32) cold",
}

_HELPERS = {
    "check_index": """i64 @check_index(ptr %e, i64 %address, i64 %index, i64 %extent, i32 %site) ATTRIBUTES {
  %fits = icmp ult i64 %index, %extent
  br i1 %fits, label %good, label %bad
good:
  ret i64 %address
bad:
  %nowhere = call i64 @cw_bad_index(ptr %e, i64 %index, i64 %extent, i64 %address, i32 %site)
  ret i64 %nowhere
}""",
    # The offset among a thread's variables, or after a miss 0, where there is room that belongs to none.
    "locate": """i64 @locate(ptr %e, i64 %address, i64 %base, i64 %starts, i64 %home, i32 %site) ATTRIBUTES {
  %offset = sub i64 %address, %base
  %fits = icmp ult i64 %offset, %starts
  br i1 %fits, label %good, label %bad
good:
  %at = add i64 %home, %offset
  ret i64 %at
bad:
  call void @cw_miss(ptr %e, i64 %address, i32 %site)
  ret i64 0
}""",
    "require": """void @require(ptr %e, i8 %origin, i8 %least, i32 %site) ATTRIBUTES {
  %fine = icmp ult i8 %origin, %least
  br i1 %fine, label %good, label %bad
bad:
  %wide = zext i8 %origin to i32
  call void @cw_unset(ptr %e, i32 %wide, i32 %site)
  br label %good
good:
  ret void
}""",
    "store_unset": """void @store_unset(ptr %e, i64 %start, i64 %offset, i32 %size, i8 %origin, i32 %site) ATTRIBUTES {
  %fine = icmp eq i8 %origin, 0
  br i1 %fine, label %good, label %bad
bad:
  %address = add i64 %start, %offset
  %wide = zext i8 %origin to i32
  call void @cw_store_unset(ptr %e, i64 %address, i32 %size, i32 %wide, i32 %site)
  br label %good
good:
  ret void
}""",
}
_EXACT = """TYPE @exact_NAME_TYPE(ptr %e, TYPE %a, TYPE %b, i32 %site) ATTRIBUTES {
  %both = call {TYPE, i1} @llvm.sNAME.with.overflow.TYPE(TYPE %a, TYPE %b)
  %overflows = extractvalue {TYPE, i1} %both, 1
  br i1 %overflows, label %bad, label %good
bad:
  call void @cw_overflow(ptr %e, i32 %site)
  br label %good
good:
  %result = extractvalue {TYPE, i1} %both, 0
  ret TYPE %result
}
declare {TYPE, i1} @llvm.sNAME.with.overflow.TYPE(TYPE, TYPE)"""
_DIVIDEND = """TYPE @exact_dividend_TYPE(ptr %e, TYPE %a, TYPE %b, i32 %site) ATTRIBUTES {
  %negates = icmp eq TYPE %b, -1
  %is_least = icmp eq TYPE %a, LEAST
  %overflows = and i1 %negates, %is_least
  br i1 %overflows, label %bad, label %good
bad:
  call void @cw_overflow(ptr %e, i32 %site)
  br label %good
good:
  ret TYPE %a
}"""
_HELPERS |= {
    f"exact_dividend_i{bits}": _DIVIDEND.replace("TYPE", f"i{bits}").replace("LEAST", str(-1 << bits - 1))
    for bits in (32, 64)
}
_HELPERS |= {
    f"exact_{name}_{type}": _EXACT.replace("NAME", name).replace("TYPE", type)
    for name in ("add", "sub", "mul")
    for type in ("i32", "i64")
}
_NATIVE_HALVES = {
    "from_half": """float @from_half(i16 %bits) ATTRIBUTES {
  %half = bitcast i16 %bits to half
  %value = fpext half %half to float
  ret float %value
}""",
    "to_half": """i16 @to_half(float %value) ATTRIBUTES {
  %half = fptrunc float %value to half
  %bits = bitcast half %half to i16
  ret i16 %bits
}""",
}
_CORE_HALVES = {
    "from_half": """float @from_half(i16 %bits) ATTRIBUTES {
  %wide = zext i16 %bits to i32
  %double = call double @cw_widen(i32 %wide, i32 5, i32 10)
  %value = fptrunc double %double to float
  ret float %value
}""",
    "to_half": """i16 @to_half(float %value) ATTRIBUTES {
  %double = fpext float %value to double
  %wide = call i32 @cw_narrow(double %double, i32 5, i32 10, i32 0)
  %bits = trunc i32 %wide to i16
  ret i16 %bits
}""",
}


def preamble(called: dict[str, str], has_halves: bool) -> list[str]:
    """`called` has the signature of each function that the kernel calls."""
    helpers = _HELPERS | floats.HELPERS | windows.HELPERS | (_NATIVE_HALVES if has_halves else _CORE_HALVES)
    lines = [f"declare {signature} nounwind" for signature in CORE.values()] + floats.DECLARATIONS
    for name, signature in called.items():
        if name in helpers:
            lines.append("define internal " + helpers[name].replace("ATTRIBUTES", "alwaysinline nounwind"))
        elif name not in CORE:
            lines.append(f"declare {signature}" + " nounwind willreturn memory(none)" * ("." not in name))
    return lines
