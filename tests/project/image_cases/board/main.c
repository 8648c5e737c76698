#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "board.h"

#define SHOW(x) printf("%s %d\n", #x, (int)(x))

volatile int last_handler, one = 1;
extern int copies;
extern int (*const commands_start[])(void), (*const commands_end[])(void);
uint32_t by_attribute(void), by_file(void), by_name(void);
int timer_step(void), uart_step(void), spi_step(void), call_hooks(void), sensor(void);
int from_script(void), other_name(void), through_assembly(void), twin_a(void), twin_b(void);
__attribute__((weak)) int optional(void), absent(void);
const char *board_version(void);

static int pend(int bit) {
  *(volatile uint32_t *)0xe000ed04 = 1u << bit;
  __asm__ volatile("dsb; isb" ::: "memory");
  return last_handler;
}

static int supervisor(void) {
  __asm__ volatile("svc 0" ::: "memory");
  return last_handler;
}

static int commands(void) {
  int digits = 0;
  for (int (*const *each)(void) = commands_start; each < commands_end; each++)
    digits = 10 * digits + (*each)();
  return digits;
}

static int own_copies(void) {
  char *block = malloc(64);
  int before = copies;
  memcpy(block, board_version(), 12 * one);
  puts(block);
  return *(volatile int *)&copies - before > 0;
}

int main(void) {
  int (*volatile a)(void) = twin_a, (*volatile b)(void) = twin_b;
  SHOW(pend(26)); SHOW(pend(28)); SHOW(pend(31)); SHOW(supervisor());
  SHOW(by_attribute() >> 28); SHOW(by_file() >> 28); SHOW(by_name() >> 28);
  SHOW(commands()); SHOW(call_hooks()); SHOW(sensor());
  SHOW(timer_step()); SHOW(uart_step()); SHOW(spi_step());
  SHOW(from_script()); SHOW(other_name()); SHOW(through_assembly());
  SHOW(optional ? optional() : 0); SHOW(absent ? absent() : 0);
  SHOW(a == b); SHOW(own_copies());
  return 0;
}
