/* LLVM calls these to round to bfloat, and libgcc has them only from version 13. */

#define FALLBACK __attribute__((weak, visibility("hidden")))

FALLBACK __bf16 __truncsfbf2(float value) {
    union { float number; unsigned bits; } wide = {value};
    union { unsigned short bits; __bf16 number; } narrow;
    if (value != value)
        narrow.bits = wide.bits >> 16 | 0x40;
    else
        narrow.bits = (wide.bits + 0x7FFF + (wide.bits >> 16 & 1)) >> 16;
    return narrow.number;
}

FALLBACK __bf16 __truncdfbf2(double value) {
    /* Round to an odd float first, so that the second rounding can't see a false tie. */
    union { float number; unsigned bits; } near = {(float)value};
    if (value == value && near.number != value)
        near.bits = (near.bits - (__builtin_fabs(near.number) > __builtin_fabs(value))) | 1;
    return __truncsfbf2(near.number);
}
