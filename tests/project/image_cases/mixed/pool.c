#include <stddef.h>

int allocations;
static _Alignas(16) char pool[65536];
static size_t top;

void *malloc(size_t size) {
  allocations++;
  top += size = (size + 15) & -16;
  return pool + top - size;
}

void free(void *block) {}
