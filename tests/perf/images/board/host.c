/* The board of a Linux program. */
#include <stdlib.h>
#include <unistd.h>

#include "report.h"

void board_print(const char *text, size_t length) {
  if (write(1, text, length) < 0) exit(3);
}

void board_exit(int status) { exit(status); }
