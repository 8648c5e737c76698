/* While the flash is busy, no code in it may run. At -O2 the helper is inlined. */
volatile unsigned port[4], lowest = ~0u;

static inline void send(unsigned word) {
  unsigned pc;
  __asm__ volatile("mov %0, pc" : "=r"(pc));
  if (pc < lowest) lowest = pc;
  port[0] = word;
  port[1] = word >> 8;
  port[2] = word >> 16;
}

__attribute__((section(".ramfunc"), noinline)) unsigned erase(unsigned page) {
  send(0xaa);
  send(0x55);
  send(page);
  send(0x30);
  return lowest;
}
