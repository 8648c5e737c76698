static volatile int ticks;
int pended;

void SysTick_Handler(void) { ticks++; }
void PendSV_Handler(void) { pended++; }
int tick_count(void) { return ticks; }

/* To a caller in another unit, this is a barrier. */
void pend(int bit) {
  *(volatile unsigned *)0xe000ed04 = 1u << bit;
  __asm__ volatile("dsb; isb");
}
