/* NOR flash in RAM: programming can only clear bits. */
#include "lfs.h"

enum { BLOCKS = 64, BLOCK_SIZE = 512, CACHE_SIZE = 64 };

static uint8_t cells[BLOCKS][BLOCK_SIZE];
static uint32_t caches[3][CACHE_SIZE / 4];

static int get(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, void *to,
               lfs_size_t size) {
  memcpy(to, cells[block] + at, size);
  return 0;
}

static int put(const struct lfs_config *c, lfs_block_t block, lfs_off_t at, const void *from,
               lfs_size_t size) {
  for (const uint8_t *byte = from; size--;) cells[block][at++] &= *byte++;
  return 0;
}

static int erase(const struct lfs_config *c, lfs_block_t block) {
  memset(cells[block], 255, BLOCK_SIZE);
  return 0;
}

static int flush(const struct lfs_config *c) { return 0; }

const struct lfs_config flash = {
    .read = get, .prog = put, .erase = erase, .sync = flush,
    .read_size = 16, .prog_size = 16, .block_size = BLOCK_SIZE, .block_count = BLOCKS,
    .block_cycles = 5, .cache_size = CACHE_SIZE, .lookahead_size = 8,
    .read_buffer = caches[0], .prog_buffer = caches[1], .lookahead_buffer = caches[2],
};
