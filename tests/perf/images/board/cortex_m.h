/* The few core registers that the self-tests use. */
#ifndef CORTEX_M_H
#define CORTEX_M_H

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))

static inline void start_systick(uint32_t cycles) {
  REGISTER(0xe000e014) = cycles - 1;
  REGISTER(0xe000e018) = 0;
  REGISTER(0xe000e010) = 7;
}

static inline void request_pendsv(void) { REGISTER(0xe000ed04) = 1u << 28; }

static inline void wait_for_interrupt(void) { __asm__ volatile("wfi" ::: "memory"); }

static inline uint32_t mask_interrupts(void) {
  uint32_t before;
  __asm__ volatile("mrs %0, primask\n\tcpsid i" : "=r"(before)::"memory");
  return before;
}

static inline void restore_interrupts(uint32_t before) {
  __asm__ volatile("msr primask, %0" ::"r"(before) : "memory");
}

#endif
