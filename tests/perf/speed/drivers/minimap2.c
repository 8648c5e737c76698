/* Maps reads to a reference by sketching both and chaining their shared minimisers. The input is
   one sequence a line, and the reference is first. Base-level alignment is SIMD, so is left out. */
#include "kalloc.c"
#include "lchain.c"
#include "misc.c"
#include "sdust.c"
#include "sketch.c"

#include "driver.h"

enum { WINDOW = 10, K = 15, MOST_HITS = 50, BUCKET_BITS = 16 };

static mm128_v reference;
static uint32_t bucket_starts[(1 << BUCKET_BITS) + 1];

static uint32_t bucket_of(mm128_t minimiser) { return minimiser.x >> 8 >> (2 * K - BUCKET_BITS); }

static void make_index(void *pool, const char *bases, int size) {
  reference = (mm128_v){0};
  mm_sketch(pool, bases, size, WINDOW, K, 0, 0, &reference);
  radix_sort_128x(reference.a, reference.a + reference.n);
  for (uint32_t bucket = 0, i = 0; bucket <= 1 << BUCKET_BITS; bucket++) {
    while (i < reference.n && bucket_of(reference.a[i]) < bucket) i++;
    bucket_starts[bucket] = i;
  }
}

static mm128_v find_anchors(void *pool, const char *bases, int size) {
  mm128_v sketch = {0}, anchors = {0};
  mm_sketch(pool, bases, size, WINDOW, K, 0, 0, &sketch);
  for (mm128_t *seed = sketch.a; seed != sketch.a + sketch.n; seed++) {
    const uint32_t *bucket = bucket_starts + bucket_of(*seed);
    for (uint32_t i = bucket[0], hits = 0; i < bucket[1] && hits < MOST_HITS; i++) {
      if (reference.a[i].x != seed->x) continue;
      uint64_t reverse = (reference.a[i].y ^ seed->y) & 1, end = seed->y >> 1;
      mm128_t anchor = {reverse << 63 | reference.a[i].y >> 1,
                        (uint64_t)K << 32 | (reverse ? size - (end + 1 - K) - 1 : end)};
      kv_push(mm128_t, pool, anchors, anchor);
      hits++;
    }
  }
  kfree(pool, sketch.a);
  return anchors;
}

static void map_read(void *pool, const char *bases, int size) {
  int count;
  uint64_t *masked = sdust(pool, (const uint8_t *)bases, size, 20, 64, &count), *chains;
  fold_bytes(masked, count * sizeof *masked);
  kfree(pool, masked);
  mm128_v anchors = find_anchors(pool, bases, size);
  if (!anchors.n) return;
  radix_sort_128x(anchors.a, anchors.a + anchors.n);
  mm128_t *chained = mg_lchain_dp(5000, 5000, 500, 25, 5000, 3, 40, 0.12f, 0, 0, 1, anchors.n,
                                  anchors.a, &count, &chains, pool);
  for (int i = 0, at = 0; i < count; at += (uint32_t)chains[i++]) {
    fold(chains[i]);
    fold_bytes(chained + at, (uint32_t)chains[i] * sizeof *chained);
  }
  kfree(pool, chained);
  kfree(pool, chains);
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;) {
    void *pool = km_init();
    for (char *line = input, *end; (end = strchr(line, '\n')); line = end + 1)
      (line == input ? make_index : map_read)(pool, line, end - line);
    km_destroy(pool);
  }
  return driver_finish();
}
