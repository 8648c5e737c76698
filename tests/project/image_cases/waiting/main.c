void host(int operation, const void *argument);
int tick_count(void);

int main(void) {
  volatile unsigned *timer = (volatile unsigned *)0xe000e010;
  volatile int tries = 100000;
  timer[1] = 100;
  timer[0] = 7;
  while (tick_count() < 3 && --tries) {
  }
  host(4, tries ? "ticked\n" : "stuck\n");
  return 0;
}
