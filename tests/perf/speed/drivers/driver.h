/* What every driver shares. A program reads standard input, does its work as many times as its
   first argument says, and prints one checksum of all the results. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#define REQUIRE(condition) ((condition) ? (void)0 : driver_fail(#condition, __LINE__))

enum { INPUT_LIMIT = 1 << 20 };

static char *input; /* Ends with a null byte, which input_size does not count. */
static size_t input_size;
static uint64_t checksum = 1;

static void driver_fail(const char *condition, int line) {
  fprintf(stderr, "Line %d of the driver requires %s.\n", line, condition);
  exit(1);
}

/* Reads the input, and returns the number of rounds. */
static int driver_start(int argc, char **argv) {
#ifdef __GLIBC__
  /* The heap keeps its pages, so that the kernel does not clear them again in each round. */
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
  input = (char *)malloc(INPUT_LIMIT);
  input_size = fread(input, 1, INPUT_LIMIT, stdin);
  REQUIRE(input_size > 0 && input_size < INPUT_LIMIT);
  input[input_size] = 0;
  return argc > 1 ? atoi(argv[1]) : 1;
}

static int driver_finish(void) {
  printf("%016llx\n", (unsigned long long)checksum);
  return 0;
}

static inline void fold(uint64_t value) {
  checksum = ((checksum << 23 | checksum >> 41) ^ value) * 0x9e3779b97f4a7c15u;
}

/* Running sums take a word at a time, to keep the driver's share of the time small. */
static inline void fold_bytes(const void *data, size_t size) {
  const unsigned char *at = (const unsigned char *)data;
  uint64_t sum = size, sums = 0, word;
  for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
    memcpy(&word, at, sizeof word);
    sums += sum += word;
  }
  while (size--) sums += sum += *at++;
  fold(sum);
  fold(sums);
}

/* The next part of a binary input, whose fields are little-endian and aligned. */
static inline void *take_bytes(size_t size) {
  static size_t taken;
  REQUIRE(size <= input_size - taken);
  taken += size;
  return input + taken - size;
}

static inline int64_t take_integer(void) { return *(int64_t *)take_bytes(sizeof(int64_t)); }
