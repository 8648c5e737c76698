#include <stdio.h>

/* Found only by dlsym. */
int plugin_entry(void) { return 77; }

/* An exception passes through this. */
int call_back(int (*function)(int), int value) { return function(value) + 1; }

void note(char letter) { printf("%c\n", letter); }
