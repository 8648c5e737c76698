#include <stddef.h>
#include "board.h"

uint32_t by_name(void) { return PC(); }
static int first(void) { return 1; }
static int third(void) { return 3; }
COMMAND(c, third);
COMMAND(a, first);

int sensor(void) { return 40; }
