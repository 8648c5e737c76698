/* Compresses the input in blocks, quickly and thoroughly, and expands each block again. */
#include "lz4libs/lz4.c"
#include "lz4libs/lz4hc.c"

#include "driver.h"

enum { BLOCK = 1 << 16 };

static char packed[LZ4_COMPRESSBOUND(BLOCK)], unpacked[BLOCK];

static void expand(const char *block, int size, int packed_size) {
  REQUIRE(LZ4_decompress_safe(packed, unpacked, packed_size, BLOCK) == size);
  REQUIRE(!memcmp(block, unpacked, size));
  fold_bytes(packed, packed_size);
}

int main(int argc, char **argv) {
  for (int rounds = driver_start(argc, argv); rounds--;)
    for (size_t at = 0; at < input_size; at += BLOCK) {
      const char *block = input + at;
      int size = input_size - at < BLOCK ? input_size - at : BLOCK;
      for (int acceleration = 1; acceleration <= 4; acceleration++)
        expand(block, size, LZ4_compress_fast(block, packed, size, sizeof packed, acceleration));
      expand(block, size, LZ4_compress_HC(block, packed, size, sizeof packed, 6));
    }
  return driver_finish();
}
