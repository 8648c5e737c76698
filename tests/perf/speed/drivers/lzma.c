/* Compresses the input at the default level, and expands it again. */
#include "LzFind.c"
#undef MOVE_POS /* The encoder has its own macro of this name. */
#include "LzmaEnc.c"
#include "LzmaDec.c"

#include "driver.h"

static void *allocate(ISzAllocPtr unused, size_t size) { return malloc(size); }
static void release(ISzAllocPtr unused, void *memory) { free(memory); }

int main(int argc, char **argv) {
  static Byte packed[2 * INPUT_LIMIT], unpacked[INPUT_LIMIT];
  const ISzAlloc heap = {allocate, release};
  for (int rounds = driver_start(argc, argv); rounds--;) {
    CLzmaEncProps settings;
    LzmaEncProps_Init(&settings);
    settings.dictSize = 1 << 18;
    Byte header[LZMA_PROPS_SIZE];
    SizeT header_size = sizeof header, packed_size = sizeof packed, size = input_size;
    ELzmaStatus status;
    REQUIRE(!LzmaEncode(packed, &packed_size, (Byte *)input, size, &settings, header, &header_size,
                        0, NULL, &heap, &heap));
    REQUIRE(!LzmaDecode(unpacked, &size, packed, &packed_size, header, header_size,
                        LZMA_FINISH_END, &status, &heap));
    REQUIRE(size == input_size && !memcmp(unpacked, input, size));
    fold_bytes(packed, packed_size);
  }
  return driver_finish();
}
