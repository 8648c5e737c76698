#include "shared.h"

extern "C" int call_back(int (*function)(int), int value);

static int fail(int code) {
  Guard guard;
  if (code) throw Problem{code + counter()};
  return 0;
}

int attempt(int code) { return call_back(fail, code); }

// Nothing uses this, so the tuned image is the smaller one.
__attribute__((visibility("hidden"))) double spare(const double *x, int count) {
  double sum = 0;
  for (int i = 0; i < count; i++) sum += x[i] * x[i + 1] / (x[i + 2] + i) - x[i + 3] / (sum + 3);
  for (int i = 0; i < count; i++) sum -= x[i] / x[i + 4] * (x[i + 5] - i) + x[i + 6] / (sum - 5);
  for (int i = 0; i < count; i++) sum *= x[i] - x[i + 7] / (x[i + 8] * i) + x[i + 9] / (sum - 7);
  for (int i = 0; i < count; i++) sum /= x[i] + x[i + 3] / (x[i + 1] / i) - x[i + 2] * (sum + 9);
  return sum;
}
