#include "kit.h"
#include <string.h>

static int gives(const char *text, enum outcome outcome, int depth, int32_t value) {
  struct result got;
  memset(&got, 0xff, sizeof got);
  calculate(text, &got);
  return got.outcome == outcome && got.depth == depth && (outcome || got.value == value);
}

int main(void) {
  static const uint8_t text[] = "aaaaaaaaabcdeeeeeeeeeeeeeeefgg";
  uint8_t packed[64], unpacked[64];
  if (!gives("2 + 3 * (0x10 - 0b11) % 7", DONE, 1, 6)) return 1;
  if (!gives("-((~1 & 0xF) ^ !0) | 4", DONE, 2, -11)) return 2;
  if (!gives("1 / (2 - 2)", BAD_DIVISION, 1, 0) || !gives("1 +", BAD_SYNTAX, 0, 0)) return 3;
  size_t length = pack(text, sizeof text, packed);
  if (length != 13 || unpack(packed, length, unpacked) != sizeof text) return 4;
  if (memcmp(text, unpacked, sizeof text)) return 5;
  return checksum((const uint8_t *)"abc", 3) == 0x024d0127 ? 0 : 6;
}
