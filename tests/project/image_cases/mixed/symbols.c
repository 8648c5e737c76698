__attribute__((weak)) int limit = 1;
int get_limit(void) { return limit; }

int common;
int get_common(void) { return common; }

int labelled(void) __asm__("by_label");
int labelled(void) { return 5; }

static int target(void) { return 6; }
int aliased(void) __attribute__((alias("target")));

__thread int local;
int next_local(void) { return ++local; }

const char first_name[] = "same", second_name[] = "same";
char aligned[10] __attribute__((aligned(256)));
int is_nan(double x) { return x != x; }
