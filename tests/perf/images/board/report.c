#include "report.h"

static volatile uint32_t state = 0x1badcafe;
static uint32_t checksum;

uint32_t random_word(void) {
  uint32_t x = state;
  x ^= x << 13;
  x ^= x >> 17;
  x ^= x << 5;
  state = x;
  return x;
}

void random_bytes(void *data, size_t length) {
  for (uint8_t *byte = data; length--; byte++) *byte = random_word() >> 9;
}

void random_text(char *text, size_t length) {
  uint32_t word = 0;
  while (length--) {
    if (!word) word = (random_word() & 63) * 0x9e3779b1u >> 8;
    *text++ = word < 8 ? ' ' : 'a' + (word & 15);
    word >>= 3;
  }
}

void record_word(uint32_t word) { checksum = (checksum << 5 | checksum >> 27) * 16777619 + word; }

void record(const void *data, size_t length) {
  for (const uint8_t *byte = data; length--; byte++) record_word(*byte);
}

void record_text(const char *text) {
  while (*text) record_word((uint8_t)*text++);
}

static void print_line(const char label[5], uint32_t value) {
  char digits[10];
  for (int i = 7; i >= 0; i--, value >>= 4) digits[i] = "0123456789abcdef"[value & 15];
  digits[8] = '\n';
  digits[9] = 0;
  board_print(label, 5);
  board_print(digits, 9);
}

void fail(unsigned line) {
  print_line("line ", line);
  board_exit(2);
}

int verdict(uint32_t expected) {
  print_line(checksum == expected ? "pass " : "FAIL ", checksum);
  return checksum != expected;
}
