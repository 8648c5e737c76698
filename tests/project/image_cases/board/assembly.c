#include <stddef.h>
#include "board.h"

int copies;
__attribute__((optimize("no-tree-loop-distribute-patterns")))
void *memcpy(void *to, const void *from, size_t size) {
  copies++;
  for (size_t i = 0; i < size; i++) ((volatile char *)to)[i] = ((const char *)from)[i];
  return to;
}

int through_assembly(void) {
  register int r0 __asm__("r0");
  __asm__ volatile("bl for_assembly" : "=r"(r0) : : "r1", "r2", "r3", "r12", "lr", "cc", "memory");
  return r0;
}

int __real_sensor(void);
int __wrap_sensor(void) { return __real_sensor() + 2; }
