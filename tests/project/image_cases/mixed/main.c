#include <stdio.h>

#define SHOW(x) printf("%s %d\n", #x, (int)(x))

extern int __start_entries[], __stop_entries[], allocations, setting;
extern const char first_name[], second_name[], blob[];
extern char aligned[];
extern __thread int local;
int get_limit(void), get_common(void), by_label(void), aliased(void), next_local(void);
int generated(void), quotient_is_nan(double);
void allocate(void);
const char *one(void), *two(void);

int limit = 9, common;
__attribute__((weak)) int optional(void);
__attribute__((weak)) int callback(void) { return 1; }
int dead(void) { return setting; }

int main(void) {
  const char *volatile first = first_name, *volatile second = second_name, *volatile at = aligned;
  volatile double zero = 0;
  int before = allocations;
  allocate();
  SHOW(allocations - before);
  common = local = 4;
  SHOW(get_limit()); SHOW(get_common()); SHOW(by_label()); SHOW(aliased()); SHOW(next_local());
  SHOW(first == second); SHOW((long)at % 256); SHOW(__stop_entries - __start_entries);
  SHOW(callback()); SHOW(optional ? optional() : 0);
  SHOW(generated()); SHOW(quotient_is_nan(zero / zero));
  printf("%s %s %s\n", one(), two(), blob);
}
