/* Code that shows whether GCC's `optimize` attribute forgets a flag of the command line, as it does
   before GCC 12. It must compile to the same object with MARK as an attribute and as nothing. */

extern void use(char *);
struct device { volatile unsigned mode : 8, rest : 24; };

MARK int aliasing(int *whole, float *real) { *whole = 1; *real = 2; return *whole; }
MARK int overflow(int x) { return x + 1 > x; }
MARK int pointer_overflow(char *p, unsigned long n) { return p + n < p; }
MARK int null_check(int *p) { int x = *p; return p ? x : 7; }
MARK void idiom(char *p, unsigned long n) { unsigned long i; for (i = 0; i < n; i++) p[i] = 0; }
MARK int frame(void) { char buffer[8192]; use(buffer); return buffer[3]; }
MARK float contraction(float a, float b, float c) { return a * b + c; }
MARK float rounding(float x) { return __builtin_sqrtf(x) / 3.f + 0.f + 1.f / 3.f; }
MARK int bit_field(struct device *d) { return d->mode; }
MARK void endless(unsigned x) { while (x & 1) x += 2; }
MARK void tail_call(char *p) { use(p); }
MARK void table(int x, char *p) {
    switch (x) {
    case 0: use(p); case 1: use(p + 1); case 2: use(p + 2); case 3: use(p + 3);
    case 4: use(p + 4); case 5: use(p + 5); case 6: use(p + 6); case 7: use(p + 7);
    }
}
