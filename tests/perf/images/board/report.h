/* What every self-test needs: unpredictable input, a checksum of its results, and a verdict. */
#ifndef REPORT_H
#define REPORT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The start-up file or the host supplies these two. */
void board_print(const char *text, size_t length);
void board_exit(int status) __attribute__((noreturn));

/* The seed is volatile, so no compiler can know the sequence. */
uint32_t random_word(void);
void random_bytes(void *data, size_t length);
/* Words and spaces, which compress as prose does. */
void random_text(char *text, size_t length);

void record(const void *data, size_t length);
void record_word(uint32_t word);
void record_text(const char *text);

void fail(unsigned line) __attribute__((noreturn));
#define REQUIRE(condition) ((condition) ? (void)0 : fail(__LINE__))

/* Prints the checksum of all that was recorded, and returns the exit status. */
int verdict(uint32_t expected);

#ifdef __cplusplus
}
#endif

#endif
