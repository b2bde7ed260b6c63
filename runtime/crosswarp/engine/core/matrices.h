// Sums of products for tensor cores, from the fragments that the lanes of a warp have offered.

// ptx/products.py has the same order.
enum Element { HALF, BFLOAT, TF32, E4M3, E5M2, S8, U8, S4, U4, BIT_AND, BIT_XOR };

static float as_float(u32 bits) {
    float value;
    copy(&value, &bits, sizeof value);
    return value;
}

static inline double from_half(u32 bits) {
    float size = as_float((bits & 0x7fff) << 13 | ((bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0));
    // Arithmetic on subnormal floats is slow, and as doubles they are normal.
    return size * as_double((u64)(bits & 0x8000) << 48 | (u64)(BIAS + 112) << FRACTION);
}

// Gives how many elements a word holds. A double holds each exactly, and every sum of products of integers.
static inline u32 elements_of(enum Element kind, u32 word, double *to) {
    if (kind == TF32) return to[0] = as_float(word & ~0x1fffu), 1;
    if (kind == HALF) return to[0] = from_half(word), to[1] = from_half(word >> 16), 2;
    if (kind == BFLOAT) return to[0] = as_float(word << 16), to[1] = as_float(word & ~0xffffu), 2;
    u32 bits = kind >= S4 ? 4 : 8;
    for (u32 at = 0; at < 32; at += bits) {
        u32 field = word >> at & ((1 << bits) - 1);
        if (kind == E4M3) *to++ = cw_widen(field, 4, 3);
        else if (kind == E5M2) *to++ = from_half(field << 8);
        else *to++ = (int)field - (int)(kind == S8 || kind == S4 ? field >> (bits - 1) << bits : 0);
    }
    return 32 / bits;
}

// Of the running thread's row, and the first or second of its columns. Four lanes in turn hold the words of each, and
// after those it goes on in a later slot. The sum is a double.
Offer *cw_dot(Engine *e, u32 kinds, u32 rounds, u32 row_slot, u32 row_step, u32 column_slot, u32 column_step, u32 second) {
    u32 lane = e->thread->number % e->width, row_lane = lane & ~3u, column_lane = (lane % 4 * 2 + second) * 4;
    enum Element left = kinds & 15, right = kinds >> 4;
    double sum = 0, x[8], y[8];
    u8 origin = 0;
    for (u32 word = 0; word < 4 * rounds; word++) {
        Offer *a = cw_lane(e, row_lane + word % 4, row_slot + word / 4 * row_step);
        Offer *b = cw_lane(e, column_lane + word % 4, column_slot + word / 4 * column_step);
        origin = MAX(origin, MAX((u8)a->origin, (u8)b->origin));
        if (left >= BIT_AND) sum += __builtin_popcount(left == BIT_AND ? a->bits & b->bits : a->bits ^ b->bits);
        else {
            elements_of(left, a->bits, x);
            for (u32 count = elements_of(right, b->bits, y), at = 0; at < count; at++) sum += x[at] * y[at];
        }
    }
    e->fuel -= 32 * rounds;
    Offer *result = (Offer *)e->scratch;
    copy(&result->bits, &sum, sizeof sum);
    result->origin = origin;
    return result;
}
