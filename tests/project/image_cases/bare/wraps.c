int overflows(int x) { return x + 1 < x; }
int is_negative(int x) { return (char)x < 0; }
int is_null(const int *p) { return *(const volatile int *)p && !p; }

int punned(int *whole, short *half) {
  *whole = 0;
  *half = 5;
  return *whole;
}
