/* Nothing asks for this member, so its handler is not linked. */
#include "board.h"

void NMI_Handler(void) { last_handler = 2; }
int absent(void) { return 1; }
