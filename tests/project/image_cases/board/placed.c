#include "board.h"

uint32_t by_file(void) { return PC(); }
