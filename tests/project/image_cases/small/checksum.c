__attribute__((noinline)) unsigned crc(const char *text) {
  unsigned sum = ~0u;
  while (*text) {
    sum ^= *text++;
    for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1 ? 0xedb88320 : 0);
  }
  return ~sum;
}

/* Only a whole-program build sees that the mode is always 0. */
unsigned checksum(const char *text, int mode) {
  unsigned low = 1, high = 0;
  if (mode == 0) return crc(text);
  for (; *text; text++) {
    low = (low + *text * mode) % 65521;
    high = mode > 3 ? (high + low) % 65521 : high * 31 + low / mode;
    if (mode == 7) high ^= low << 3 | low >> 7;
    if (mode == 9) low += high * high - 12345;
  }
  return high << 16 | low;
}
