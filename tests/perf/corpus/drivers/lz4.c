/* Round trips of blocks and streams, with dictionaries, tight limits and damaged input. */
#include "driver.h"
#include "lz4.h"

static char text[90000], packed[100000], back[90000], saved[4096];

static void result(const char *label, const char *data, int size) {
  size < 0 ? (void)printf("%s %d\n", label, size) : show(label, data, size);
}

int main(void) {
  fill((uint8_t *)text, sizeof text);
  for (int size = 0; size <= (int)sizeof text; size = 3 * size + 7) {
    int length = LZ4_compress_fast(text, packed, size, LZ4_compressBound(size), 1 + size % 3);
    result("packed", packed, length);
    result("safe", back, LZ4_decompress_safe(packed, back, length, size));
    result("partial", back, LZ4_decompress_safe_partial(packed, back, length, size / 2, size));
    printf("%d ", LZ4_decompress_fast(packed, back, size));
    printf("%d ", LZ4_decompress_safe(packed, back, length - 1, size));
    printf("%d\n", LZ4_compress_default(text, packed, size, size / 4));
    int taken = size;
    result("fitted", packed, LZ4_compress_destSize(text, packed, &taken, 1 + size / 5));
  }
  LZ4_stream_t *out = LZ4_createStream();
  LZ4_streamDecode_t *in = LZ4_createStreamDecode();
  LZ4_loadDict(out, text + 80000, 3000);
  LZ4_setStreamDecode(in, text + 80000, 3000);
  for (int at = 0; at < 78000; at += 3000) {
    int length = LZ4_compress_fast_continue(out, text + at, packed, 3000, sizeof packed, 1);
    result("streamed", packed, length);
    result("block", back + at, LZ4_decompress_safe_continue(in, packed, back + at, length, 3000));
    if (at == 0) {
      char *copy = back + 80000;
      result("copy", copy,
             LZ4_decompress_safe_usingDict(packed, copy, length, 3000, text + 80000, 3000));
      printf("%d\n", LZ4_decompress_fast_usingDict(packed, copy, 3000, text + 80000, 3000));
    }
    if (at == 30000) result("saved", saved, LZ4_saveDict(out, saved, sizeof saved));
  }
  LZ4_resetStream_fast(out);
  LZ4_freeStream(out), LZ4_freeStreamDecode(in);
  return memcmp(text, back, 78000) != 0;
}
