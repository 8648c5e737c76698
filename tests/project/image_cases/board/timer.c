#include "board.h"

static int state = 5;
static __attribute__((noinline)) int step(void) { return state += one; }
int timer_step(void) { return step(); }

void SysTick_Handler(void) { last_handler = 15; }
int hook(void) { return 2; }
int twin_a(void) { return one + 7; }
int twin_b(void) { return one + 7; }
