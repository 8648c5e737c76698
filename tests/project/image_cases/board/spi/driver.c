#include "../board.h"

static int state = 200;
static __attribute__((noinline)) int step(void) { return state += 3 * one; }
int spi_step(void) { return step(); }

void SVC_Handler(void) { last_handler = 11; }
int optional(void) { return 9; }
