#define SHOW(x) show(#x, sizeof #x - 1, (unsigned)x)

unsigned hot(void), included(void), cold(void), fast(void), plain(void), fasten(void);
char *buffer(void);
extern char dma_count[];

static void call(int number, int first, const void *text, int size) {
  __asm__ volatile("mov r0, %1; mov r1, %2; mov r2, %3; mov r7, %0; svc 0"
                   : : "r"(number), "r"(first), "r"(text), "r"(size) : "r0", "r1", "r2", "r7", "memory");
}

static void show(const char *name, int size, unsigned address) {
  char region[] = {' ', '0' + (address >> 28), '\n'};
  call(4, 1, name, size);
  call(4, 1, region, 3);
}

void _start(void) {
  SHOW(hot()); SHOW(included()); SHOW(cold()); SHOW(fast()); SHOW(plain());
  SHOW(fasten()); SHOW(buffer()); SHOW(dma_count);
  call(1, 0, 0, 0);
}
