/* The calls to make: `data` is an array of `struct call`. */

#include "main.h"

union argument { long long integer; double real; };
struct function {
    const char *name;
    unsigned long long (*call)(const union argument *);
};

static unsigned long long from_integer(unsigned long long value) { return value; }

/* LLVM promises no particular NaN, nor which zero `fmin` and `fmax` return. */
static unsigned long long from_real(double value) {
    union argument result = {.real = value};
    return value != value ? 1 : value == 0 ? 0 : result.integer;
}

/* Defines `functions`, WIDTH and CALLS. */
#include "generated.h"

struct call { long long function; union argument arguments[WIDTH]; };
static const struct call *const calls = (const struct call *)data;

static unsigned long long make(size_t index) {
    return functions[calls[index].function].call(calls[index].arguments);
}
