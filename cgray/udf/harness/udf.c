/* Calls a file's scalar functions, and prints a hash of each one's results. */

#include "udf.h"

static int check(void) {
    static unsigned long long hashes[COUNT(functions)];
    for (size_t i = 0; i < CALLS; i++) {
        unsigned long long *hash = &hashes[calls[i].function];
        *hash = (*hash ^ make(i)) * 0x9E3779B97F4A7C15 + 1;
        *hash ^= *hash >> 32;
    }
    for (size_t i = 0; i < COUNT(functions); i++)
        printf("%016llx %s\n", hashes[i], functions[i].name);
    return 0;
}

static void work(void) {
    for (size_t i = 0; i < CALLS; i++)
        make(i);
}
