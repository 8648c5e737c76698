/* A logger compresses at each level and with each strategy, and expands in pieces. */
#include <string.h>

#include "report.h"
#include "zlib.h"

static uint64_t arena[20000];
static size_t used;
static uint8_t plain[24000], packed[32000], unpacked[24001];

static void *take(void *opaque, unsigned count, unsigned size) {
  void *block = arena + used;
  used += (count * size + 7) / 8;
  REQUIRE(used <= sizeof arena / 8);
  return block;
}

static void give_back(void *opaque, void *block) {}

static size_t pack(int level, int strategy) {
  z_stream z = {.zalloc = take, .zfree = give_back, .next_in = plain, .next_out = packed};
  REQUIRE(deflateInit2(&z, level, Z_DEFLATED, 10 + random_word() % 4, 5, strategy) == Z_OK);
  z.avail_out = sizeof packed;
  z.avail_in = 1 + random_word() % 9000;
  REQUIRE(deflate(&z, random_word() % 4) == Z_OK);
  z.avail_in = sizeof plain - z.total_in;
  REQUIRE(deflate(&z, Z_FINISH) == Z_STREAM_END && deflateEnd(&z) == Z_OK);
  return z.total_out;
}

static int unpack(size_t size) {
  z_stream z = {.zalloc = take, .zfree = give_back, .next_in = packed, .next_out = unpacked};
  int status = inflateInit(&z);
  z.avail_in = size;
  while (status == Z_OK) {
    size_t piece = 1 + random_word() % 2000, room = sizeof unpacked - z.total_out;
    z.avail_out = piece < room ? piece : room;
    status = inflate(&z, Z_NO_FLUSH);
  }
  if (z.msg) record_text(z.msg);
  inflateEnd(&z);
  return status;
}

int main(void) {
  for (int round = 0; round < 15; round++) {
    used = 0;
    random_text((char *)plain, sizeof plain);
    random_bytes(plain + 5000, 1000);
    memset(plain + 9000, round, 700);
    size_t size = pack(round % 10, round < 10 ? Z_DEFAULT_STRATEGY : random_word() % 2 + round % 4);
    record(packed, size);
    REQUIRE(unpack(size) == Z_STREAM_END && !memcmp(plain, unpacked, sizeof plain));
    packed[random_word() % 40] ^= 16;
    record_word(unpack(size));
  }
  return verdict(0x21df8800);
}
