#include <dlfcn.h>
#include <stdio.h>
#include "shared.h"

int attempt(int code), use_first();

int main(int count, char **) {
  printf("%d %d\n", use_first(), counter());
  try {
    Guard guard;
    attempt(10 * count);
  } catch (const Problem &problem) {
    printf("caught %d\n", problem.code);
  }
  auto entry = (int (*)())dlsym(RTLD_DEFAULT, "plugin_entry");
  printf("plugin %d\n", entry ? entry() : 0);
}
