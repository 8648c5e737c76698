unsigned NAME(void) {
  unsigned pc;
  __asm__ volatile("mov %0, pc" : "=r"(pc));
  return pc;
}
