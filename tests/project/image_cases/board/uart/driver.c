#include "../board.h"

static int state = 100;
static __attribute__((noinline)) int step(void) { return state += 2 * one; }
int uart_step(void) { return step(); }

void PendSV_Handler(void) { last_handler = 14; }
