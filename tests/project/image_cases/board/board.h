#include <stdint.h>

#define PC() ({ uint32_t pc; __asm__ volatile("mov %0, pc" : "=r"(pc)); pc; })
#define COMMAND(order, function) \
  static int (*const command_##order)(void) __attribute__((used, section(".command." #order))) = function

extern volatile int last_handler, one;
