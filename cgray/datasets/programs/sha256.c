/* SHA-256 of standard input and of its prefixes, then a key stretched from a
 * password with HMAC. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK  64
#define DIGEST 32

#define ROR(x, n)            ((x) >> (n) | (x) << (32 - (n)))
#define SPREAD(x, a, b, c)   (ROR(x, a) ^ ROR(x, b) ^ ROR(x, c))
#define SCHEDULE(x, a, b, c) (ROR(x, a) ^ ROR(x, b) ^ (x) >> (c))
#define PICK(s, a, b)        (((s) & (a)) | (~(s) & (b)))
#define VOTE(a, b, c)        PICK((a) ^ (b), c, a)

/* The working variables stay put and their roles rotate, which saves moves. */
#define V(role, turn) v[((role) + 8 - (turn)) & 7]
#define STEP(t)                                                              \
  do {                                                                       \
    uint32_t sum = V(7, t) + SPREAD(V(4, t), 6, 11, 25) +                    \
                   PICK(V(4, t), V(5, t), V(6, t)) + round_key[i + (t)] +    \
                   w[i + (t)];                                               \
    V(3, t) += sum;                                                          \
    V(7, t) = sum + SPREAD(V(0, t), 2, 13, 22) +                             \
              VOTE(V(0, t), V(1, t), V(2, t));                               \
  } while (0)

#define REPEAT(i, n) for (size_t i = 0; i < (n); ++i)

typedef struct {
  uint32_t state[8];
  uint64_t length;
  uint8_t pending[BLOCK];
} Hasher;

static uint32_t round_key[64], first_state[8];

/* The first 32 bits after the point of a square or cube root. */
static uint32_t root_fraction(int n, int degree) {
  double x = n;
  REPEAT(step, 40) {
    double lower_power = degree == 2 ? x : x * x;
    x = ((degree - 1) * x + n / lower_power) / degree;
  }
  return (uint32_t)((x - (int)x) * 4294967296.0);
}

static void derive_constants(void) {
  int found = 0;
  for (int n = 2; found < 64; ++n) {
    int d = 2;
    while (n % d) ++d;
    if (d < n) continue;
    if (found < 8) first_state[found] = root_fraction(n, 2);
    round_key[found++] = root_fraction(n, 3);
  }
}

static void compress(Hasher *h) {
  uint32_t w[64], v[8];
  REPEAT(i, 16) {
    const uint8_t *p = h->pending + 4 * i;
    w[i] = (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
  }
  for (int i = 16; i < 64; ++i)
    w[i] = w[i - 16] + SCHEDULE(w[i - 15], 7, 18, 3) + w[i - 7] +
           SCHEDULE(w[i - 2], 17, 19, 10);
  memcpy(v, h->state, sizeof v);
  for (int i = 0; i < 64; i += 8) {
    STEP(0); STEP(1); STEP(2); STEP(3);
    STEP(4); STEP(5); STEP(6); STEP(7);
  }
  REPEAT(i, 8) h->state[i] += v[i];
}

static void begin(Hasher *h) {
  memcpy(h->state, first_state, sizeof h->state);
  h->length = 0;
}

static void absorb(Hasher *h, const void *data, size_t size) {
  const uint8_t *p = data;
  while (size > 0) {
    size_t used = h->length % BLOCK;
    size_t take = size < BLOCK - used ? size : BLOCK - used;
    memcpy(h->pending + used, p, take);
    h->length += take;
    p += take;
    size -= take;
    if (used + take == BLOCK) compress(h);
  }
}

static void finish(Hasher *h, uint8_t out[DIGEST]) {
  uint8_t tail[BLOCK + 8] = {0x80};
  size_t gap = BLOCK - (h->length + 8) % BLOCK;
  REPEAT(i, 8) tail[gap + i] = (uint8_t)(h->length * 8 >> (56 - 8 * i));
  absorb(h, tail, gap + 8);
  REPEAT(i, DIGEST) out[i] = (uint8_t)(h->state[i / 4] >> (24 - i % 4 * 8));
}

static void digest(const void *data, size_t size, uint8_t out[DIGEST]) {
  Hasher h;
  begin(&h);
  absorb(&h, data, size);
  finish(&h, out);
}

/* Replaces the message with its authentication code. */
static void hmac(const char *key, uint8_t message[DIGEST]) {
  uint8_t pad[BLOCK] = {0};
  size_t size = strlen(key);
  if (size > BLOCK)
    digest(key, size, pad);
  else
    memcpy(pad, key, size);
  REPEAT(outer, 2) {
    Hasher h;
    REPEAT(i, BLOCK) pad[i] ^= outer ? 0x36 ^ 0x5c : 0x36;
    begin(&h);
    absorb(&h, pad, BLOCK);
    absorb(&h, message, DIGEST);
    finish(&h, message);
  }
}

static void show(const uint8_t d[DIGEST], const char *label, size_t n) {
  REPEAT(i, DIGEST) printf("%02x", d[i]);
  printf("  %s %zu\n", label, n);
}

int main(int argc, char **argv) {
  static uint8_t text[1 << 15];
  uint8_t d[DIGEST];
  size_t size = fread(text, 1, sizeof text, stdin);

  derive_constants();
  for (size_t n = 0; n < size; n += n < 66 ? 1 : n) {
    digest(text, n, d);
    show(d, "prefix", n);
  }
  digest(text, size, d);
  show(d, "whole", size);

  for (int a = 1; a + 1 < argc; a += 2) {
    uint8_t key[DIGEST] = {0};
    size_t rounds = strtoul(argv[a + 1], NULL, 10);
    if (rounds == 0) {
      printf("bad round count '%s'\n", argv[a + 1]);
      continue;
    }
    REPEAT(r, rounds) {
      hmac(argv[a], d);
      REPEAT(i, DIGEST) key[i] ^= d[i];
    }
    show(key, "stretched", rounds);
  }
  return 0;
}
