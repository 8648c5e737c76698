#ifndef KIT_H
#define KIT_H
#include <stddef.h>
#include <stdint.h>

enum outcome { DONE, BAD_SYNTAX, BAD_DIVISION, TOO_DEEP };
struct result {
  enum outcome outcome;
  int_fast8_t depth;
  int32_t value;
};

void calculate(const char *text, struct result *result);
size_t pack(const uint8_t *in, size_t length, uint8_t *out);
size_t unpack(const uint8_t *in, size_t length, uint8_t *out);
uint32_t checksum(const uint8_t *data, size_t length);
#endif
