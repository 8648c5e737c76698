/* Calls a kernel on its example inputs, and compares its outputs with the reference's. */

#include "bfloat.c"
#include "main.h"

/* Guard bytes on each side of a buffer. An output starts with their value, so a gap shows too. */
#define GUARD 64
#define FILL 0xA5

enum role { INPUT, INTEGER, HALF, BFLOAT, FLOAT, DOUBLE };
struct array {
    const char *name;
    enum role role;
    size_t offset, count, width;
    double rtol, atol;
};

/* Defines `arrays`, and `call`, which passes them to the kernel. */
#include "generated.h"

static unsigned char *buffers[COUNT(arrays)];

static double number(enum role role, const unsigned char *bytes) {
    if (role == DOUBLE || role == FLOAT)
        return role == DOUBLE ? *(const double *)bytes : *(const float *)bytes;
    unsigned bits = *(const unsigned short *)bytes;
    union { unsigned bits; float number; } wide = {bits << 16};
    if (role == BFLOAT)
        return wide.number;
    wide.bits = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    if ((bits & 0x7C00) == 0x7C00)
        wide.bits |= 0x7F800000;
    return wide.number * 0x1p112; /* The difference between the two exponent biases. */
}

static int differs(const struct array *array, size_t index, const unsigned char *buffer) {
    const unsigned char *seen = buffer + index * array->width;
    const unsigned char *wanted = data + array->offset + index * array->width;
    if (!memcmp(seen, wanted, array->width))
        return 0;
    if (array->role == INPUT)
        return fprintf(stderr, "it writes to %s", array->name);
    if (array->role == INTEGER) {
        unsigned long long x = 0, y = 0;
        memcpy(&x, seen, array->width);
        memcpy(&y, wanted, array->width);
        return fprintf(stderr, "value %zu of %s is %#llx, not %#llx", index, array->name, x, y);
    }
    double x = number(array->role, seen), y = number(array->role, wanted);
    double allowed = array->atol + array->rtol * __builtin_fabs(y);
    if ((x != x && y != y) || (__builtin_isfinite(y) && __builtin_fabs(x - y) <= allowed))
        return 0;
    return fprintf(stderr, "value %zu of %s is %.17g, not %.17g", index, array->name, x, y);
}

static int is_wrong(const struct array *array, const unsigned char *buffer) {
    size_t bytes = array->count * array->width;
    for (size_t i = 0; i < GUARD; i++)
        if ((buffer - GUARD)[i] != FILL || buffer[bytes + i] != FILL)
            return fprintf(stderr, "it writes outside %s", array->name);
    if (!memcmp(buffer, data + array->offset, bytes))
        return 0;
    for (size_t i = 0; i < array->count; i++)
        if (differs(array, i, buffer))
            return 1;
    return 0;
}

static int check(void) {
    for (size_t i = 0; i < COUNT(arrays); i++) {
        size_t bytes = arrays[i].count * arrays[i].width, padded = (bytes / GUARD + 3) * GUARD;
        buffers[i] = (unsigned char *)memset(aligned_alloc(GUARD, padded), FILL, padded) + GUARD;
        if (arrays[i].role == INPUT)
            memcpy(buffers[i], data + arrays[i].offset, bytes);
    }
    call(buffers);
    for (size_t i = 0; i < COUNT(arrays); i++)
        if (is_wrong(&arrays[i], buffers[i]))
            return 1;
    puts("matches the reference");
    return 0;
}

static void work(void) { call(buffers); }
