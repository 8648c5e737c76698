#include "kit.h"

uint32_t checksum(const uint8_t *data, size_t length) {
  uint32_t low = 1, high = 0;
  while (length--) {
    low = (low + *data++) % 65521;
    high = (high + low) % 65521;
  }
  return high << 16 | low;
}
