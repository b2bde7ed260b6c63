// Floats of any narrow format. The one with four bits of exponent has no infinity, and one NaN. The one
// with two has neither, and is only ever widened.

enum Rounding { NEAREST_EVEN, TOWARD_ZERO, UP, DOWN };
enum { FRACTION = 52, BIAS = 1023 };
#define INFINITE (0x7ffull << FRACTION)

static u32 first_special(u32 exponent_bits, u32 fraction_bits) {
    if (exponent_bits == 2) return 4u << fraction_bits;
    return exponent_bits == 4 ? 0x7f : ((1u << exponent_bits) - 1) << fraction_bits;
}

static double as_double(u64 bits) {
    double value;
    copy(&value, &bits, sizeof value);
    return value;
}

double cw_widen(u32 bits, u32 exponent_bits, u32 fraction_bits) {
    u32 sign = 1u << (exponent_bits + fraction_bits), size = bits & (sign - 1), exponent = size >> fraction_bits;
    u64 fraction = size & ((1u << fraction_bits) - 1), bias = (1 << (exponent_bits - 1)) - 1;
    double value = size >= first_special(exponent_bits, fraction_bits)
                       ? as_double(INFINITE | (fraction ? 1ull << (FRACTION - 1) : 0))
                       : (i64)(fraction | (u64)(exponent != 0) << fraction_bits) *
                             as_double((MAX(exponent, 1) - bias - fraction_bits + BIAS) << FRACTION);
    return bits & sign ? -value : value;
}

u32 cw_narrow(double value, u32 exponent_bits, u32 fraction_bits, u32 rounding) {
    u64 size;
    copy(&size, &value, sizeof size);
    u32 sign = size >> 63 << (exponent_bits + fraction_bits), special = first_special(exponent_bits, fraction_bits);
    size &= ~0ull >> 1;
    if (size >= INFINITE) return sign | special | (size > INFINITE) << (fraction_bits - 1);
    i64 exponent = (i64)(size >> FRACTION) - BIAS + (1 << (exponent_bits - 1)) - 1;
    u64 significand = (size & ((1ull << FRACTION) - 1)) | (u64)(size >> FRACTION != 0) << FRACTION;
    u32 dropped = MIN(63, FRACTION - fraction_bits + MAX(0, 1 - exponent));
    u64 kept = significand >> dropped, rest = significand - (kept << dropped), half = 1ull << (dropped - 1);
    int away = rounding == (sign ? DOWN : UP);
    kept += rounding == NEAREST_EVEN ? rest + (kept & 1) > half : away && rest;
    kept += (u64)MAX(0, exponent - 1) << fraction_bits;
    return sign | (kept < special ? kept : special - (rounding != NEAREST_EVEN && !away));
}
