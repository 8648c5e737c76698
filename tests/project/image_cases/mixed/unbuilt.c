#include <stdlib.h>

void allocate(void) { free(malloc(4)); }
