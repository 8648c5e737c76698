#include "config.h"

const char *NAME(void) { return VALUE; }
