#include "board.h"

__attribute__((section(".ramfunc"), noinline)) uint32_t by_attribute(void) { return PC(); }
static int second(void) { return 2; }
COMMAND(b, second);
