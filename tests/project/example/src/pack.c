#include "kit.h"
#include <assert.h>
#include <string.h>

static size_t run_length(const uint8_t *in, size_t left) {
  size_t n = 1;
  while (n < left && n < 127 && in[n] == in[0]) n++;
  return n;
}

size_t pack(const uint8_t *in, size_t length, uint8_t *out) {
  size_t from = 0, to = 0;
  assert(in != out);
  while (from < length) {
    size_t n = run_length(in + from, length - from);
    if (n > 2) {
      out[to++] = 128 | n;
      out[to++] = in[from];
    } else {
      for (n = 0; from + n < length && n < 127; n++)
        if (run_length(in + from + n, length - from - n) > 2) break;
      out[to++] = n;
      memcpy(out + to, in + from, n);
      to += n;
    }
    from += n;
  }
  return to;
}

size_t unpack(const uint8_t *in, size_t length, uint8_t *out) {
  size_t to = 0;
  for (size_t from = 0; from < length;) {
    size_t n = in[from] & 127;
    if (in[from++] & 128) {
      memset(out + to, in[from++], n);
    } else {
      memcpy(out + to, in + from, n);
      from += n;
    }
    to += n;
  }
  return to;
}
