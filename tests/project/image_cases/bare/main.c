#define SHOW(x) show(#x, x)

extern const int table_start[], table_end[];
extern int pended;
void host(int operation, const void *argument), pend(int bit), delay(int count);
int tick_count(void), overflows(int), is_negative(int), is_null(const int *), punned(int *, short *);
unsigned erase(unsigned page);

static volatile int largest = 0x7fffffff, zero;
static volatile float scale = 1.5f;
int boots = 7;

static void show(const char *name, unsigned value) {
  char text[] = {' ', '0' + value / 10 % 10, '0' + value % 10, '\n', 0};
  host(4, name);
  host(4, text);
}

static int pend_and_count(void) {
  int before = pended;
  pend(28);
  return pended - before;
}

static int delay_takes_time(void) {
  volatile unsigned *timer = (volatile unsigned *)0xe000e010;
  timer[1] = 0xffffff;
  timer[0] = 5;
  while (!timer[2]) {
  }
  unsigned start = timer[2];
  delay(10000);
  return start - timer[2] > 200;
}

int main(void) {
  static int word;
  SHOW(boots++);
  float kept = scale * scale;
  pend(26);
  SHOW(tick_count());
  SHOW(pend_and_count());
  SHOW(erase(3) >> 28);
  SHOW(table_end - table_start);
  SHOW(delay_takes_time());
  SHOW(overflows(largest));
  SHOW(is_negative(largest));
  SHOW(is_null((int *)zero));
  SHOW(punned(&word, (short *)((char *)&word + zero)));
  SHOW(kept * 4);
  SHOW(boots);
  return 0;
}
