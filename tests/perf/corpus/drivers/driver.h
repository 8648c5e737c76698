/* Repeatable input for the drivers, and a way to print much output in one line. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static uint32_t below(uint32_t limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 32) % limit;
}

static double uniform(void) { return below(1 << 24) / (double)(1 << 24); }

static void show(const char *label, const void *data, size_t size) {
  uint32_t hash = 2166136261u;
  for (size_t i = 0; i < size; i++) hash = (hash ^ ((const uint8_t *)data)[i]) * 16777619u;
  printf("%s %zu %08x\n", label, size, hash);
}

/* Noise, runs, and short and long repeats, so that a compressor takes each of its paths. */
static void fill(uint8_t *data, size_t size) {
  for (size_t at = 0; at < size;) {
    uint32_t kind = at ? below(8) : 0, length = 1 + below(below(10) ? 20 : 400);
    size_t back = kind == 2 ? 1 : kind > 2 ? 1 + below(kind > 5 || at < 200 ? at : 200) : 0;
    for (; length-- && at < size; at++) data[at] = back ? data[at - back] : below(kind ? 8 : 256);
  }
}
